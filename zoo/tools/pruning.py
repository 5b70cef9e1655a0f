"""Network slimming (Liu et al., arXiv:1708.06519): channels with small scales go for good."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import chainer
import numpy as np

from zoo.console import warn
from zoo.device import to_host
from zoo.tools.channel_groups import Group, Reader, find_groups


def prune(
    link: chainer.Link, run: Callable[[], Any], ratio: float, *,
    per_layer: bool = False, multiple: int = 1,
) -> dict[str, tuple[int, int]]:  # fmt: skip
    """Make a link narrower, in place. Returns each pruned layer's width before and after, by path.

    Channels that residual sums join go together, by the largest of their scales. What a removed
    channel still gave, ReLU(β), moves into the next layer, which may gain a bias for it. Make a
    new optimizer afterwards.

    Args:
        run: Calls the link on any input of the right shape, and returns all its outputs.
        ratio: The share of channels to remove, from 0 to below 1.
        per_layer: Take that share from each layer, not from wherever the scales are smallest.
        multiple: Round widths up to a multiple of this.
    """
    if not 0 <= ratio < 1 or multiple < 1:
        raise ValueError("ratio must be at least 0 and below 1, and multiple at least 1.")
    if not (groups := find_groups(link, run)):
        raise ValueError("Found no layer with a batch normalisation whose channels could go.")
    paths = {id(layer): path for path, layer in link.namedlinks()}
    scores = [np.max([abs(to_host(norm.gamma)) for norm in own.norms], axis=0) for own in groups]
    masks, widths = [], dict[str, tuple[int, int]]()
    for group, own, least in zip(groups, scores, _counts(scores, ratio, per_layer), strict=True):
        if not least:
            warn(f"That ratio would empty {paths[id(group.writers[0])]}, so one channel stays.")
        count = min(-(-max(least, 1) // multiple) * multiple, group.size)
        masks.append(mask := np.isin(range(group.size), np.argsort(-own, kind="stable")[:count]))
        widths |= {paths[id(layer)]: (group.size, count) for layer in group.writers}
        for norm in group.norms:
            norm.gamma.array[...] *= link.device.send(mask)
    # With their scales at 0, the channels that go are constants, which a second pass measures.
    groups = find_groups(link, run)
    for change in _absorb, _narrow:
        for group, mask in zip(groups, masks, strict=True):
            change(group, mask)
    return widths


def _counts(scores: list[np.ndarray], ratio: float, per_layer: bool) -> list[int]:
    if per_layer:
        return [len(own) - round(ratio * len(own)) for own in scores]
    owners = np.repeat(range(len(scores)), [len(own) for own in scores])
    # Equal scales, as in a network that was never trained, go evenly from all layers.
    places = np.concatenate([(own.argsort().argsort() + 0.5) / len(own) for own in scores])
    staying = np.lexsort([places, np.concatenate(scores)])[round(ratio * len(owners)) :]
    return np.bincount(owners[staying], minlength=len(scores)).tolist()


def _columns(reader: Reader, mask: np.ndarray) -> np.ndarray:
    return mask.repeat(len(reader.means) // len(mask))


def _absorb(group: Group, mask: np.ndarray) -> None:
    for reader in group.readers:
        layer, W = reader.layer, to_host(reader.layer.W)
        lost = W.reshape(*W.shape[:2], -1).sum(axis=2) @ (reader.means * ~_columns(reader, mask))
        if layer.b is None and not reader.norms and lost.any():
            with layer.init_scope():
                layer.b = chainer.Parameter(layer.xp.zeros(len(W), W.dtype))
        if layer.b is not None:
            layer.b.array[...] += layer.device.send(lost)
        for norm in reader.norms if layer.b is None else ():
            norm.avg_mean -= layer.device.send(lost)


def _narrow(group: Group, mask: np.ndarray) -> None:
    for layer in group.writers:
        _keep(layer, ("W", "b"), mask, 0, ("out_channels", "out_size"))
    for norm in group.norms:
        _keep(norm, ("gamma", "beta", "avg_mean", "avg_var"), mask, 0, ())
    for reader in group.readers:
        _keep(reader.layer, ("W",), _columns(reader, mask), 1, ("in_channels", "in_size"))


def _keep(layer: Any, names: Any, mask: np.ndarray, axis: int, sizes: Any) -> None:
    for name in names:
        if (own := getattr(layer, name)) is not None:
            array = layer.device.send(to_host(own).compress(mask, axis))
            if isinstance(own, chainer.Parameter):
                own.cleargrad()
                own.array = array
            else:
                setattr(layer, name, array)
    for size in vars(layer).keys() & set(sizes):
        setattr(layer, size, int(mask.sum()))

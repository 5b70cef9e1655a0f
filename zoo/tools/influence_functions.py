"""Influence functions over all of a link's parameters (Koh and Liang, arXiv:1703.04730)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from zoo.device import to_host
from zoo.ops import second_derivatives


def influence(
    link: chainer.Link, losses: Callable[[Any], Any], batches: Sequence[Any], test: Any, *,
    weight_decay: float = 0.0, damping: float = 0.01, iterations: int = 100,
) -> np.ndarray:  # fmt: skip
    """How much the test loss would rise without each training example. Above 0, it helps.

    It is exact to first order for a convex model at its optimum, with no damping. Each iteration
    takes second derivatives over all batches, so for a deep network see :class:`LastLayer`.

    Args:
        losses: From a batch to a Variable with each example's loss. It runs outside training mode.
            ``F.softmax_cross_entropy`` needs ``enable_double_backprop=True``.
        batches: The training data. The result follows their order.
        test: A batch, whose losses are summed.
        weight_decay: That of training, where the gradient of the mean loss gained it times W.
        damping: More of the same, which keeps the Hessian positive.
    """
    params = list({id(param): param for param in link.params()}.values())
    ends = np.cumsum([param.size for param in params])

    def flat(grads: Sequence[Any]) -> np.ndarray:
        pairs = zip(grads, params, strict=True)
        return np.concatenate(
            [np.zeros(p.size) if g is None else to_host(g).ravel() for g, p in pairs]
        )

    def along(batch: Any, direction: np.ndarray) -> tuple[Any, Any]:
        """The slope of the batch's loss along that direction, and a weight of 1 for each loss."""
        with second_derivatives():
            own = losses(batch)
            weights = chainer.Variable(link.xp.ones(own.shape, own.dtype))
            grads = chainer.grad([F.sum(own * weights)], params, enable_double_backprop=True)
        parts = zip(grads, np.split(direction, ends[:-1]), strict=True)
        terms = (
            F.sum(grad * link.device.send(part.reshape(grad.shape).astype(grad.dtype)))
            for grad, part in parts
            if grad is not None
        )
        return sum(terms), weights

    def product(direction: np.ndarray) -> np.ndarray:
        total = sum(flat(chainer.grad([along(own, direction)[0]], params)) for own in batches)
        return total / count + (weight_decay + damping) * direction

    with chainer.using_config("train", False), chainer.force_backprop_mode():
        count = sum(losses(batch).size for batch in batches)
        slope = flat(chainer.grad([F.sum(losses(test))], params)).astype(float)
        hessian = LinearOperator((len(slope),) * 2, product, dtype=float)
        direction = cg(hessian, slope, rtol=1e-4, maxiter=iterations)[0]
        pairs = (along(batch, direction) for batch in batches)
        found = [to_host(chainer.grad([total], [weights])[0]).ravel() for total, weights in pairs]
    return np.concatenate(found) / count

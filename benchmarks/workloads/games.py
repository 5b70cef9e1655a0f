"""``sngan`` and ``sagan`` at their default sizes: 32 colour pictures of 32 pixels, in ten classes.

The discriminator's loss is taken back through both networks, and both are updated. It is least
squares: on one batch a hinge soon reaches zero, and the steps would then be timed with no gradient.
"""

from __future__ import annotations

import functools
from typing import Any

import chainer
import chainer.functions as F
import numpy as np
import torch
import torch.nn.functional as functional
from contest import Step, Steps, chainer_step, torch_device, torch_step, zoo_step

from zoo.models import SAGANGenerator, SNGANDiscriminator, SNGANGenerator, noise_batch

COUNT, CLASSES = 32, 10


class Weights(torch.nn.Module):
    def forward(self) -> None:
        """Being called runs the hook that normalises."""


class TorchTwin(torch.nn.Module):
    """Runs our links' weights through PyTorch's functions and its own spectral normalisation."""

    def __init__(self, both: chainer.Chain, layout: Any) -> None:
        super().__init__()
        self.both, self.parts = both, torch.nn.ModuleDict()
        for link in both.links():
            part = Weights()
            for name in link._params:
                values = torch.tensor(getattr(link, name).array)
                values = values.contiguous(memory_format=layout) if values.ndim == 4 else values
                part.register_parameter(name, torch.nn.Parameter(values))
            if link.local_link_hooks:
                # This one finds v and then u, as the paper does. The parametrization finds u first.
                torch.nn.utils.spectral_norm(part, "W").W_u.copy_(torch.tensor(link.W_u))
            self.parts[str(id(link))] = part

    def of(self, link: Any) -> Any:
        return self.parts[str(id(link))]

    def conv(self, link: Any, x: Any) -> Any:
        return functional.conv2d(x, self.of(link).W, getattr(self.of(link), "b", None), 1, link.pad)

    def norm(self, link: Any, x: Any, labels: Any) -> Any:
        own = self.of(link)
        if link.by_class is None:
            return functional.batch_norm(
                x, None, None, own.gamma, own.beta, True, eps=link.eps
            ).relu_()
        scale, shift = (own.by_class[labels] + torch.cat([own.gamma, own.beta]))[
            ..., None, None
        ].chunk(2, 1)
        return torch.addcmul(
            shift, functional.batch_norm(x, None, None, training=True, eps=link.eps), scale
        ).relu_()

    def attend(self, link: Any, x: Any) -> Any:
        small = functional.avg_pool2d(x, 2)
        own = (
            self.conv(*pair) for pair in [(link.query, x), (link.key, small), (link.value, small)]
        )
        query, key, value = (each.flatten(2).mT for each in own)
        mixed = (query @ key.mT).softmax(2) @ (value * self.of(link).gamma)
        return x + mixed.mT.reshape(x.shape)

    def generate(self, noise: Any, labels: Any) -> Any:
        net, up = self.both.generator, functools.partial(functional.interpolate, scale_factor=2)
        h = functional.linear(noise, self.of(net.start).W, self.of(net.start).b)
        h = h.reshape(len(h), 4, 4, -1).permute(0, 3, 1, 2)
        for block in net.blocks:
            inner = self.conv(block.conv1, up(self.norm(block.norm1, h, labels)))
            h = self.conv(block.conv2, self.norm(block.norm2, inner, labels)).add_(
                up(self.conv(block.shortcut, h))
            )
            if net.attention is not None and h.shape[2] == net.attended:
                h = self.attend(net.attention, h)
        return self.conv(net.paint, self.norm(net.norm, h, labels)).tanh()

    def judge(self, x: Any, labels: Any) -> Any:
        net, pool = self.both.judge, functools.partial(functional.avg_pool2d, kernel_size=2)
        for number, block in enumerate(net.blocks):
            h = self.conv(
                block.conv2, self.conv(block.conv1, x if block.is_first else x.relu()).relu_()
            )
            x = h + x if block.shortcut is None else pool(h) + self.conv(block.shortcut, pool(x))
            if net.attention is not None and number == net.attended:
                x = self.attend(net.attention, x)
        h = x.relu().sum((2, 3))
        scores = functional.linear(h, self.of(net.out).W, self.of(net.out).b)[:, 0]
        return scores + (self.of(net.embed).W[labels] * h).sum(1)


def game(attends: bool, device: Any) -> Steps:
    ours = chainer.Chain()
    with ours.init_scope():
        ours.generator = (SAGANGenerator if attends else SNGANGenerator)(classes=CLASSES)
        ours.judge = SNGANDiscriminator(classes=CLASSES, attends=attends)
    for link in ours.links():  # Settled, as in a run that is under way.
        if link.local_link_hooks:
            link.W_u[...] = np.linalg.svd(link.W.array.reshape(len(link.W), -1))[0][:, 0]
    real = (
        np.random.default_rng(0)
        .uniform(-1, 1, (COUNT, 32, 32, 3))
        .astype("f")
        .transpose(0, 3, 1, 2)
    )
    batch = real, noise_batch(range(COUNT)), np.arange(COUNT, dtype=np.int32) % CLASSES

    def in_torch(layout: Any) -> Step:
        twin = TorchTwin(ours, layout).to(torch_device(device))
        x, noise, labels = (torch.from_numpy(each).to(torch_device(device)) for each in batch)
        x, labels = x.contiguous(memory_format=layout), labels.long()

        def loss() -> Any:
            for part in twin.parts.values():
                part()
            true, fake = twin.judge(
                torch.cat([x, twin.generate(noise, labels)]), labels.repeat(2)
            ).chunk(2)
            return ((1 - true) ** 2 + (1 + fake) ** 2).mean()

        return torch_step(twin, loss)

    def loss_of(both: Any, is_stock: bool) -> chainer.Variable:
        with chainer.using_config("zoo_reference", is_stock):
            pictures = F.concat(
                [own.transpose(0, 2, 3, 1) for own in (x, both.generator(noise, labels))], 0
            )
            true, fake = F.split_axis(both.judge(pictures.transpose(0, 3, 1, 2), twice), 2, 0)
            return F.mean((1 - true) ** 2 + (1 + fake) ** 2)

    steps = {"torch/contiguous": in_torch(torch.contiguous_format)}
    steps["torch/channels-last"] = in_torch(torch.channels_last)
    x, noise, labels, twice = device.send([*batch, np.tile(batch[2], 2)])
    stock = ours.copy("copy").to_device(device)
    ours.to_device(device)
    steps["chainer"] = chainer_step(stock, functools.partial(loss_of, stock, True))
    return steps | {"zoo": zoo_step(ours, functools.partial(loss_of, ours, False))}


WORKLOADS = {"sngan": functools.partial(game, False), "sagan": functools.partial(game, True)}

"""DCGAN in PyTorch as its tutorial sets it up, with one layer fewer for 32 pixels."""

from __future__ import annotations

import time

import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus

NOISE, WIDTH, RATE = 100, 64, 2e-4


def networks(channels: int, size: int) -> tuple[nn.Module, nn.Module]:
    """For 32 pixels, or for 28, where the middle layer has a kernel of 3."""
    middle = 4 if size == 32 else 3

    def up(before: int, after: int, *shape: int) -> list[nn.Module]:
        return [
            nn.ConvTranspose2d(before, after, *shape, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(True),
        ]

    def down(before: int, after: int, *shape: int) -> list[nn.Module]:
        return [
            nn.Conv2d(before, after, *shape, bias=False),
            nn.BatchNorm2d(after),
            nn.LeakyReLU(0.2, True),
        ]

    generator = nn.Sequential(
        *up(NOISE, 4 * WIDTH, 4, 1, 0), *up(4 * WIDTH, 2 * WIDTH, middle, 2, 1),
        *up(2 * WIDTH, WIDTH, 4, 2, 1), up(WIDTH, channels, 4, 2, 1)[0], nn.Tanh(),
    )  # fmt: skip
    judge = nn.Sequential(
        *down(channels, WIDTH, 4, 2, 1)[::2], *down(WIDTH, 2 * WIDTH, 4, 2, 1),
        *down(2 * WIDTH, 4 * WIDTH, middle, 2, 1), down(4 * WIDTH, 1, 4, 1, 0)[0],
    )  # fmt: skip
    for layer in [*generator, *judge]:
        if hasattr(layer, "weight"):
            nn.init.normal_(layer.weight, float(isinstance(layer, nn.BatchNorm2d)), 0.02)
    return generator.to(memory_format=torch.channels_last), judge.to(
        memory_format=torch.channels_last
    )


def train_and_sample(
    pixels: np.ndarray, seconds: float, count: int, batch_size: int = 64
) -> tuple[np.ndarray, int]:
    """Bytes (N, S, S, C) in and out, and the steps taken."""
    torch.manual_seed(0)
    generator, judge = networks(pixels.shape[3], pixels.shape[1])
    optimizers = [
        torch.optim.Adam(own.parameters(), RATE, (0.5, 0.999), fused=True)
        for own in (judge, generator)
    ]
    data, steps, began = torch.from_numpy(pixels).permute(0, 3, 1, 2), 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        real = data[torch.randint(len(data), (batch_size,))] / 127.5 - 1
        fake = generator(torch.randn(batch_size, NOISE, 1, 1))
        optimizers[0].zero_grad()
        (softplus(-judge(real)).mean() + softplus(judge(fake.detach())).mean()).backward()
        optimizers[0].step()
        optimizers[1].zero_grad()
        softplus(-judge(fake)).mean().backward(inputs=list(generator.parameters()))
        optimizers[1].step()
        steps += 1
    with torch.no_grad():  # With each batch's own statistics, as the tutorial samples.
        made = torch.cat([generator(own) for own in torch.randn(count, NOISE, 1, 1).split(250)])
    return (made.permute(0, 2, 3, 1) * 127.5 + 128).clamp(0, 255).byte().numpy(), steps

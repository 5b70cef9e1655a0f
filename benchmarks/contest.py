"""A training step with clipping and Adam, in each tool's own way, for ``steps.py``'s workloads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import chainer
import torch

from zoo.config import TrainConfig
from zoo.training.optimizer import Optimizer

Step = Callable[[], Any]
Steps = dict[str, Step]

RATE, CLIP = 1e-3, 1.0
# Chainer's Adam adds its 1e-8 before it corrects the bias, and PyTorch's after. This makes their
# first updates equal, so that the losses can be compared.
TORCH_EPS = 1e-8 / (1 - 0.999) ** 0.5


def torch_device(device: Any) -> torch.device:
    return torch.device(f"cuda:{device.device.id}" if device.xp.__name__ == "cupy" else "cpu")


def zoo_step(link: chainer.Link, loss: Callable[[], chainer.Variable], count: int = 1) -> Step:
    """``loss`` gives a sum over ``count`` things."""
    optimizer = Optimizer(dict(link.namedparams()), TrainConfig(clip_norm=CLIP))

    def step() -> Any:
        optimizer.clear_grads()
        total = loss()
        total.backward()
        optimizer.step(count, RATE / optimizer.config.lr)
        return total.array / count

    return step


def chainer_step(link: chainer.Link, loss: Callable[[], chainer.Variable]) -> Step:
    optimizer = chainer.optimizers.Adam(RATE).setup(link)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(CLIP))

    def step() -> Any:
        link.cleargrads()
        mean = loss()
        mean.backward()
        optimizer.update()
        return mean.array

    return step


def torch_step(module: torch.nn.Module, loss: Callable[[], torch.Tensor]) -> Step:
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(parameters, RATE, eps=TORCH_EPS, fused=True)

    def step() -> Any:
        optimizer.zero_grad()
        mean = loss()
        mean.backward()
        torch.nn.utils.clip_grad_norm_(parameters, CLIP, foreach=True)
        optimizer.step()
        return mean.detach()

    return step

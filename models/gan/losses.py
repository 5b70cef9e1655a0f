"""The losses of the game. Each is a sum over a batch's pictures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import chainer
import chainer.functions as F

from zoo.ops import second_derivatives

Judge = Callable[[Any], chainer.Variable]


def discriminator_loss(kind: str, real: Any, fake: Any) -> chainer.Variable:
    if kind == "hinge":
        return F.sum(F.relu(1 - real) + F.relu(1 + fake))
    if kind == "non-saturating":
        return F.sum(F.softplus(-real) + F.softplus(fake))
    return F.sum(fake - real)


def generator_loss(kind: str, fake: Any) -> chainer.Variable:
    return F.sum(F.softplus(-fake) if kind == "non-saturating" else -fake)


def slopes(judge: Judge, pictures: Any) -> chainer.Variable:
    """The gradient of the scores' sum at each pixel, itself differentiable."""
    x = chainer.Variable(pictures)
    with second_derivatives():
        return chainer.grad([F.sum(judge(x))], [x], enable_double_backprop=True)[0]


def r1_penalty(judge: Judge, real: Any) -> chainer.Variable:
    """Mescheder et al., arXiv:1801.04406."""
    return F.sum(F.square(slopes(judge, real))) / 2


def gradient_penalty(judge: Judge, blend: Any, axes: tuple[int, ...]) -> chainer.Variable:
    """Gulrajani et al., arXiv:1704.00028. The gradient's length is taken over ``axes``."""
    return F.sum(F.square(F.sqrt(F.sum(F.square(slopes(judge, blend)), axes) + 1e-12) - 1))


def backward_into_generator(loss: chainer.Variable, fake: chainer.Variable) -> Any:
    """Like ``loss.backward()``, with no gradient for the discriminator. Gives the loss."""
    fake.grad = chainer.grad([loss], [fake])[0].array
    fake.backward()
    return loss.array

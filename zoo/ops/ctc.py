"""Connectionist temporal classification (Graves et al., ICML 2006). Class 0 is the blank.

A label of L characters has 2L + 1 states: a blank before, between and after them.
"""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo.ops.base import Arrays, FusedOp, check_indices, check_shapes, plain
from zoo.ops.channels import empty_beside, loop
from zoo.ops.jit import scalar

_NEVER = np.float32(-np.inf)


def ctc_loss(logits: Any, labels: Any) -> chainer.Variable:
    """Minus the log-probability of each label: logits (B, T, classes), labels (B, L) -> (B,).

    Labels are padded with 0 at their end. One that T frames cannot spell has an infinite loss and
    no gradient.
    """
    if logits.ndim != 3 or labels.ndim != 2 or not logits.shape[1]:
        raise ValueError(
            f"Expected logits (B, T, C) and labels (B, L), not {logits.shape}, {labels.shape}."
        )
    check_shapes(labels=(labels, (len(logits), labels.shape[1])))
    check_indices(labels, logits.shape[2], "labels")
    return CTC(plain(labels, np.int32))(logits)


class CTC(FusedOp):
    can_repeat_backward = True

    def __init__(self, labels: Any) -> None:
        self.labels = labels

    def reference(self, *inputs: chainer.Variable) -> chainer.Variable:
        xp, (count, frames, _) = inputs[0].xp, inputs[0].shape
        lengths = (self.labels > 0).sum(axis=1).astype(np.int32)
        # Chainer's needs a character in every label. An empty one is all blanks.
        labels = xp.concatenate([self.labels, xp.zeros((count, 1), np.int32)], axis=1)
        own = F.connectionist_temporal_classification(
            F.separate(inputs[0], 1), xp.maximum(labels, 1), 0,
            xp.full(count, frames, np.int32), xp.maximum(lengths, 1), "no",
        )  # fmt: skip
        return F.where(lengths > 0, own, -F.sum(F.log_softmax(inputs[0], 2)[..., 0], axis=1))

    def cpu_forward(self, *inputs: Any) -> Any:
        xp = chainer.backend.get_array_module(inputs[0])
        logs = inputs[0] - inputs[0].max(axis=2, keepdims=True)
        logs -= xp.log(xp.exp(logs).sum(axis=2, keepdims=True))
        reached = empty_beside(logs, (*logs.shape[:2], 2 * self.labels.shape[1] + 1))
        losses = xp.empty(len(logs), np.float32)
        _forward(reached, (len(logs),), logs, self.labels, reached, losses)
        self.keep("all", logs, reached, losses)
        return losses

    def cpu_backward(self, grad: Any) -> Arrays:
        logs, reached, losses = self.take("all")
        xp = chainer.backend.get_array_module(logs)
        out, ahead = xp.exp(logs), empty_beside(reached, reached.shape[::2])
        _backward(reached, (len(logs),), logs, self.labels, reached, losses, ahead, out)
        out *= (grad * ~xp.isinf(losses))[:, None, None]
        return [out]

    cuda_forward, cuda_backward = cpu_forward, cpu_backward


@scalar
def _added(a: Any, b: Any) -> Any:
    """log(exp(a) + exp(b))."""
    high, low = (a, b) if a > b else (b, a)
    return high if low == _NEVER else high + np.log1p(np.exp(low - high))


@scalar
def _state_count(labels: Any, row: int) -> int:
    length = 0
    while length < labels.shape[1] and labels[row, length] > 0:
        length += 1
    return 2 * length + 1


@scalar
def _class_of(labels: Any, row: int, state: int) -> Any:
    return labels[row, state // 2] if state % 2 else np.int32(0)


@scalar
def _can_skip_to(labels: Any, row: int, state: int) -> bool:
    """The blank between two characters may be left out, unless they are the same."""
    return state % 2 == 1 and state > 1 and labels[row, state // 2] != labels[row, state // 2 - 1]


@loop("part")
def _forward(parts: Any, logs: Any, labels: Any, reached: Any, losses: Any) -> None:
    for part in range(parts[0], parts[1]):
        states, last = _state_count(labels, part), logs.shape[1] - 1
        for t in range(last + 1):
            for state in range(states):
                total = np.float32(0) if t == 0 and state < 2 else _NEVER
                if t > 0:
                    total = reached[part, t - 1, state]
                    if state > 0:
                        total = _added(total, reached[part, t - 1, state - 1])
                    if _can_skip_to(labels, part, state):
                        total = _added(total, reached[part, t - 1, state - 2])
                reached[part, t, state] = total + logs[part, t, _class_of(labels, part, state)]
        ending = reached[part, last, states - 2] if states > 1 else _NEVER
        losses[part] = -_added(reached[part, last, states - 1], ending)


@loop("part")
def _backward(
    parts: Any, logs: Any, labels: Any, reached: Any, losses: Any, ahead: Any, out: Any
) -> None:
    """Takes each state's share of the paths off ``out``, which holds the probabilities."""
    for part in range(parts[0], parts[1]):
        states, last = _state_count(labels, part), logs.shape[1] - 1
        for back in range(0 if losses[part] == -_NEVER else last + 1):
            t = last - back
            for state in range(states):
                rest = np.float32(0) if state >= states - 2 else _NEVER
                if back > 0:
                    rest = ahead[part, state]
                    if state + 1 < states:
                        rest = _added(rest, ahead[part, state + 1])
                    if state + 2 < states and _can_skip_to(labels, part, state + 2):
                        rest = _added(rest, ahead[part, state + 2])
                own = _class_of(labels, part, state)
                out[part, t, own] -= np.exp(reached[part, t, state] + rest + losses[part])
                ahead[part, state] = rest + logs[part, t, own]

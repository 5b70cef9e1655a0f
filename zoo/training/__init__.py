"""The interface between a model and the one trainer. See docs/tasks.md."""

from zoo.ranks import spread
from zoo.training.findings import Findings, Picture
from zoo.training.order import EpochOrder, Share
from zoo.training.task import Loss, Moment, Phase, Setup, Task

__all__ = [
    "EpochOrder",
    "Findings",
    "Loss",
    "Moment",
    "Phase",
    "Picture",
    "Setup",
    "Share",
    "Task",
    "spread",
]

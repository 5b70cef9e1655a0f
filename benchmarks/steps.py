"""One full training step of the same network in ours, stock Chainer and PyTorch.

    python benchmarks/steps.py [WORKLOAD...] [--json] [--device gpu]

A step is forward, backward, clipping and update. All start from the same weights, and must give the
same loss before and after an update. They then take turns. Run nothing beside it.

Each module in ``workloads/`` has ``WORKLOADS``: names, with functions from a Chainer device to
``{tool: step}``. A step returns its loss. Tools are ``zoo``, ``chainer`` and ``torch``; of several
set-ups, named as in ``torch/channels-last``, the fastest counts.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import math
import pkgutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import chainer
import measure
import torch
from contest import Steps

from zoo import device as devices
from zoo import ops
from zoo.ops.base import single_backward

TOOLS = ("zoo", "chainer", "torch")
LOSS_TOLERANCES = (1e-4, 5e-3)  # Before and after one update.
SECONDS_A_TURN = 0.5
SECONDS_OF_SPINNING = 0.15  # The last tool's idle threads must have gone to sleep.
LEAST_RATIO, LEAST_MEAN_RATIO = 0.85, 1.0


def find_workloads() -> dict[str, Callable[[Any], Steps]]:
    found = {}
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("workloads"))]):
        found |= importlib.import_module(f"workloads.{module.name}").WORKLOADS
    return found


def tool_of(set_up: str) -> str:
    return set_up.partition("/")[0]


@contextlib.contextmanager
def conditions(set_up: str, device: Any, threads: int) -> Iterator[None]:
    with (
        chainer.using_device(device),
        chainer.using_config("type_check", False),
        single_backward(),  # As in the trainer.
        ops.use_threads(threads, blas=tool_of(set_up) != "zoo"),
    ):
        yield


def check_losses(name: str, steps: Steps, device: Any, threads: int) -> None:
    for tolerance in LOSS_TOLERANCES:
        losses = {}
        for set_up, step in steps.items():
            with conditions(set_up, device, threads):
                losses[set_up] = float(step())
        if not all(math.isclose(a, losses["zoo"], rel_tol=tolerance) for a in losses.values()):
            sys.exit(f"{name}: the tools disagree on the loss: {losses}")


def time_turn(step: Callable[[], Any], device: Any) -> list[float]:
    time.sleep(SECONDS_OF_SPINNING)
    times: list[float] = []
    while sum(times) < SECONDS_A_TURN:
        began = time.perf_counter()
        step()
        if device.xp.__name__ == "cupy":
            device.device.synchronize()  # The whole card, so PyTorch's streams too.
        times.append(time.perf_counter() - began)
    return times[1:] or times  # The first finds the caches cold.


def time_steps(steps: Steps, device: Any, threads: int, rounds: int) -> dict[str, float]:
    """Median seconds, by tool."""
    times: dict[str, list[float]] = {set_up: [] for set_up in steps}
    for _ in range(rounds):
        for set_up, step in steps.items():
            with conditions(set_up, device, threads):
                times[set_up] += time_turn(step, device)
    slowest_first = sorted(times, key=lambda set_up: -statistics.median(times[set_up]))
    best = {tool_of(set_up): statistics.median(times[set_up]) for set_up in slowest_first}
    return {tool: best[tool] for tool in TOOLS if tool in best}


def main() -> None:
    workloads = find_workloads()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(workloads))
    parser.add_argument("--json", action="store_true", help="print seconds by workload and tool")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=devices.usable_cores())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-chainer", action="store_true", help="leave out the slowest tool")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(workloads):
        parser.error(f"there is no workload {unknown.pop()}")
    device, threads = devices.select(arguments.device), arguments.threads
    torch.set_num_threads(threads)
    shown = sys.stderr if arguments.json else sys.stdout
    print(
        f"{measure.machine()}; {device}, {threads} threads, torch {torch.__version__}", file=shown
    )
    results = {}
    for name in arguments.names or workloads:
        devices.seed_noise(device, 0)
        steps = workloads[name](device)
        if arguments.no_chainer:
            del steps["chainer"]
        check_losses(name, steps, device, threads)
        results[name] = seconds = time_steps(steps, device, threads, arguments.rounds)
        cells = "".join(f"  {tool} {1000 * each:8.1f} ms" for tool, each in seconds.items())
        ratio = seconds["torch"] / seconds["zoo"]
        met = measure.verdict(ratio >= LEAST_RATIO)
        print(f"{name:14}{cells}   {ratio:.2f} of PyTorch's speed: {met}", file=shown)
    mean = statistics.geometric_mean(each["torch"] / each["zoo"] for each in results.values())
    print(f"geometric mean {mean:.2f}: {measure.verdict(mean > LEAST_MEAN_RATIO)}", file=shown)
    if arguments.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()

"""Ways to share the cores, timed on a GGNN's forward and backward pass.

    python benchmarks/threads.py

The ways take turns within one run, with a pause between them so that no idle worker of one is
still spinning during the next. Run nothing beside it.
"""

from __future__ import annotations

import contextlib
import csv
import inspect
import re
import sys
import time
import types
from collections.abc import Iterator
from typing import Any
from unittest import mock

import chainer.functions as F
import measure
import numba
import threadpoolctl

from zoo import ops
from zoo.converters import pack_graphs, pad_graphs
from zoo.device import usable_cores
from zoo.models import GGNN, molecule_graphs
from zoo.models.graph.data import SAMPLE
from zoo.ops import gated_steps, graph_pieces, gru, threads

WORKLOADS = [(32, 64), (128, 64), (128, 256)]  # Molecules in a batch, and hidden size.
ROUNDS = 5
SECONDS_A_TURN = 0.4


def with_prange_gates() -> dict[str, Any]:
    """The step kernels again, with the gates' outer loops shared out by Numba's own threads."""
    source = inspect.getsource(gru).replace("for i in range(", "for i in numba.prange(")
    source = re.sub(r"@inner(?=\ndef \w+_gate)", "@parallel", source)
    parallel = numba.njit(parallel=True, error_model="numpy", fastmath={"contract", "nsz"})
    twin = types.ModuleType("parallel_gru")
    vars(twin).update(numba=numba, parallel=parallel)
    sys.modules[twin.__name__] = twin
    exec(source, vars(twin))  # noqa: S102 - our own source
    names = vars(gated_steps) | {"gru": twin}
    return {
        name: numba.njit(types.FunctionType(names[name].py_func.__code__, names))
        for name in ("_forward", "_backward")
    }


PRANGE_KERNELS = with_prange_gates()


@contextlib.contextmanager
def threaded_blas(*patches: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(threadpoolctl.threadpool_limits(usable_cores(), "blas"))
        for patch in (
            mock.patch.object(threads, "_serial_blas", contextlib.nullcontext()),
            *patches,
        ):
            stack.enter_context(patch)
        yield


def one_piece() -> Any:
    return mock.patch.object(graph_pieces, "_FEWEST_NODES", 10**9)


OURS, DENSE = "our pool, serial BLAS", "stock functions, padded"
WAYS = {
    OURS: ops.use_threads,
    "one thread": lambda: ops.use_threads(1),
    "our pool, threaded BLAS": threaded_blas,
    "threaded BLAS alone": lambda: threaded_blas(one_piece()),
    "threaded BLAS, prange gates": lambda: threaded_blas(
        one_piece(), mock.patch.multiple(gated_steps, **PRANGE_KERNELS)
    ),
    "stock functions, packed": lambda: threaded_blas(ops.use_reference()),
    DENSE: lambda: threaded_blas(ops.use_reference()),
}


def seconds_a_step(link: GGNN, inputs: Any) -> float:
    def step() -> None:
        link.cleargrads()
        F.sum(link(*inputs)).backward()

    step()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS_A_TURN:
        step()
        count += 1
    return elapsed / count


def main() -> None:
    print(measure.machine())
    with open(SAMPLE, newline="", encoding="utf-8") as stream:
        smiles = [row["smiles"] for row in csv.DictReader(stream)]
    for count, width in WORKLOADS:
        graphs = molecule_graphs(smiles[:: len(smiles) // count][:count])
        # Padded input is timed without edge kinds, which would slow it further.
        packed, padded = [pack_graphs(graphs)], pad_graphs(graphs)[:3]
        link = GGNN(width, width)
        timings: dict[str, list[float]] = {name: [] for name in WAYS}
        for _ in range(ROUNDS):
            for name, way in WAYS.items():
                time.sleep(0.3)
                with way():
                    timings[name].append(seconds_a_step(link, padded if name == DENSE else packed))
        print(f"\n{count} molecules, {len(packed[0].nodes):,} atoms, hidden size {width}")
        numba.threading_layer()  # Raises if no gate ran on Numba's threads.
        # The best round, as a shared machine only ever adds time.
        best = {name: min(values) for name, values in timings.items()}
        for name, seconds in best.items():
            print(f"  {name:30}{1000 * seconds:8.1f} ms  {seconds / best[OURS]:5.2f}")


if __name__ == "__main__":
    main()

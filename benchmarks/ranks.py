"""Two ranks of one thread against one, for the default resnet, and an estimate for more.

    python benchmarks/ranks.py DATA

DATA is what `--data` takes, such as CIFAR-10. It needs the mpi extra. Run nothing beside it.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import measure
import psutil

import zoo

BATCH, STEPS = 64, 50
NETWORKS = {"10 Gbit/s Ethernet": (1.1e9, 30e-6), "100 Gbit/s InfiniBand": (11e9, 2e-6)}


def seconds_a_step(data: str, ranks: int, batch: int, out: Path) -> float:
    """With no validation part, the log's times are those of the steps and of a save."""
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", ranks] * (ranks > 1)
    train = [*launcher, sys.executable, "-m", "zoo", "train", "resnet", "--device", "cpu"]
    flags = ["--data", data, "--threads", 1, "--batch-size", batch, "--split-sizes", 1, 0, 0]
    measure.run([*train, *flags, "--steps", 2 * STEPS, "--eval-every", STEPS, "--out", out])
    first, second = (json.loads(line) for line in (out / "log.jsonl").read_text().splitlines())
    return (second["seconds"] - first["seconds"]) / STEPS


def seconds_to_end_after_a_kill(out: Path) -> float:
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", 2, sys.executable, "-m", "zoo"]
    words = [*launcher, "train", "resnet", "--device", "cpu", "--steps", 10**6, "--out", out]
    job = psutil.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not (out / "last.safetensors").exists():
        if job.poll() is not None:
            sys.exit("The job ended before it was killed.")
        time.sleep(0.1)
    processes, began = job.children(recursive=True), time.perf_counter()
    [own for own in processes if "python" in own.name()][-1].kill()
    psutil.wait_procs([job, *processes], timeout=60)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    data = parser.parse_args().data
    print(measure.machine())
    with tempfile.TemporaryDirectory() as scratch:
        one = seconds_a_step(data, 1, BATCH, Path(scratch, "one"))
        size = 4 * zoo.load(Path(scratch, "one")).link.count_params()
        print(f"1 rank: {1000 * one:.0f} ms for {BATCH} pictures; {size / 1e6:.1f} MB of gradients")
        for batch in BATCH, 2 * BATCH:
            gain = batch / seconds_a_step(data, 2, batch, Path(scratch, str(batch))) / (BATCH / one)
            print(
                f"2 ranks, batch {batch}: {gain:.2f} times as fast: {measure.verdict(gain >= 1.7)}"
            )
        ending = seconds_to_end_after_a_kill(Path(scratch, "killed"))
        print(f"a killed rank ends the job in {ending:.2f} s: {measure.verdict(ending < 30)}")
    # A ring all-reduce, not overlapped, on top of the loss that two ranks showed.
    for name, (bytes_a_second, latency) in NETWORKS.items():
        for ranks in 8, 64:
            wait = 2 * (ranks - 1) * (size / ranks / bytes_a_second + latency)
            efficiency = one / (2 * one / gain + wait)
            print(f"estimate, {ranks} ranks of {BATCH} pictures, {name}: {efficiency:.0%}")


if __name__ == "__main__":
    main()

"""What a newcomer waits for: help, the first compilation, and the demo.

python benchmarks/start_up.py
"""

from __future__ import annotations

import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

import measure

ZOO = (sys.executable, "-m", "zoo")
TOUR = Path(__file__).parents[1] / "examples" / "tour.py"
REPEATS = 9


def report(what: str, seconds: float, target: float) -> None:
    print(f"{what:34}{seconds:6.2f} s   under {target:g} s: {measure.verdict(seconds < target)}")


def main() -> None:
    print(measure.machine())
    for words in ["--help"], ["list"], ["train", "ggnn", "--help"]:
        times = [measure.run([*ZOO, *words]).seconds for _ in range(REPEATS)]
        report(f"zoo {' '.join(words)}", statistics.median(times), 0.4)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def caches(name: str) -> dict[str, str]:
            return {"ZOO_CACHE_DIR": str(scratch / name), "MPLCONFIGDIR": str(scratch)}

        def train(cache: str, *flags: object) -> float:
            command = [*ZOO, "train", "ggnn", "--out", scratch / "run", "--overwrite", *flags]
            return measure.run(command, caches(cache)).seconds

        report("the demo, with empty caches", first := train("first"), 60)
        with contextlib.chdir(scratch):
            tour = measure.run([sys.executable, TOUR], caches("first")).seconds
        report("the same, and then its tour", first + tour, 120)
        report("the demo again", train("first"), 60)
        report(
            "compiling the kernels",
            train("second", "--steps", 1) - train("second", "--steps", 1),
            20,
        )


if __name__ == "__main__":
    main()

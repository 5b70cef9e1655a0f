"""The training tools against their targets.

    python benchmarks/tools.py memory CIFAR         # ResNet-56; Linux only; run nothing beside it
    python benchmarks/tools.py compressed DATA      # a small ResNet, with each codec and with none
    python benchmarks/tools.py slim CIFAR           # VGG: sparsity, pruning, fine-tuning
    python benchmarks/tools.py audit FASHION        # 10% of the labels flipped; also int8
    python benchmarks/tools.py influence            # against retraining without each row
    python benchmarks/tools.py competitive MNIST    # beside random filters

The data is what `--data` takes, with a test part. With --keep, a stopped call can go on.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import chainer.functions as F
import measure
import numpy as np
from gans import frame_of, parts

import zoo
from zoo import ops, tools
from zoo.datasets.images import Images, ListOptions, list_images
from zoo.datasets.named import data_path
from zoo.datasets.pictures import Frame
from zoo.models import ResNet, image_batch
from zoo.ops.base import single_backward
from zoo.tools.audit import suspicion

ZOO = sys.executable, "-m", "zoo"


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


def steps_with(tool: str, pixels: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The rise of the resident size, a step's seconds, and the gradients."""
    np.random.seed(0)  # noqa: NPY002
    link = ResNet(
        stages=[[[w, w]] * 9 for w in (16, 32, 64)],
        stem="plain",
        stem_width=16,
        downsample="stride",
    )
    x = image_batch(pixels)
    context: Any = {"none": contextlib.nullcontext(), "recompute": tools.Recomputation()}.get(tool)

    def step(pictures: np.ndarray) -> float:
        began = time.perf_counter()
        link.cleargrads()
        with context or tools.ActivationCompression(tool):  # type: ignore[arg-type]
            F.softmax_cross_entropy(link(pictures), np.arange(len(pictures)) % 10).backward()
        return time.perf_counter() - began

    with ops.use_threads(), single_backward():
        step(x[:4])  # Loads the kernels, which are no activations.
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = megabytes("VmRSS")
        seconds = min(step(x) for _ in range(4))
    grads = np.concatenate([param.grad.ravel() for param in link.params()])
    return megabytes("VmHWM") - before, seconds, grads


def memory(data: str, scratch: Path) -> None:
    pixels = Images(list_images(data_path(data), ListOptions())[::400][:128], Frame(32, 32))
    pixels = pixels.take(np.arange(128))
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        pool.submit(steps_with, "jpeg", pixels[:4]).result()  # Compiles.
        plain = pool.submit(steps_with, "none", pixels).result()
        print(f"none       {plain[0]:4.0f} MB, {plain[1]:.2f} s")
        for tool, saving, slowest in ("recompute", 3, 1.4), ("fixed8", 3, 99), ("jpeg", 5, 99):
            rise, seconds, grads = pool.submit(steps_with, tool, pixels).result()
            error = np.linalg.norm(grads - plain[2]) / np.linalg.norm(plain[2])
            met = measure.verdict(plain[0] / rise >= saving and seconds / plain[1] <= slowest)
            print(
                f"{tool:10} {rise:4.0f} MB, {plain[0] / rise:.1f} times less; {seconds:.2f} s, "
                f"{seconds / plain[1] - 1:+.0%}; gradients off by {error:.1%}: {met}"
            )


def accuracy(model: str, out: Path, **flags: Any) -> float:
    return zoo.train(model, out=out, resume=True, **flags).metrics["accuracy"] or 0


def compressed(data: str, scratch: Path) -> None:
    flags = {"data": data, "widths": (16, 32, 64), "epochs": 4}
    plain = accuracy("resnet", scratch / "exact", **flags)
    for codec, leeway in ("fixed8", 0.005), ("jpeg", 0.01):
        own = accuracy("resnet", scratch / codec, compress_activations=codec, **flags)
        print(f"{codec} {own:.2%}, exact {plain:.2%}: {measure.verdict(own >= plain - leeway)}")


def slim(data: str, scratch: Path) -> None:
    dense = accuracy("vgg", scratch / "dense", data=data, epochs=8)
    sparse = accuracy("vgg", scratch / "sparse", data=data, epochs=8, sparsity=0.003)
    pruned = scratch / "pruned.safetensors"
    how = ["--ratio", 0.63, "--multiple", 16, "--out", pruned, "--overwrite"]
    measure.run([*ZOO, "prune", scratch / "sparse", *how])
    tuned = accuracy(
        "vgg", scratch / "tuned", data=data, init=pruned, epochs=16, lr=0.003, batch_size=64
    )
    models = [zoo.load(scratch / name) for name in ("dense", "tuned")]
    x, seconds = models[0].example(128, 0).inputs["pictures"], [np.inf, np.inf]
    for at in [0, 1] * 20:
        with models[at].inference():
            began = time.perf_counter()
            models[at].link(x)
            seconds[at] = min(seconds[at], time.perf_counter() - began)
    fewer, faster = np.divide(*(own.link.count_params() for own in models)), np.divide(*seconds)
    at_once = zoo.load(pruned).evaluate()["accuracy"]
    print(
        f"dense {dense:.2%}, sparse {sparse:.2%}, pruned {at_once:.2%}"
        f", fine-tuned {tuned:.2%}; {fewer:.1f} times fewer parameters, {faster:.1f} times faster: "
        + measure.verdict(fewer >= 5 and faster >= 2 and tuned >= dense - 0.01)
    )


def audit(data: str, scratch: Path) -> None:
    (pixels, names), (test_pixels, test_names) = parts(data, frame_of(data))
    classes, labels = np.unique(names, return_inverse=True)
    rng = np.random.default_rng(0)
    is_flipped = rng.permutation(len(labels)) < len(labels) // 10
    labels = (labels + is_flipped * rng.integers(1, len(classes), len(labels))) % len(classes)
    files = {"data": scratch / "flipped.npz", "test_data": scratch / "test.npz"}
    np.savez(files["data"], images=pixels, labels=classes[labels])
    np.savez(files["test_data"], images=test_pixels, labels=test_names)
    before = accuracy("resnet", run := scratch / "flipped", epochs=2, **files)
    rows = zoo.load(run).labelled_rows(None, {})
    for by in "influence", "representer", "loss":
        order = np.argsort(-suspicion(rows, by)[0])
        found = [is_flipped[order[: len(order) // n]].sum() / is_flipped.sum() for n in (10, 5)]
        print(
            f"{by:12} the first 10% hold {found[0]:.1%} of them, and the first 20% {found[1]:.1%}: "
            + measure.verdict(found[1] >= 0.8)
        )
    measure.run([*ZOO, "quantize", run, "--out", small := scratch / "int8", "--overwrite"])
    ratio = (run / "best.safetensors").stat().st_size / small.stat().st_size
    after = zoo.load(small).evaluate()["accuracy"] or 0
    print(
        f"int8: {ratio:.2f} times smaller, {before:.2%} then {after:.2%}: "
        + measure.verdict(ratio >= 3.5 and after >= before - 0.005)
    )


def influence() -> None:
    """Softmax regression on 1,000 digits. Of each of five test digits, the 40 weightiest rows."""
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression

    x, labels = load_digits(return_X_y=True)
    x /= np.sqrt(np.square(x[:1000]).mean())
    layer, extended = (
        tools.LastLayer(x[:1000], np.eye(10)[labels[:1000]]),
        np.c_[x, np.ones(len(x))],
    )
    model = LogisticRegression(C=1 / 6, fit_intercept=False, tol=1e-9, solver="newton-cholesky")

    def without(row: int, asked: int) -> float:
        kept = np.flatnonzero(np.arange(1000) != row)
        logs = model.fit(extended[kept], labels[kept]).predict_log_proba(extended[[asked]])
        return logs[0, labels[asked]]

    correlations, model.warm_start = [], True
    for asked in range(1000, 1005):
        guessed, whole = layer.influence(x[asked], labels[asked]), without(-1, asked)
        rows = np.argsort(-abs(guessed))[:40]
        true = [whole - without(row, asked) for row in rows]
        correlations.append(np.corrcoef(guessed[rows], true)[0, 1])
    print(f"correlations {np.round(correlations, 3)}: {measure.verdict(min(correlations) >= 0.95)}")


def competitive(data: str, scratch: Path) -> None:
    learned, random = (
        [accuracy("competitive", scratch / f"{name}{seed}", data=data, epochs=2, seed=seed, **own)
         for seed in range(2)]
        for name, own in (("learned", {}), ("random", {"filter_lr": 0}))
    )  # fmt: skip
    print(f"learned {learned}, random {random}: {measure.verdict(sum(learned) > sum(random))}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    alone = {own.__name__: own for own in (influence,)}
    with_data = {own.__name__: own for own in (memory, compressed, slim, audit, competitive)}
    parser.add_argument("target", choices=[*alone, *with_data])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the runs")
    given = parser.parse_args()
    if given.target in with_data and not given.data:
        parser.error(f"{given.target} needs its data")
    print(measure.machine())
    if given.target in alone:
        alone[given.target]()
        return
    with tempfile.TemporaryDirectory() as temporary:
        (scratch := given.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
        with_data[given.target](given.data, scratch)


if __name__ == "__main__":
    main()

"""The picture generators against their targets. Run nothing beside it.

    python benchmarks/gans.py teach FASHION        # a classifier that sees only sngan's samples
    python benchmarks/gans.py race DATA            # 15 minutes each, beside a PyTorch DCGAN
    python benchmarks/gans.py few DATA             # 500 pictures, with augmentation and without
    python benchmarks/gans.py single PHOTO         # singan

FASHION and DATA are what `--data` takes, with a test part: Fashion-MNIST or CIFAR-10.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import measure
import numpy as np

import zoo
from zoo.datasets.images import Images, ListOptions, list_images
from zoo.datasets.named import data_path
from zoo.datasets.pictures import Frame, as_picture
from zoo.datasets.splits import TEST
from zoo.models.gan.features import Features
from zoo.models.gan.sheets import contact_sheet

KEYS = "frechet", "kid", "precision", "recall"


def parts(data: str, frame: Frame) -> list[tuple[np.ndarray, np.ndarray]]:
    """The pixels and labels of the training part, then of the test part."""
    items = list_images(data_path(data), ListOptions())
    own = ([item for item in items if (item.part == TEST) == is_test] for is_test in (False, True))
    return [
        (Images(each, frame).take(np.arange(len(each))), np.array([i.label for i in each]))
        for each in own
    ]


def frame_of(data: str) -> Frame:
    first = list_images(data_path(data), ListOptions())[0]
    return Frame(32, 32) if first.pixels is None else Frame(*first.pixels.shape)


def shown(scores: dict[str, Any]) -> str:
    return "  ".join(f"{key} {scores[key]:.4g}" for key in KEYS)


def last_logged(run: Path) -> Any:
    return json.loads((run / "log.jsonl").read_text().splitlines()[-1])


def timed(model: str, data: Any, minutes: float, out: Path, **flags: Any) -> Any:
    zoo.train(model, steps=8, out=out.with_name("warm"), overwrite=True)  # Compiles.
    return zoo.train(model, data=data, minutes=minutes, out=out, resume=True, **flags)


def teach(data: str, scratch: Path, minutes: float) -> None:
    run = timed("sngan", data, minutes or 30, scratch / "sngan")
    model, (_, (pixels, labels)) = zoo.load(run), parts(data, frame_of(data))
    arrays = {"x_train": model.sample(50_000), "y_train": np.resize(model.classes, 50_000)}
    np.savez(scratch / "made.npz", x_test=pixels, y_test=labels, **arrays)
    accuracy = zoo.train(
        "resnet", data=scratch / "made.npz", epochs=2, out=scratch / "taught"
    ).metrics["accuracy"]
    print(f"{run.step:,} steps: {shown(run.metrics)}")
    print(f"its samples teach {accuracy:.1%}: {measure.verdict(accuracy >= 0.78)}")


def race(data: str, scratch: Path, minutes: float, model: str) -> None:
    import dcgan_peer

    run, frame = timed(model, data, minutes or 15, scratch / model), frame_of(data)
    (train, _), (test, _) = parts(data, frame)
    made, steps = dcgan_peer.train_and_sample(
        train, 60 * (minutes or 15), run.metrics["count_generated"]
    )
    contact_sheet(made[:100]).save(scratch / "peer.png")
    theirs = Features(None, frame.height, "cpu", None).scores(test, made)
    print(f"{model}, {run.step:,} steps: {shown(run.metrics)}")
    print(f"PyTorch's DCGAN, {steps:,} steps: {shown(theirs)}")
    print(measure.verdict(run.metrics["frechet"] < theirs["frechet"]))


def few(data: str, scratch: Path, steps: int) -> None:
    (train, _), (test, _) = parts(data, frame_of(data))
    chosen = np.random.default_rng(0).permutation(len(train))[:500]
    np.savez(scratch / "few.npz", x_train=train[chosen], x_test=test[:: len(test) // 2000])
    for seed in range(3):
        for augment in "all", "none":
            out = scratch / f"few-{seed}-{augment}"
            flags = {"seed": seed, "augment": augment, "steps": steps, "split_sizes": (1, 0, 0)}
            run = zoo.train("sngan", data=scratch / "few.npz", out=out, resume=True, **flags)
            last = last_logged(out)
            scores = f"{shown(run.metrics)}  diversity {last['valid/diversity']:.2f}"
            print(f"seed {seed}, augment {augment}: {scores}", flush=True)


def single(photo: str, scratch: Path) -> None:
    run = zoo.train("singan", data=photo, out=scratch / "singan", resume=True)
    minutes = last_logged(run.folder)["seconds"] / 60
    model = zoo.load(run)
    picture, (height, width) = model.checkpoint.learned_arrays["picture"], model.sizes[-1]
    sheet = contact_sheet([picture, *model.sample(14)], 5)
    sheet.paste(
        as_picture(model.sample(1, size=(height, sheet.width))[0]), (0, sheet.height - height)
    )
    sheet.save(scratch / "singan.jpg", quality=90)
    print(f"{width} x {height}, {run.step:,} steps: {run.metrics}")
    print(f"{minutes:.1f} minutes: {measure.verdict(minutes <= 20)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=["teach", "race", "few", "single"])
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--model", default="sngan", help="ours in the race")
    parser.add_argument("--minutes", type=float, default=0)
    parser.add_argument("--steps", type=int, default=3000, help="of each run on few pictures")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, in which they can resume")
    given = parser.parse_args()
    print(measure.machine())
    with tempfile.TemporaryDirectory() as temporary:
        scratch = given.keep or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        if given.target == "race":
            race(given.data, scratch, given.minutes, given.model)
        elif given.target == "few":
            few(given.data, scratch, given.steps)
        elif given.target == "teach":
            teach(given.data, scratch, given.minutes)
        else:
            single(given.data, scratch)


if __name__ == "__main__":
    main()

"""Shows each of the shipped weights, and the command that did it. It needs no network.

python examples/tour.py [FOLDER]
"""

from __future__ import annotations

import contextlib
import csv
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import soundfile
from PIL import Image, ImageDraw

MOLECULES = {
    "glucose": "OCC1OC(O)C(O)C(O)C1O",
    "aspirin": "CC(=O)Oc1ccccc1C(=O)O",
    "pyrene": "c1cc2ccc3cccc4ccc(c1)c2c34",
}


def zoo(command: str) -> str:
    """The command as one would type it, and what it printed."""
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-m", "zoo", *shlex.split(command)],
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if done.returncode:
        sys.exit(f"zoo {command} failed:\n{done.stderr}")
    return f"$ zoo {command}\n{done.stdout}"


def rows(name: str) -> list[dict[str, str]]:
    with open(name, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def molecules() -> str:
    Path("three.smi").write_text("".join(f"{text} {name}\n" for name, text in MOLECULES.items()))
    return zoo("predict solubility three.smi --out solubility.csv") + "\n".join(
        f"{row['name']}: {float(row['Solubility_pred']):.1f} in log10 mol/L, "
        f"from {float(row['Solubility_low']):.1f} to {float(row['Solubility_high']):.1f}"
        for row in rows("solubility.csv")
    )


def language() -> str:
    return zoo("sample shakespeare --prompt ROMEO: --length 200 --temperature 0.7").rstrip()


def reading() -> str:
    sign = Image.new("RGB", (175, 60), "darkgreen")
    ImageDraw.Draw(sign).text((14, 8), "Platform", "ivory", font_size=38)
    sign.rotate(8, Image.Resampling.BICUBIC, True, fillcolor="darkgreen").save("sign.png")
    said, [row] = zoo("predict words sign.png --out read.csv"), rows("read.csv")
    return f"{said}The tilted sign reads {row['text']!r}, at {float(row['confidence']):.0%}."


def pictures() -> str:
    said = zoo("sample fashion --count 100 --sheet --out clothes")
    return f"{said}A hundred clothes that do not exist: clothes/sheet.png"


def sound() -> str:
    track = files("zoo") / "datasets" / "samples" / "stems" / "00"
    (speech, rate), (noise, _) = (
        soundfile.read(str(track / name)) for name in ("speech.ogg", "background.ogg")
    )
    soundfile.write("noisy.wav", (speech + noise) / 2, rate)
    said = zoo("predict speech noisy.wav --out stems")
    return f"{said}Listen to noisy.wav, and then to stems/noisy/speech.wav"


def main() -> None:
    folder = Path(sys.argv[1] if sys.argv[1:] else "runs/tour")
    folder.mkdir(parents=True, exist_ok=True)
    print(f"\nThe shipped weights, in {folder}. Each compiles its kernels the first time.")
    stops = molecules, language, reading, pictures, sound
    # Two at a time, since compiling uses one core.
    with contextlib.chdir(folder), ThreadPoolExecutor(2) as pool:
        for shown in pool.map(lambda stop: stop(), stops):
            print(f"\n{shown}", flush=True)


if __name__ == "__main__":
    main()

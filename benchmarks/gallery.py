"""Draw the README's pictures: python benchmarks/gallery.py docs/pictures"""

from __future__ import annotations

import io
import sys
import tempfile
from pathlib import Path

import matplotlib as mpl
import soundfile
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont, ImageOps
from rdkit import Chem
from rdkit.Chem.Draw import rdMolDraw2D
from sklearn.datasets import load_sample_image

import zoo
from zoo.cli.main import main as command
from zoo.datasets.stems import SAMPLE
from zoo.models.gan.sheets import contact_sheet

WIDTH, HEIGHT = SIZE = 480, 300
FONT = ImageFont.truetype(Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 17)
CHLORAMPHENICOL = "OCC(NC(=O)C(Cl)Cl)C(O)c1ccc(cc1)[N+](=O)[O-]"


def molecules(scratch: Path) -> Image.Image:
    scores = zoo.load("solubility").explain(CHLORAMPHENICOL)
    shades = mpl.colormaps["bwr"](0.5 + 0.35 * scores / abs(scores).max())
    colours = {atom: tuple(shade[:3]) for atom, shade in enumerate(shades.tolist())}
    drawer = rdMolDraw2D.MolDraw2DCairo(*SIZE)
    drawer.drawOptions().useBWAtomPalette()
    drawer.DrawMolecule(
        Chem.MolFromSmiles(CHLORAMPHENICOL),
        highlightAtoms=list(colours),
        highlightAtomColors=colours,
        highlightBonds=[],
        legend="Red raises the solubility, and blue lowers it",
    )
    drawer.FinishDrawing()
    return Image.open(io.BytesIO(drawer.GetDrawingText()))


def language(scratch: Path) -> Image.Image:
    text = zoo.load("shakespeare").sample("ROMEO:", length=500, temperature=0.7, seed=0)
    page = Image.new("RGB", SIZE, "ivory")
    ImageDraw.Draw(page).text((12, 10), "\n".join(text.splitlines()[:14]), "black", FONT)
    return page


def reading(scratch: Path) -> Image.Image:
    command(["synth", "--out", str(scratch / "drawn"), "--count", "9"])
    files, page = sorted((scratch / "drawn").rglob("*.[jp][pn]g")), Image.new("RGB", SIZE, "white")
    for at, (file, text) in enumerate(zip(files, zoo.load("words").predict(files), strict=True)):
        left, top = 5 + at % 3 * WIDTH // 3, 8 + at // 3 * HEIGHT // 3
        page.paste(ImageOps.contain(Image.open(file), (WIDTH // 3 - 10, 60)), (left, top))
        ImageDraw.Draw(page).text((left, top + 64), text, "black", FONT)
    return page


def generating(scratch: Path) -> Image.Image:
    return contact_sheet(zoo.load("fashion").sample(60), 10)


def classifying(scratch: Path) -> Image.Image:
    Image.fromarray(load_sample_image("china.jpg")).save(photo := scratch / "china.png")
    model = zoo.load("timm/resnet18.a1_in1k")
    model.explain_files([photo], scratch / "why", by="occlusion")
    page = Image.new("RGB", SIZE, "white")
    page.paste(ImageOps.contain(Image.open(scratch / "why/china.png"), SIZE), (0, 10))
    ImageDraw.Draw(page).text((8, 262), f"Classified as: {model.predict(photo)[0]}", "black", FONT)
    return page


def separation(scratch: Path) -> Image.Image:
    (speech, rate), (noise, _) = (
        soundfile.read(SAMPLE / "02" / name) for name in ("speech.ogg", "background.ogg")
    )
    noise *= speech.std() / noise.std()
    found = zoo.load("speech").predict(speech + noise, rate)["speech"]
    figure = Figure((WIDTH / 100, HEIGHT / 100), layout="constrained")
    shown = {"The mixture": speech + noise, "Its speech, separated": found}
    for axes, (title, samples) in zip(figure.subplots(2), shown.items(), strict=True):
        axes.specgram(samples, NFFT=512, Fs=rate, noverlap=384, cmap="magma", vmin=-95, vmax=-35)
        axes.set(title=title, xticks=[], yticks=[], ylim=(0, 5000))
    figure.savefig(stream := io.BytesIO(), format="png")
    return Image.open(stream)


def main() -> None:
    (out := Path(sys.argv[1])).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for draw in molecules, language, reading, generating, classifying, separation:
            picture = ImageOps.pad(draw(Path(scratch)).convert("RGB"), SIZE, color="white")
            picture.save(out / f"{draw.__name__}.jpg", quality=85)


if __name__ == "__main__":
    main()

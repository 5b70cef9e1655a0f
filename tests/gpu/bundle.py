"""What the GPU's tests need on a machine with no network: bundle.py FOLDER [PYTHON_VERSION].

That machine brings the large packages itself. RDKit is left out: its answers are recorded here.
"""

import importlib.util
import pickle
import shutil
import subprocess
import sys
import tomllib
import types
import zipfile
from email import message_from_bytes
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VARIABLE = "ZOO_GPU_BUNDLE"
MOST_BYTES = 40_000_000
# Package name -> import name.
LARGE = {
    "cupy": "cupy",
    "matplotlib": "matplotlib",
    "numba": "numba",
    "numpy": "numpy",
    "pillow": "PIL",
    "scikit-learn": "sklearn",
    "scipy": "scipy",
}


def build(folder, version):
    draft = folder / "wheels.partial"
    for name in draft.name, "wheels", "site":
        shutil.rmtree(folder / name, ignore_errors=True)
    draft.mkdir(parents=True)
    _download_small_wheels(draft, version)
    _pack_chainer(draft / "chainer.zip")
    (folder / "molecules.pickle").write_bytes(pickle.dumps(_molecules()))
    (folder / "python-version").write_text(version)
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    if size > MOST_BYTES:
        sys.exit(f"error: the bundle has grown to {size:,} bytes. Add a package to LARGE.")
    draft.rename(folder / "wheels")
    print(
        f"{folder} holds {size / 1e6:.0f} MB. Copy it with the checkout and run `make test-gpu`. "
        f"That machine needs Python {version} with {', '.join(LARGE)}."
    )


def use(folder):
    """Put the bundle on the import path. This must come before Chainer is imported."""
    version = (folder / "python-version").read_text()
    if version != _own_version():
        sys.exit(
            f"error: {folder} is for Python {version}. Name one with PYTHON=, or make the bundle "
            f"again: make gpu-bundle FOR={_own_version()}"
        )
    if missing := [name for name, module in LARGE.items() if not importlib.util.find_spec(module)]:
        sys.exit(
            f"error: {sys.executable} lacks {', '.join(missing)}, too large for {folder}. Name "
            f"another Python with PYTHON=. With a network, delete {folder} and try again."
        )
    site = folder.resolve() / "site"
    if not site.exists():
        draft = site.with_name("site.partial")
        for wheel in (folder / "wheels").iterdir():
            shutil.unpack_archive(wheel, draft, "zip")
        draft.rename(site)
    sys.path.insert(2, str(site))


def stand_in_for_rdkit(folder):
    """This must come before the readers are imported."""
    from zoo import installation
    from zoo.datasets import featurize

    known = pickle.loads((folder / "molecules.pickle").read_bytes())

    def read_chunk(wanted, texts):
        rich = wanted.features == "rich"
        unasked = {} if wanted.identify else {"smiles": ""}
        unasked |= {} if wanted.scaffolds else {"scaffold": ""}
        unasked |= {} if wanted.fingerprints else {"fingerprint": None}
        molecules = [known[rich][text]._replace(**unasked) for text in texts]
        return [types.SimpleNamespace(molecules=lambda: molecules)]

    featurize._read_chunk, featurize.is_smiles = read_chunk, known[True].__contains__
    del installation._DEPENDENCIES["rdkit"]
    from zoo.models.graph import domain, pictures

    domain._in_words = lambda *arguments: ["something new"]
    pictures._drawing = lambda smiles: b'<svg xmlns="http://www.w3.org/2000/svg"/>'


def _molecules():
    """The bundled sample's and the catalog's examples, with rich features and with basic ones."""
    from networks import SMILES
    from support import read_csv

    from zoo.datasets.featurize import featurize
    from zoo.models.graph.data import SAMPLE

    texts = [row["smiles"] for row in read_csv(SAMPLE)] + SMILES
    everything = {"identify": True, "scaffolds": True, "fingerprints": True}
    found = {
        features == "rich": featurize(texts, features=features, **everything)
        for features in ("rich", "basic")
    }
    return {rich: dict(zip(texts, own, strict=True)) for rich, own in found.items()}


def _download_small_wheels(folder, version):
    """pip would read the markers for this Python, so requirements are followed here."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    python = {"python_version": version, "python_full_version": f"{version}.0", "extra": ""}

    def that_apply(lines):
        requirements = [Requirement(line) for line in lines if not line.startswith("#")]
        return {
            canonicalize_name(each.name): f"{each.name}{each.specifier}"
            for each in requirements
            if each.marker is None or each.marker.evaluate(python)
        }

    pins = that_apply((ROOT / "constraints.txt").read_text().splitlines())
    lines = [
        "pytest",
        *tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"],
    ]
    settled = {*LARGE, "rdkit"}
    while wanted := {name: own for name, own in that_apply(lines).items() if name not in settled}:
        command = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "--dest",
            folder,
        ]
        command += ["--disable-pip-version-check", "--only-binary=:all:"]
        command += ["--python-version", version, *(pins.get(name, wanted[name]) for name in wanted)]
        if subprocess.run(command, check=False).returncode:
            sys.exit(f"error: pip could not fetch the wheels for Python {version}. See above.")
        settled |= wanted.keys()
        lines = [line for wheel in folder.iterdir() for line in _requirements_of(wheel)]


def _requirements_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        name = min((n for n in archive.namelist() if n.endswith(".dist-info/METADATA")), key=len)
        return message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])


def _pack_chainer(target):
    from upstream.release import PACKAGES
    from zoo.installation import check_installation

    check_installation()
    site = Path(importlib.util.find_spec("chainer").origin).parents[1]
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (path for package in PACKAGES for path in (site / package).rglob("*")):
            if path.is_file() and path.suffix != ".pyc":
                archive.write(path, path.relative_to(site))


def _own_version():
    return "{}.{}".format(*sys.version_info)


if __name__ == "__main__":
    sys.path[:1] = [str(ROOT / "tests"), str(ROOT)]
    build(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else _own_version())

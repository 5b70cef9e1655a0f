"""The documented installs, for real, from the package index.

Each Python gets one clean environment from ``pip install -r requirements.txt``, with the newest
packages. The other routes then replace only the project in it, which saves minutes and gigabytes.
"""

import csv
import math
import os
import shlex
import shutil
import zipfile

import pytest

from install.harness import ROOT, program, run, write_files
from install.interpreters import find_python
from upstream import release
from zoo import catalog

pytestmark = pytest.mark.full
PIP = ("-m", "pip", "--disable-pip-version-check")
NO_NETWORK = """
import sys
def refuse(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        raise OSError("no network")
sys.addaudithook(refuse)
"""
EVERY_MODEL = """
import zoo
from zoo import catalog
for name in catalog.models():
    quick = {"count": 16} if name in ("dcgan", "sngan", "sagan") else {}
    assert zoo.train(name, steps=8, **quick).status == "finished"
"""


def copy_project(target):
    """The working tree as a clone would hold it."""

    def ignored(folder, names):
        made_here = {"build", "dist", "runs"} if folder == str(ROOT) else set()
        return [n for n in names if n.startswith(".") or n == "__pycache__" or n in made_here]

    return shutil.copytree(ROOT, target, symlinks=True, ignore=ignored)


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.python = program(folder, "python")

    def pip(self, *arguments, cwd=None, **options):
        return run(self.python, *PIP, *arguments, cwd=cwd or self.folder, **options)

    def remove_project(self):
        self.pip("uninstall", "--yes", "chainer-zoo")
        run(self.python, "-c", "import chainer.links", cwd=self.folder, status=1)

    def assert_works(self, folder, *, zoo_inside):
        """Use the installed command from an empty folder, far from any checkout."""
        folder.mkdir()
        code = "import chainer, chainermn, chainerx, librosa, zoo; print(zoo.__file__)"
        where = run(self.python, "-W", "error", "-c", code, cwd=folder).stdout
        assert where.startswith(str(zoo_inside))
        zoo = program(self.folder, "zoo")
        assert "ggnn" in run(zoo, "list", cwd=folder).stdout
        run(zoo, "train", "ggnn", "--steps", "3", "--out", "run", cwd=folder)
        assert "<html" in (folder / "run" / "report.html").read_text(encoding="utf-8")
        (folder / "some.smi").write_text("CCO\nc1ccccc1\n")
        rows = list(
            csv.DictReader(run(zoo, "predict", "run", "some.smi", cwd=folder).stdout.splitlines())
        )
        scores = [float(row[name]) for row in rows for name in row if name.endswith("_pred")]
        assert len(scores) == 2
        assert all(map(math.isfinite, scores))

    def assert_everything_works_offline(self, folder):
        write_files(folder, {"offline/sitecustomize.py": NO_NETWORK})
        how = {"cwd": folder, "PYTHONPATH": folder / "offline"}
        run(self.python, "-c", "import socket; socket.getaddrinfo(None, 80)", status=1, **how)
        run(self.python, "-c", EVERY_MODEL, **how)
        assert len(list(folder.glob("runs/*/report.html"))) == len(catalog.models())
        shown = run(self.python, ROOT / "examples" / "tour.py", "tour", **how).stdout
        assert "reads 'Platform'" in shown
        for name in "clothes/sheet.png", "stems/noisy/speech.wav":
            assert (folder / "tour" / name).exists()


@pytest.fixture(scope="module")
def environment(request, tmp_path_factory):
    python = find_python(request.param)
    if python is None:
        pytest.skip(f"Python {request.param} is not installed")
    home = tmp_path_factory.mktemp(f"python{request.param}")
    run(python, "-m", "venv", "venv", cwd=home)
    made = Environment(home / "venv")
    made.checkout = copy_project(home / "a checkout")
    made.pip("install", "-r", "requirements.txt", cwd=made.checkout)
    yield made
    shutil.rmtree(home, ignore_errors=True)


def from_requirements(environment, folder):
    environment.pip("check")
    environment.assert_works(folder / "work", zoo_inside=environment.checkout)


def from_git_url(environment, folder):
    source = copy_project(folder / "source")
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-n", "-m", "test"]):
        run("git", *identity, *arguments, cwd=source)
    environment.remove_project()
    environment.pip("install", f"git+{source.as_uri()}")
    environment.assert_works(folder / "work", zoo_inside=environment.folder)
    environment.assert_everything_works_offline(folder)


def from_sdist_and_wheel(environment, folder):
    environment.pip("install", "--upgrade", "pip", "build")
    source = copy_project(folder / "source")
    run(environment.python, "-m", "build", "--outdir", folder, cwd=source)
    (wheel,) = folder.glob("*.whl")
    assert_holds_the_project(wheel, source)
    environment.remove_project()
    environment.pip("install", "--no-index", wheel)
    environment.assert_works(folder / "work", zoo_inside=environment.folder)
    environment.assert_everything_works_offline(folder)


def with_uv(environment, folder):
    environment.pip("install", "uv")
    environment.remove_project()
    uv = (environment.python, "-m", "uv", "pip", "install", "--no-cache")
    run(*uv, copy_project(folder / "source"), cwd=folder, UV_SYSTEM_CERTS="true")
    environment.assert_works(folder / "work", zoo_inside=environment.folder)


def from_a_clone_without_symlinks(environment, folder):
    source = copy_project(folder / "source")
    for name in ("models", "datasets"):
        (source / "zoo" / name).unlink()
        (source / "zoo" / name).write_text(f"../{name}")
    environment.pip("wheel", "--no-deps", "--wheel-dir", folder, source)
    assert_holds_the_project(*folder.glob("*.whl"), source)
    environment.remove_project()
    environment.pip("install", "-r", "requirements.txt", cwd=source)
    environment.assert_works(folder / "work", zoo_inside=source)


def offline(environment, folder):
    """With the build tools and the release fetched beforehand, as in docs/install.md."""
    wheels = folder / "wheels"
    tools = ("hatchling", "pip", "setuptools<81")
    environment.pip("download", "--dest", wheels, *tools)
    environment.pip("install", *tools)
    pinned = f"chainer=={release.VERSION}"
    environment.pip("download", "--dest", wheels, "--no-deps", "--no-build-isolation", pinned)
    archive = (wheels / release.ARCHIVE_NAME).rename(folder / release.ARCHIVE_NAME)
    environment.remove_project()
    install = ("install", "--find-links", wheels, copy_project(folder / "source"))
    refused = environment.pip(*install, status=1, PIP_NO_INDEX=1)
    assert release.ARCHIVE_VARIABLE in refused.stderr
    environment.pip(*install, PIP_NO_INDEX=1, **{release.ARCHIVE_VARIABLE: archive})
    environment.assert_works(folder / "work", zoo_inside=environment.folder)


def after_another_chainer(environment, folder):
    """Overwrite our Chainer with the published one, then paste the mend that is printed."""
    environment.remove_project()
    environment.pip("install", "-r", "requirements.txt", cwd=environment.checkout)
    environment.pip("install", "setuptools>=70.1,<81")
    environment.pip("install", "--no-build-isolation", f"chainer=={release.VERSION}")
    zoo = program(environment.folder, "zoo")
    message = run(zoo, "train", "ggnn", cwd=folder, status=1).stderr
    uninstall, reinstall = (line for line in message.splitlines() if " -m pip " in line)
    run(*shlex.split(uninstall, posix=os.name != "nt"), cwd=folder)
    assert "Chainer is missing" in run(zoo, "train", "ggnn", cwd=folder, status=1).stderr
    run(*shlex.split(reinstall, posix=os.name != "nt"), cwd=folder)
    environment.assert_works(folder / "work", zoo_inside=environment.checkout)


def assert_holds_the_project(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    ours = {
        "zoo/" + file.relative_to(source).as_posix().removeprefix("zoo/")
        for folder in ("zoo", "models", "datasets")
        for file in (source / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert {name for name in names if name.startswith("zoo/")} == ours - {
        "zoo/models",
        "zoo/datasets",
    }
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {
        "zoo",
        *release.PACKAGES,
    }
    assert "chainer/LICENSE" in names
    assert wheel.stat().st_size < 30e6


# Each environment's first route must be from_requirements: the rest replace what it checks.
# Python 3.11 keeps the old pip that it comes with, and 3.13 moves to the newest.
ROUTES = {
    "3.11": [from_requirements, from_git_url, after_another_chainer],
    "3.12": [from_requirements, with_uv, from_a_clone_without_symlinks],
    "3.13": [from_requirements, from_sdist_and_wheel, offline],
}


@pytest.mark.parametrize(
    ("environment", "route"),
    [(version, route) for version, routes in ROUTES.items() for route in routes],
    indirect=["environment"],
    scope="module",
)
def test_install(environment, route, tmp_path):
    route(environment, tmp_path)

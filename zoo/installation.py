"""A quick check that the installation is whole, made with the standard library alone."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from zoo.console import listed, shell_words
from zoo.errors import InputError, ZooError

# Import name -> package name, for each dependency in pyproject.toml that a command may import.
_DEPENDENCIES = {
    "filelock": "filelock",
    "fontTools": "fonttools",
    "huggingface_hub": "huggingface-hub",
    "jinja2": "jinja2",
    "librosa": "librosa",
    "matplotlib": "matplotlib",
    "numba": "numba",
    "numpy": "numpy",
    "openpyxl": "openpyxl",
    "PIL": "pillow",
    "platformdirs": "platformdirs",
    "pooch": "pooch",
    "rapidfuzz": "rapidfuzz",
    "rdkit": "rdkit",
    "requests": "requests",
    "safetensors": "safetensors",
    "scipy": "scipy",
    "six": "six",
    "sklearn": "scikit-learn",
    "soundfile": "soundfile",
    "threadpoolctl": "threadpoolctl",
    "tomli_w": "tomli-w",
    "tqdm": "tqdm",
    "typing_extensions": "typing-extensions",
}
_BUILD_MARK = b"_built_by = 'chainer-zoo'"  # Written by the "build_mark" fix in upstream/fixes.py.
_ROOT = Path(__file__).resolve().parents[1]
_IS_CHECKOUT = (_ROOT / "upstream" / "hatch_build.py").is_file()


def check_installation() -> None:
    """Raise :class:`ZooError`, naming the mend, unless our Chainer and its company are there.

    Nothing is imported, so this takes milliseconds and works where ``import chainer`` would crash.
    """
    missing = [package for module, package in _DEPENDENCIES.items() if _folder_of(module) is None]
    chainer = _folder_of("chainer")
    if missing:
        raise ZooError(
            f"chainer-zoo is not installed for {sys.executable}: "
            f"it lacks {listed(missing, most=4)}.\n{_how_to_install(missing)}"
        )
    if chainer is None:
        raise ZooError(
            "Chainer is missing. It comes with chainer-zoo, and uninstalling another copy "
            f"removes it too. Run:\n  {_reinstall_command()}"
        )
    if not _is_our_build(chainer):
        raise ZooError(
            f"The Chainer in {chainer} is not the mended one that comes with chainer-zoo. "
            "If that is a folder of your own, take it off the import path. Otherwise run:\n"
            f"  {pip_command('uninstall', '--yes', 'chainer')}\n"
            f"  {_reinstall_command()}\n"
            "Install packages that require Chainer with --no-deps."
        )


def _folder_of(module: str) -> Path | None:
    """Where a module would be imported from. An emptied folder left by an uninstall is nowhere."""
    spec = find_spec(module)
    return None if spec is None or spec.origin is None else Path(spec.origin).parent


def _is_our_build(chainer: Path) -> bool:
    try:
        return _BUILD_MARK in (chainer / "_version.py").read_bytes()
    except OSError:
        return False


def _how_to_install(missing: list[str]) -> str:
    if not _IS_CHECKOUT:
        return f"Run:\n  {pip_command('install', *missing)}"
    if sys.prefix != sys.base_prefix:
        return f"In {_ROOT}, run:\n  {pip_command('install', '-r', 'requirements.txt')}"
    activate = r".venv\Scripts\activate" if os.name == "nt" else ". .venv/bin/activate"
    # The Makefile leaves this mark once its install is complete.
    if (_ROOT / ".venv" / ".installed").is_file():
        return f"It is installed in .venv. In {_ROOT}, run:\n  {activate}"
    return (
        f"In {_ROOT}, run `make demo`, or:\n  {_python('-m', 'venv', '.venv')}\n"
        f"  {activate}\n  pip install -r requirements.txt"
    )


def _reinstall_command() -> str:
    flags = ("install", "--force-reinstall", "--no-deps")
    if _IS_CHECKOUT:
        return pip_command(*flags, "-e", str(_ROOT))
    return f"{pip_command(*flags)} <the wheel, folder or git URL of chainer-zoo>"


def pip_command(*arguments: str) -> str:
    return _python("-m", "pip", *arguments)


def _python(*arguments: str) -> str:
    return shell_words([sys.executable, *arguments])


@contextlib.contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """Put the imports of an optional package inside this."""
    try:
        yield
    except ImportError as error:
        editable = "-e " * _IS_CHECKOUT  # Or the checkout's install would become a frozen copy.
        raise InputError(
            f"{what} needs the {extra} extra ({error}). In the project's folder, run: "
            f'pip install {editable}".[{extra}]"'
        ) from None

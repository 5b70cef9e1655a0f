"""Numbers that describe a whole molecule: RDKit's descriptors, and a Morgan fingerprint."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.console import listed
from zoo.errors import InputError

FINGERPRINT_BITS, _RADIUS = 1024, 2
_MOST_ATOMS = 500  # Some descriptors take cubic time.
# Together these take twice as long as all the others.
_SLOW = re.compile(r"qed|BCUT.*|.*Ipc|BertzCT|BalabanJ|Chi[2-4].|SPS|FpDensity.*|Kappa[23]|Phi")


def quick_descriptors() -> list[str]:
    """Their names in this RDKit. A checkpoint keeps its own list."""
    return [name for name in _functions() if not _SLOW.fullmatch(name)]


def check_known(names: Sequence[str]) -> None:
    if names and (unknown := [name for name in names if name not in _functions()]):
        raise InputError(f"The model needs descriptors that this RDKit lacks: {listed(unknown)}.")


def describe(mol: Any, names: Sequence[str]) -> np.ndarray:
    """NaN for one that cannot be computed."""
    values = np.full(len(names), np.nan)
    for at, name in enumerate(names if mol.GetNumAtoms() <= _MOST_ATOMS else ()):
        try:
            values[at] = _functions()[name](mol)
        except (ArithmeticError, RuntimeError, ValueError):
            continue
    return np.where(abs(values) < 1e30, values, np.nan).astype(np.float32)


def fingerprint(mol: Any) -> np.ndarray:
    """Eight bits to a byte."""
    return np.packbits(_morgan().GetFingerprintAsNumPy(mol))


@functools.cache
def _functions() -> dict[str, Any]:
    from rdkit.Chem import Descriptors

    return dict(Descriptors.descList)


@functools.cache
def _morgan() -> Any:
    from rdkit.Chem import rdFingerprintGenerator

    return rdFingerprintGenerator.GetMorganGenerator(radius=_RADIUS, fpSize=FINGERPRINT_BITS)

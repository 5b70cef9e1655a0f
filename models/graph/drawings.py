"""Molecules as SVG, by RDKit."""

from __future__ import annotations

from typing import Any

import numpy as np

_MOST_ATOMS = 300
_RAISES, _LOWERS = np.array([0.95, 0.35, 0.25]), np.array([0.25, 0.5, 0.95])


def drawing(mol: Any, shares: np.ndarray | None = None, legend: str = "") -> bytes:
    """``shares``, from -1 to 1, colour the atoms from blue to red."""
    from rdkit import rdBase

    size = (340, 200) if shares is None else (480, 340)
    blank = b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d">' % size
    blank += b'<text x="10" y="30">This molecule could not be drawn.</text></svg>'
    try:
        from rdkit.Chem.Draw import rdMolDraw2D
    except ImportError:  # RDKit's drawing needs X11 libraries that slim servers lack.
        return blank
    if mol is None or mol.GetNumAtoms() > _MOST_ATOMS:
        return blank
    colours = {
        atom: tuple((1 + abs(share) * ((_RAISES if share > 0 else _LOWERS) - 1)).tolist())
        for atom, share in enumerate([] if shares is None else shares.tolist())
    }
    canvas = rdMolDraw2D.MolDraw2DSVG(*size)
    canvas.drawOptions().fixedBondLength = 30 if shares is None else 40  # Or ethanol would fill it.
    if colours:
        canvas.drawOptions().useBWAtomPalette()
        canvas.drawOptions().highlightRadius = 0.45
    with rdBase.BlockLogs():
        mol.RemoveAllConformers()  # Those of an SDF may be three-dimensional.
        rdMolDraw2D.PrepareAndDrawMolecule(canvas, mol, legend, list(colours), [], colours)
    canvas.FinishDrawing()
    return str(canvas.GetDrawingText()).encode()

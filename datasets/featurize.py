"""Molecules to graphs, with RDKit.

An atom is a row of ids into one embedding table, one id for each feature. No feature depends on
the order of the atoms. Checkpoints name their feature set, so a released set never changes: add a
new name instead.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.datasets import descriptors as whole_molecule
from zoo.datasets.workers import map_in_workers
from zoo.graphs import Graph

MAX_ATOMS = 5_000
MAX_SMILES_LENGTH = 50_000
MAX_RING_CLOSURES = 500  # Ring perception grows much faster than this number.

_MURCKO_ATOMS = 400  # RDKit's scaffolds take cubic time: minutes for a long polymer.
_CHUNK = 256
_CHUNKS_IN_PROCESS = 6  # Starting a worker costs about as much as featurising this many.

# How many values each feature of the rich set has, in column order. Larger values are clipped.
_RICH_SIZES = {
    "element": 119,
    "group": 19,
    "degree": 7,
    "hydrogens": 5,
    "charge": 5,
    "hybridisation": 9,
    "aromatic": 2,
    "smallest_ring": 9,
    "rings": 4,
    "radical": 2,
    "handedness": 3,
}
_LARGEST = np.array(list(_RICH_SIZES.values())) - 1
_FIRST_ROW = np.cumsum([0, *_RICH_SIZES.values()])[:-1]
_HANDEDNESS = {"R": 1, "S": 2}


class FeatureSet(NamedTuple):
    """The sizes of the tables that a model needs for a feature set."""

    atom_ids: int
    bond_kinds: int


FEATURE_SETS = {
    "rich": FeatureSet(sum(_RICH_SIZES.values()), 60),
    "basic": FeatureSet(119, 0),
    "chainer-chemistry": FeatureSet(119, 0),  # Basic, once isotopes and stereochemistry are gone.
}


class Molecule(NamedTuple):
    """What came of one input: its graph, or None and the reason."""

    graph: Graph | None
    error: str = ""
    smiles: str = ""
    scaffold: str = ""
    fingerprint: np.ndarray | None = None
    descriptors: np.ndarray | None = None


def problem_of(row: Sequence[Molecule]) -> str:
    """Of one molecule, or of a pair."""
    places = ["first molecule: ", "second molecule: "] if row[1:] else [""]
    return next(
        (place + own.error for place, own in zip(places, row, strict=True) if own.error), ""
    )


def featurize(
    texts: Iterable[str],
    *,
    features: str = "rich",
    identify: bool = False,
    scaffolds: bool = False,
    fingerprints: bool = False,
    descriptors: Sequence[str] = (),
    threads: int = 1,
) -> Iterator[Molecule]:
    """Yield one result for each SMILES or mol block, in order, as a stream.

    Args:
        texts: SMILES or SDF mol blocks. Hydrogens become implicit.
        features: ``rich``, or ``basic`` for elements and bond types alone.
        identify: Also give canonical SMILES. Mol blocks always get them.
        scaffolds: Also give Murcko scaffolds, with chirality.
        fingerprints: Also give Morgan fingerprints.
        descriptors: Also give the RDKit descriptors of these names.
        threads: Worker processes to use for a large input. 1 stays in this process.
    """
    if features not in FEATURE_SETS:
        raise ValueError(f"features must be one of {list(FEATURE_SETS)}, not {features!r}")
    whole_molecule.check_known(descriptors)
    work = functools.partial(
        _read_chunk, _Wanted(features, identify, scaffolds, fingerprints, descriptors)
    )
    worth_workers = 1 if descriptors else _CHUNKS_IN_PROCESS
    source = iter(texts)
    chunks = iter(lambda: list(itertools.islice(source, _CHUNK)), [])
    first = list(itertools.islice(chunks, worth_workers + 1))
    everything = itertools.chain(first, chunks)
    if threads > 1 and len(first) > worth_workers:
        results = map_in_workers(work, everything, threads, _find_the_crash)
    else:
        results = map(work, everything)
    for packs in results:
        for pack in packs:
            yield from pack.molecules()


def is_smiles(text: str) -> bool:
    """Whether the text has the syntax of a SMILES. Its chemistry is not checked."""
    from rdkit import Chem, rdBase

    text = text.strip()
    if not text or _smiles_problem(text):
        return False
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(text, _parser(sanitize=False)) is not None


def written_atoms(text: str, features: str = "rich") -> tuple[Any, list[int], list[str]]:
    """The molecule as featurised, its atoms' places as written, and all written symbols."""
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        whole = _read(text if _is_block(text) else text.strip(), sanitize=False)
        for atom in whole.GetAtoms():
            atom.SetIntProp("place", atom.GetIdx())
        mol = _plainer(whole) if features == "chainer-chemistry" else Chem.RemoveHs(whole)
    places = [atom.GetIntProp("place") for atom in mol.GetAtoms()]
    return mol, places, [atom.GetSymbol() for atom in whole.GetAtoms()]


class _Wanted(NamedTuple):
    features: str
    identify: bool
    scaffolds: bool
    fingerprints: bool
    descriptors: Sequence[str]


class _Pack(NamedTuple):
    """Many molecules in a few arrays, which cross a pipe far faster than many small ones."""

    graph: Graph
    sizes: list[tuple[int, int]]
    notes: list[Any]

    def molecules(self) -> Iterator[Molecule]:
        nodes, edges = self.graph.nodes, self.graph.edges
        types, kinds = self.graph.edge_types, self.graph.edge_kinds
        node, edge = 0, 0
        for (node_count, edge_count), note in zip(self.sizes, self.notes, strict=True):
            own = slice(edge, edge + edge_count)
            graph = Graph(nodes[node : node + node_count], edges[own], types[own], kinds[own])
            yield Molecule(graph if node_count else None, *note)
            node, edge = node + node_count, edge + edge_count


def _find_the_crash(texts: list[str], retry: Callable[[list[str]], list[_Pack]]) -> list[_Pack]:
    if len(texts) == 1:
        return [_Pack(_graph([], [], rich=True), [(0, 0)], [("RDKit crashed on it", "", "")])]
    half = len(texts) // 2
    return retry(texts[:half]) + retry(texts[half:])


def _read_chunk(wanted: _Wanted, texts: Sequence[str]) -> list[_Pack]:
    from rdkit import Chem, rdBase

    atoms: list[tuple[int, ...]] = []
    bonds: list[tuple[int, ...]] = []
    sizes, notes = [], list[Any]()
    with rdBase.BlockLogs():
        for text in texts:
            try:
                mol = _parse(text)
                if wanted.features == "chainer-chemistry":
                    mol = _plainer(mol)
                smiles = Chem.MolToSmiles(mol) if wanted.identify or _is_block(text) else ""
                scaffold = _scaffold(mol) if wanted.scaffolds else ""
            except (ValueError, RuntimeError) as error:
                sizes.append((0, 0))
                notes.append((" ".join(str(error).split())[:200], "", ""))
                continue
            atoms += _atom_rows(mol)
            bonds += _bond_rows(mol)
            sizes.append((mol.GetNumAtoms(), 2 * mol.GetNumBonds()))
            bits = whole_molecule.fingerprint(mol) if wanted.fingerprints else None
            numbers = (
                whole_molecule.describe(mol, wanted.descriptors) if wanted.descriptors else None
            )
            notes.append(("", smiles, scaffold, bits, numbers))
    return [_Pack(_graph(atoms, bonds, wanted.features == "rich"), sizes, notes)]


def _is_block(text: str) -> bool:
    return "\nM  END" in text


@functools.cache
def _parser(sanitize: bool) -> Any:
    from rdkit import Chem

    parameters: Any = Chem.SmilesParserParams()
    parameters.sanitize = parameters.removeHs = sanitize
    parameters.parseName = False  # Or "CC O" would be ethane, named O.
    return parameters


def _smiles_problem(text: str) -> str:
    if len(text) > MAX_SMILES_LENGTH:
        return f"SMILES of more than {MAX_SMILES_LENGTH:,} characters"
    # RDKit stops at such a character and returns the molecule so far.
    if not (text.isascii() and text.isprintable()):
        odd = next(c for c in text if not (c.isascii() and c.isprintable()))
        return f"invalid SMILES: it holds the character {odd!a}"
    if re.search(r" (?! *\|)", text.partition("|")[0].rstrip()):
        return "invalid SMILES: it holds a space"
    return ""


def _parse(text: str) -> Any:
    """An RDKit molecule, or a ValueError with the reason."""
    from rdkit import Chem

    block = _is_block(text)
    if not block:
        text = text.strip()
        if problem := (_smiles_problem(text) if text else "no SMILES"):
            raise ValueError(problem)

    read = functools.partial(_read, text)
    if len(text) > 2 * MAX_RING_CLOSURES and (raw := read(sanitize=False)) is not None:
        if raw.GetNumAtoms() > MAX_ATOMS:
            raise ValueError(f"more than {MAX_ATOMS:,} atoms")
        if raw.GetNumBonds() - raw.GetNumAtoms() + len(Chem.GetMolFrags(raw)) > MAX_RING_CLOSURES:
            raise ValueError(f"more than {MAX_RING_CLOSURES} rings")
    mol = read(sanitize=True)
    if mol is None:
        raw = read(sanitize=False)
        problems = [] if raw is None else Chem.DetectChemistryProblems(raw)
        reason = problems[0].Message() if problems else "RDKit cannot parse it"
        raise ValueError(f"invalid {'structure' if block else 'SMILES'}: {reason}")
    if mol.GetNumAtoms() == 0:
        raise ValueError("no atoms")
    return mol


def _read(text: str, sanitize: bool) -> Any:
    from rdkit import Chem

    if _is_block(text):
        return Chem.MolFromMolBlock(text, sanitize=sanitize)
    return Chem.MolFromSmiles(text, _parser(sanitize))


def _plainer(mol: Any) -> Any:
    """Without isotopes and stereochemistry, and so without the hydrogens that those kept."""
    from rdkit import Chem

    for atom in mol.GetAtoms():
        atom.SetIsotope(0)
    Chem.RemoveStereochemistry(mol)
    return Chem.RemoveHs(mol)


def _scaffold(mol: Any) -> str:
    from rdkit import Chem
    from rdkit.Chem.Scaffolds import MurckoScaffold

    if mol.GetNumAtoms() <= _MURCKO_ATOMS:
        return str(Chem.MolToSmiles(MurckoScaffold.GetScaffoldForMol(mol)))
    # Rings and their linkers are what is left when chain ends are plucked until there are none.
    atoms = {atom.GetIdx(): {n.GetIdx() for n in atom.GetNeighbors()} for atom in mol.GetAtoms()}
    ends = [index for index, neighbours in atoms.items() if len(neighbours) <= 1]
    while ends:
        end = ends.pop()
        for neighbour in atoms.pop(end, ()):
            atoms[neighbour].discard(end)
            if len(atoms[neighbour]) == 1:
                ends.append(neighbour)
    return str(Chem.MolFragmentToSmiles(mol, list(atoms), isomericSmiles=False)) if atoms else ""


def _atom_rows(mol: Any) -> list[tuple[int, ...]]:
    """A row for each atom, in the order of ``_RICH_SIZES``. The group is filled in later."""
    rings = mol.GetRingInfo()
    return [
        (
            atom.GetAtomicNum(),
            0,
            atom.GetDegree(),
            atom.GetTotalNumHs(),
            atom.GetFormalCharge() + 2,
            atom.GetHybridization(),
            atom.GetIsAromatic(),
            rings.MinAtomRingSize(index),
            rings.NumAtomRings(index),
            atom.GetNumRadicalElectrons(),
            # R and S, since the clockwise tag of a SMILES changes with the order of its atoms.
            _HANDEDNESS.get(atom.GetProp("_CIPCode"), 0) if atom.HasProp("_CIPCode") else 0,
        )
        for index, atom in enumerate(map(mol.GetAtomWithIdx, range(mol.GetNumAtoms())))
    ]


def _bond_rows(mol: Any) -> list[tuple[int, ...]]:
    return [
        (
            bond.GetBeginAtomIdx(),
            bond.GetEndAtomIdx(),
            bond.GetBondType(),
            bond.GetIsConjugated(),
            bond.IsInRing(),
            bond.GetStereo(),
        )
        for bond in map(mol.GetBondWithIdx, range(mol.GetNumBonds()))
    ]


def _graph(atom_rows: list[tuple[int, ...]], bond_rows: list[tuple[int, ...]], rich: bool) -> Graph:
    atoms, bonds = _table(atom_rows, len(_RICH_SIZES)), _table(bond_rows, 6)
    groups, orders, sides = _lookups()
    atoms = atoms.clip(0, _LARGEST)
    atoms[:, 1] = groups[atoms[:, 0]]
    nodes = atoms + _FIRST_ROW if rich else atoms[:, :1]
    order = orders[bonds[:, 2]]
    kinds = ((order * 2 + bonds[:, 3]) * 2 + bonds[:, 4]) * 3 + sides[bonds[:, 5]]
    return Graph(
        nodes.astype(np.uint8),
        bonds[:, [0, 1, 1, 0]].reshape(-1, 2).astype(np.int16),
        (order % 4).astype(np.uint8).repeat(2),  # A dative bond shares the single bond's matrix.
        (kinds * rich).astype(np.uint8).repeat(2),
    )


def _table(rows: list[tuple[int, ...]], width: int) -> np.ndarray:
    values = np.fromiter(itertools.chain.from_iterable(rows), np.int32, len(rows) * width)
    return values.reshape(-1, width)


@functools.cache
def _lookups() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Periodic group by element; our bond order and double-bond side by RDKit's enum values."""
    from rdkit.Chem import BondStereo, BondType

    short, long = [1, 2, *range(13, 19)], [*range(1, 19)]
    longest = [1, 2, *[3] * 14, *range(3, 19)]
    groups = np.array([0, 1, 18, *short, *short, *long, *long, *longest, *longest])
    orders = np.full(max(BondType.values) + 1, 4)
    orders[[BondType.SINGLE, BondType.DOUBLE, BondType.TRIPLE, BondType.AROMATIC]] = range(4)
    sides = np.zeros(max(BondStereo.values) + 1, int)
    sides[[BondStereo.STEREOE, BondStereo.STEREOZ]] = 1, 2
    return groups, orders, sides

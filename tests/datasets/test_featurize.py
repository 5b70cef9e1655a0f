import os
import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem.Scaffolds import MurckoScaffold

from zoo.datasets import featurize as module
from zoo.datasets.featurize import FEATURE_SETS, featurize, is_smiles
from zoo.datasets.workers import map_in_workers


def one(text, **options):
    (molecule,) = featurize([text], **options)
    return molecule


def summary(graph):
    """What does not depend on the order of atoms."""
    nodes = list(map(tuple, graph.nodes.tolist()))
    edges = zip(graph.edges.tolist(), graph.edge_types, graph.edge_kinds, strict=True)
    return sorted(nodes), sorted((nodes[a], nodes[b], t, k) for (a, b), t, k in edges)


def test_the_rich_features_never_change():
    """Checkpoints depend on these ids."""
    graph = one("F/C=C/[C@H]([NH3+])c1ccccc1").graph
    assert graph.nodes[3:6].tolist() == [
        [6, 133, 141, 146, 152, 159, 164, 166, 175, 179, 183],
        [7, 134, 139, 148, 153, 159, 164, 166, 175, 179, 181],
        [6, 133, 141, 145, 152, 158, 165, 172, 176, 179, 181],
    ]
    assert graph.edges[:4].tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert graph.edge_types[::2].tolist() == [0, 1, 0, 0, 0] + [3] * 6
    assert graph.edge_kinds[::2].tolist() == [0, 13, 0, 0, 0] + [45] * 6


@pytest.mark.parametrize("features", FEATURE_SETS)
def test_every_element_and_odd_atom_fits_the_tables(features):
    elements = [f"[#{number}]" for number in range(1, 119)]
    odd = [
        "*",
        "[Fe+9]",
        "[C-4]",
        "[CH]",
        "F[U](F)(F)(F)(F)(F)(F)F",
        "C1" + "C" * 20 + "1",
        "[Mo]$[Mo]",
        "C~C",
    ]
    for molecule in featurize(elements + odd, features=features):
        assert molecule.graph.nodes.max() < FEATURE_SETS[features].atom_ids
        assert molecule.graph.edge_kinds.max(initial=0) < max(FEATURE_SETS[features].bond_kinds, 1)


def test_a_mol_block_with_hydrogens_equals_its_smiles():
    smiles = "C/C=C\\[C@H](N)c1cc[nH]c1"
    block = one(Chem.MolToMolBlock(Chem.AddHs(Chem.MolFromSmiles(smiles))))
    assert summary(block.graph) == summary(one(smiles).graph)
    assert block.smiles == Chem.CanonSmiles(smiles)


def test_stereoisomers_differ():
    assert summary(one("C[C@H](N)O").graph) != summary(one("C[C@@H](N)O").graph)
    assert summary(one("F/C=C/F").graph) != summary(one("F/C=C\\F").graph)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no SMILES"),
        ("C(", "cannot parse"),
        ("CC O", "holds a space"),
        ("CC\nO", "holds the character"),
        ("CCО", "holds the character"),
        ("C(C)(C)(C)(C)C", "valence"),
        ("c1cccc1", "kekulize"),
        pytest.param("C" * 5001, "more than 5,000 atoms", id="atoms"),
        pytest.param("C1CC1" * 501, "more than 500 rings", id="rings"),
        pytest.param("C" * 50_001, "more than 50,000 characters", id="length"),
        ("title\n\n\nrubbish\nM  END", "invalid structure"),
    ],
)
def test_a_bad_molecule_has_a_reason_and_rdkit_stays_silent(text, reason, capfd):
    before, bad, after = featurize(["CO", text, "CCN"])
    assert bad.graph is None
    assert reason in bad.error
    assert (len(before.graph.nodes), len(after.graph.nodes)) == (2, 3)
    assert capfd.readouterr().err == ""


def test_is_smiles_looks_at_syntax():
    assert [is_smiles(text) for text in [" CCO ", "c1cccc1", "ethanol", "", "CC O"]] == [
        True,
        True,
        False,
        False,
        False,
    ]


def test_scaffolds_are_murcko_s_and_a_polymer_gets_one_too():
    smiles = "CCc1ccccc1C(=O)N[C@H]1CCOC1"
    expected = MurckoScaffold.MurckoScaffoldSmiles(smiles, includeChirality=True)
    assert one(smiles, scaffolds=True).scaffold == expected
    assert one("c1ccccc1CC1CC1" + "CCO" * 1000, scaffolds=True).scaffold == Chem.CanonSmiles(
        "c1ccccc1CC1CC1"
    )
    assert one("C" * 500, scaffolds=True).scaffold == ""


def test_workers_give_what_this_process_gives(sample_rows, monkeypatch):
    monkeypatch.setattr(module, "_CHUNK", 8)
    texts = [row["smiles"] if index % 9 else "?" for index, row in enumerate(sample_rows)]
    here, there = (list(featurize(texts, identify=True, threads=count)) for count in (1, 2))
    assert [molecule[1:] for molecule in here] == [molecule[1:] for molecule in there]
    for one_, other in zip(here, there, strict=True):
        np.testing.assert_equal(*(m.graph and astuple(m.graph) for m in (one_, other)))


def test_workers_read_only_a_little_ahead():
    items = iter(range(10**6))
    results = map_in_workers(abs, items, 2, on_crash=None)
    assert [next(results) for _ in range(20)] == list(range(20))
    results.close()
    assert next(items) < 40


def test_a_worker_s_error_is_raised_here():
    with pytest.raises(ValueError, match="invalid literal"):
        list(map_in_workers(int, ["1", "x"], 1, on_crash=None))


def test_a_molecule_that_kills_its_worker_costs_only_its_own_row(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text(
        "import os\nfrom zoo.datasets.featurize import _read_chunk, _Wanted\n"
        "def read(texts):\n"
        "    if 'CCC' in texts: os._exit(9)\n"
        "    return _read_chunk(_Wanted('rich', True, False, False, ()), texts)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from crashing import read

    results = map_in_workers(read, [["C", "CCC"], ["O"]], 1, module._find_the_crash)
    molecules = [molecule for packs in results for pack in packs for molecule in pack.molecules()]
    assert [m.smiles or m.error for m in molecules] == ["C", "RDKit crashed on it", "O"]


def test_an_unguarded_script_runs_once_and_workers_stay_light(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from zoo.datasets.workers import map_in_workers\nprint('started')\n"
        "modules = \"__import__('zoo.datasets.featurize').os.sys.modules\"\n"
        "heavy = \"{'chainer', 'numba'} & set(%s)\" % modules\n"
        "print(list(map_in_workers(eval, [heavy], 1, None)))\n"
    )
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=os.environ, check=True
    )
    assert done.stdout.split() == ["started", "[set()]"]

"""Made the chemistry-*.npz files and their predictions, with chainer-chemistry 0.7.1."""

import json
from pathlib import Path

import chainer
import numpy as np
from chainer_chemistry.dataset.converters import concat_mols
from chainer_chemistry.dataset.preprocessors import GGNNPreprocessor
from chainer_chemistry.links.scaler.standard_scaler import StandardScaler
from chainer_chemistry.models import GGNN, MLP, Regressor
from chainer_chemistry.models.prediction import GraphConvPredictor
from rdkit import Chem

SMILES = [
    "C",
    "C[C@H](N)C(=O)O",
    "c1ccccc1C#N",
    "[2H]OC",
    "[Na+].[Cl-]",
    "F/C=C/F",
    "CC(=O)Oc1ccccc1C(=O)O",
]
KINDS = {"tied": {}, "untied": {"weight_tying": False, "concat_hidden": True}}

preprocessor, expected = GGNNPreprocessor(), {"smiles": SMILES}
mols = (preprocessor.prepare_smiles_and_mol(Chem.MolFromSmiles(text))[1] for text in SMILES)
inputs = list(map(preprocessor.get_input_features, mols))
for name, options in KINDS.items():
    scaler = StandardScaler().fit(np.float32([[1, -3], [2, 0], [4, 1]]))
    model = Regressor(GraphConvPredictor(GGNN(4, 6, 3, **options), MLP(2, 5), scaler))
    alone = [model.predictor.predict(*concat_mols([own])).array[0].tolist() for own in inputs]
    expected[name] = {
        "alone": alone,
        "padded": model.predictor.predict(*concat_mols(inputs)).array.tolist(),
    }
    model.predictor.graph_conv.reset_state()
    chainer.serializers.save_npz(Path(__file__).with_name(f"chemistry-{name}.npz"), model)
Path(__file__).with_name("chemistry.json").write_text(json.dumps(expected))

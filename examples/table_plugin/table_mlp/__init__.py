"""Classes from a CSV file of numbers. This module stays light, as ``zoo list`` imports it."""

from dataclasses import dataclass

from zoo.catalog import Entry
from zoo.config import DATA, MODEL, TrainConfig
from zoo.settings import setting


@dataclass(frozen=True, kw_only=True)
class Config(TrainConfig):
    label_column: str = setting("label", "the column of classes", DATA)
    width: int = setting(32, "of the hidden layer", MODEL, least=1, role="structure")
    lr: float = 0.01


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    count: int = setting(5, "rows to make up", "samples", least=1)
    seed: int = setting(0, "the same seed gives the same rows", "samples", least=0)


ENTRY = Entry(
    summary="An example plug-in: classes from a table of numbers",
    config="table_mlp:Config",
    task="table_mlp.task:TableTask",
    predictor="table_mlp.predictor:TablePredictor",
    sample="Fisher's irises, from scikit-learn",
    usage="--data table.csv",
    sample_options="table_mlp:SampleOptions",
    explain_options="zoo.config:EvidenceOptions",
)

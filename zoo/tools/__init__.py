"""Methods that work on any model that suits them, and on your own links."""

from __future__ import annotations

from typing import TYPE_CHECKING

from zoo._lazy import lazy_exports

if TYPE_CHECKING:
    from zoo.tools.attribution import attribute
    from zoo.tools.examples import Example
    from zoo.tools.influence_functions import influence
    from zoo.tools.last_layer import LastLayer
    from zoo.tools.memory.compression import ActivationCompression
    from zoo.tools.memory.ledger import summary
    from zoo.tools.memory.recomputation import Recomputation
    from zoo.tools.pruning import prune
    from zoo.tools.quantization import Quantizer
    from zoo.tools.rows import LabelledRows, Rows
    from zoo.tools.sparsity import ScaleLasso

__all__ = [
    "ActivationCompression",
    "Example",
    "LabelledRows",
    "LastLayer",
    "Quantizer",
    "Recomputation",
    "Rows",
    "ScaleLasso",
    "attribute",
    "influence",
    "prune",
    "summary",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "zoo.tools.attribution": ["attribute"],
        "zoo.tools.examples": ["Example"],
        "zoo.tools.influence_functions": ["influence"],
        "zoo.tools.last_layer": ["LastLayer"],
        "zoo.tools.memory.compression": ["ActivationCompression"],
        "zoo.tools.memory.ledger": ["summary"],
        "zoo.tools.memory.recomputation": ["Recomputation"],
        "zoo.tools.pruning": ["prune"],
        "zoo.tools.quantization": ["Quantizer"],
        "zoo.tools.rows": ["LabelledRows", "Rows"],
        "zoo.tools.sparsity": ["ScaleLasso"],
    },
)

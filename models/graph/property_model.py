"""A graph network with a head, and an ensemble of those: what a molecule checkpoint holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import chainer
import chainer.functions as F

from zoo.graphs import GraphBatch
from zoo.links import MLP

# They bring the sum and the mean for a molecule of 20 atoms to the same moderate size.
_SUM_SCALE = 0.1
_MEAN_SCALE = 2.0


class PropertyModel(chainer.Chain):
    """``graph_conv`` gives each graph a vector, and ``mlp`` turns that into outputs.

    Of a sum over nodes the head sees both the sum and the mean, as some properties grow with a
    molecule and others do not.

    Args:
        descriptors: Numbers that come with each graph, and join its vector.
        extras: Numbers that come with each row.
        pairs: A row is two graphs in turn. A ``symmetric`` head gives the same for either order.
        hidden_sizes: The head's. By default one, as wide as a graph's vector.
        is_plain: The head sees the graph's vector just as it is.
    """

    def __init__(
        self, graph_conv: Any, outputs: int, dropout: float = 0.0, *,
        descriptors: int = 0, extras: int = 0, pairs: Literal["symmetric", "ordered"] | None = None,
        hidden_sizes: Sequence[int] | None = None, is_plain: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self.pairs, self._adds_mean = pairs, graph_conv.is_sum and not is_plain
        width = graph_conv.out_size * (1 + self._adds_mean)
        inputs = (width + descriptors) * {None: 1, "symmetric": 2, "ordered": 3}[pairs] + extras
        with self.init_scope():
            self.graph_conv = graph_conv
            sizes = [width] if hidden_sizes is None else hidden_sizes
            self.mlp = MLP(inputs, sizes, outputs, dropout=dropout)

    def forward(self, graphs: GraphBatch, descriptors: Any = None, extras: Any = None) -> Any:
        """Packed graphs -> (rows, outputs): standardised values, and logits."""
        return self.head(self.graph_conv(graphs), graphs, descriptors, extras)

    def features(self, graphs: GraphBatch, descriptors: Any = None, extras: Any = None) -> Any:
        """What the last layer sees."""
        return self.mlp.features(self._joined(self.graph_conv(graphs), graphs, descriptors, extras))

    def head(self, vectors: Any, graphs: GraphBatch, descriptors: Any, extras: Any) -> Any:
        return self.mlp(self._joined(vectors, graphs, descriptors, extras))

    def _joined(self, vectors: Any, graphs: GraphBatch, descriptors: Any, extras: Any) -> Any:
        if self._adds_mean:
            count, width = vectors.shape
            scales = self.xp.full((count, 2 * width), _SUM_SCALE, vectors.dtype)
            scales[:, width:] = _MEAN_SCALE / self.xp.diff(graphs.node_offsets).clip(1)[:, None]
            vectors = F.concat([vectors, vectors]) * scales
        if descriptors is not None:
            vectors = F.concat([vectors, descriptors])
        if self.pairs:
            a, b = F.separate(vectors.reshape(-1, 2, vectors.shape[1]), 1)
            vectors = F.concat([a + b, a * b] if self.pairs == "symmetric" else [a, b, a * b])
        return vectors if extras is None else F.concat([vectors, extras])


class Ensemble(chainer.ChainList):
    """The mean of its members' outputs."""

    def forward(self, *inputs: Any) -> chainer.Variable:
        return F.mean(F.stack([member(*inputs) for member in self]), axis=0)


def members_of(link: Any) -> list[PropertyModel]:
    return list(link) if isinstance(link, Ensemble) else [link]

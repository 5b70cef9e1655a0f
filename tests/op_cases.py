"""A call of every fused op: its name, then a function and the shapes of that function's inputs."""

from functools import partial

import chainer
import numpy as np
from support import random_graphs

from zoo import device, ops
from zoo.converters import Graph, pack_graphs
from zoo.ops import dense, neighbours
from zoo.ops.bond_steps import bond_steps
from zoo.ops.convolution import CorrelatePictures
from zoo.ops.dropout import drop_tokens, dropout
from zoo.ops.embedding import embed, embed_sum
from zoo.ops.gated_steps import gated_graph_steps
from zoo.ops.lstm import lstm_layer
from zoo.ops.masks import masked, power_shares
from zoo.ops.nonlinearity import Gate, Nonlinearity
from zoo.ops.readout import gated_sum
from zoo.ops.sampling import band_grid
from zoo.ops.softmax import linear_cross_entropy
from zoo.ops.spectral_norm import spectrally_normalized
from zoo.ops.text_convolution import convolve_and_pool
from zoo.ops.tree_lstm import tree_lstm
from zoo.ops.windows import Window
from zoo.trees import Tree, pack_trees

WIDTH = 19  # Not a multiple of any vector length.
GRU_SHAPES = [(WIDTH, 2 * WIDTH)] * 3 + [(WIDTH, WIDTH)] * 3 + [(WIDTH,)] * 6
BATCHES = {
    "one piece": pack_graphs(random_graphs(np.random.default_rng(0), 6)),
    "many pieces": pack_graphs(random_graphs(np.random.default_rng(1), 250)),
    "no edges": pack_graphs([Graph(np.array([[1]]), []), Graph(np.array([[2], [3]]), [])]),
    "an empty graph": pack_graphs(
        [Graph(np.zeros((0, 1), int), []), Graph(np.array([[2], [3]]), [[0, 1]] * 2)]
    ),
}


def beside(x, batch):
    """The batch on x's device, as the cases also run on the GPU."""
    return device.to_device(batch, x.device)


def steps_case(batch, **options):
    def function(h, *p):
        return gated_graph_steps(h, beside(h, batch), p[:3], p[3:], **options)

    return function, [
        (len(batch.nodes), WIDTH),
        (4 * WIDTH, WIDTH),
        (4 * WIDTH,),
        (5, WIDTH),
        *GRU_SHAPES,
    ]


def readout_case(batch):
    shapes = [(len(batch.nodes), WIDTH)] * 2 + [(11, 2 * WIDTH), (11,)] * 2
    return (lambda h, h0, *p: gated_sum(h, h0, beside(h, batch), p)), shapes


def bond_case(batch, steps):
    def function(h, kinds, W, W_out, b):
        return bond_steps(h, beside(h, batch), kinds, W / 2, W_out, b, steps)

    return function, [(len(batch.nodes), WIDTH), (5, WIDTH), *[(WIDTH, WIDTH)] * 2, (WIDTH,)]


def node_cases(name, batch):
    nodes = len(batch.nodes), WIDTH
    return {
        f"BondSteps, {name}": bond_case(batch, 3),
        f"AddNeighbours, {name}": (
            lambda h, gates: neighbours.add_neighbours(h, beside(h, batch), gates),
            [nodes, (5, WIDTH)],
        ),
        f"SumNodes, {name}": (lambda h: neighbours.sum_nodes(h, beside(h, batch)), [nodes]),
        f"AttendToNodes, {name}": (
            lambda h, queries: neighbours.attend_to_nodes(h, queries, beside(h, batch)),
            [nodes, (len(batch), WIDTH)],
        ),
    }


def squared_error(y):
    truth = beside(y, np.linspace(-1, 1, 12).reshape(4, 3))
    return dense.masked_squared_error(y, truth, truth < 0.5)


def lstm_case(count, steps, directions, lengths=None, size=WIDTH, outputs=slice(None)):
    def function(x, h, c, *p):
        given = None if lengths is None else x.xp.asarray(lengths)
        y, state = lstm_layer(x, [p[:3], p[3:]][:directions], (h, c), given)
        return (y, *state)[outputs]

    weights = [(4 * size, 7), (4 * size, size), (4 * size,)] * directions
    return function, [(count, steps, 7), *[(directions, count, size)] * 2, *weights]


def cross_entropy_case(rows, classes):
    targets = np.random.default_rng(3).integers(0, classes, rows)
    shapes = [(*targets.shape, WIDTH), (classes, WIDTH), (classes,)]
    return (lambda x, W, b: linear_cross_entropy(x, W, b, x.xp.asarray(targets))), shapes


def pooling_case(places, widths):
    def function(x, *p):
        filters = list(zip(p[::2], p[1::2], strict=True))
        return convolve_and_pool(x, beside(x, np.int32(places)), filters)

    return function, [(6, 7), *(s for w in widths for s in [(w, WIDTH + w, 7), (WIDTH + w,)])]


def random_tree(rng, size, widest):
    """Each node's parent is one of the next few. Leaves have words, and so do some others."""
    parents = [int(rng.integers(n + 1, min(n + widest + 1, size))) for n in range(size - 1)]
    return Tree([*parents, -1], [-1 if n in parents and n % 3 else n for n in range(size)])


def tree_case(sizes, arity=None, size=WIDTH):
    rng = np.random.default_rng(5)
    batch = pack_trees([random_tree(rng, nodes, arity or 5) for nodes in sizes])

    def function(x, W_x, b, *lateral):
        # Weights this large would make the recurrence chaotic, and rounding errors grow.
        return tree_lstm(x, beside(x, batch), W_x, b, *(W / 3 for W in lateral))

    lateral = [((3 + arity) * size, arity * size)] if arity else [(3 * size, size), (size, size)]
    return function, [(len(batch.tokens), 7), (4 * size, 7), (4 * size,), *lateral]


def with_fixed_noise(function):
    def seeded(x):
        device.seed_noise(x.device, 4)
        return function(x)

    return seeded, [(3, 5, WIDTH)]


def with_residual(function, **options):
    return lambda *inputs: function(*inputs[:-1], residual=inputs[-1], **options)


def fixed_normalization(x, gamma, beta):
    mean, var = beside(x, np.float32([[0.1, -0.2, 0.3], [0.5, 1, 2]]))
    return ops.fixed_batch_normalization(x, gamma, beta, mean, var, activation="relu")


def gate(grad):
    y = beside(grad, np.float32(np.arange(grad.size) % 3 - 1).reshape(grad.shape))
    return Gate(Nonlinearity(0.2), y)(grad)


def correlation(x, y):
    return CorrelatePictures(Window.of(3, 2, 1))(x, y)


def mask_spectrum(masks):
    return masked(masks, beside(masks, np.sin(np.arange(84, dtype="f")).reshape(2, 3, 7, 2)))


def spectral_case(axis):
    u = np.float32([2, -1, 2]) / 3
    return (lambda W: spectrally_normalized(W, beside(W, u), axis)), [(3, 3, 2, 5)]


def ctc_case(frames, labels):
    shapes = [(len(labels), frames, 5)]
    return (lambda logits: ops.ctc_loss(4 * logits, beside(logits, np.int32(labels)))), shapes


PICTURES = 2, 3, 7, 6
TOKENS = np.arange(15).reshape(3, 5) % 6

CASES = {
    "Convolve": (partial(ops.convolution_2d, stride=(2, 1), pad=1), [PICTURES, (WIDTH, 3, 3, 2)]),
    "Convolve, 1 x 1": (partial(ops.convolution_2d, activation="tanh"), [PICTURES, (5, 3, 1, 1)]),
    "Convolve, dilated, with a bias and a residual": (
        with_residual(ops.convolution_2d, dilate=2, activation="leaky_relu"),
        [PICTURES, (4, 3, 3, 3), (4,), (2, 4, 3, 2)],
    ),
    "Convolve, by Winograd": (
        partial(ops.convolution_2d, pad=1, activation="relu"),
        [(2, 16, 8, 7), (WIDTH, 16, 3, 3), (WIDTH,)],
    ),
    "Convolve, transposed": (
        partial(ops.deconvolution_2d, stride=2, pad=1, outsize=(15, 12)),
        [PICTURES, (3, 5, 4, 4), (5,)],
    ),
    "CorrelatePictures": (
        correlation,
        [PICTURES, (2, 5, 4, 3)],
    ),
    "Normalize": (partial(ops.batch_normalization, activation="relu"), [PICTURES, (3,), (3,)]),
    "Normalize, rows": (ops.batch_normalization, [(67, WIDTH), (WIDTH,), (WIDTH,)]),
    "Normalize, conditional, with a residual": (
        with_residual(ops.batch_normalization, activation="tanh"),
        [PICTURES, (2, 3), (3,), PICTURES],
    ),
    "Normalize, fixed": (fixed_normalization, [PICTURES, (3,), (2, 3)]),
    "Activate": (with_residual(ops.activate, activation="leaky_relu"), [PICTURES] * 2),
    "Analyse": (partial(ops.stft, size=16, hop=4), [(2, 3, 41)]),
    "Analyse, a short signal and an odd hop": (partial(ops.stft, size=20, hop=7), [(11,)]),
    "Synthesise": (partial(ops.istft, hop=4, length=41), [(2, 3, 11, 9, 2)]),
    "Synthesise, an odd hop": (partial(ops.istft, hop=7, length=27), [(4, 11, 2)]),
    "PowerShares": (power_shares, [(2, 3, 2, WIDTH)]),
    "MaskSpectrum": (mask_spectrum, [(2, 4, 3, 7)]),
    "SampleGrid": (lambda x, grid: ops.grid_sample(x, 3 * grid), [PICTURES, (2, 2, 4, 5)]),
    "BandGrid": (partial(band_grid, height=3, spacing=4), [(2, 3, 4)]),
    "CTC": ctc_case(7, [[1, 1, 2, 1], [3, 0, 0, 0], [0, 0, 0, 0], [4, 2, 3, 0]]),
    "CTC, with no frame to spare": ctc_case(3, [[2, 2, 0], [1, 2, 1]]),
    "NormalizeSpectrum": spectral_case(0),
    "NormalizeSpectrum, of a deconvolution": spectral_case(1),
    "Gate": (gate, [PICTURES]),
    "MaxPooling": (partial(ops.max_pooling_2d, ksize=3, stride=2, pad=1), [PICTURES]),
    "SumWindows": (partial(ops.average_pooling_2d, ksize=(3, 2), stride=2, pad=1), [PICTURES]),
    "FillWindows": (partial(ops.upsample_2d, factor=(2, 3)), [PICTURES]),
    "EmbedSum, tokens": (lambda table: embed(table.xp.asarray(TOKENS), table), [(7, WIDTH)]),
    "Dropout": with_fixed_noise(lambda x: dropout(x, 0.3)),
    "Dropout, variational": with_fixed_noise(lambda x: dropout(x, 0.3, variational=True)),
    "Dropout, tokens": with_fixed_noise(lambda x: drop_tokens(x, x.xp.asarray(TOKENS), 0.5)),
    "LSTMLayer": lstm_case(3, 4, 1),
    "LSTMLayer, only y is used": lstm_case(1, 4, 1, outputs=0),
    "LSTMLayer, only c is used": lstm_case(2, 1, 2, outputs=2),
    "LSTMLayer, ragged": lstm_case(5, 4, 2, [2, 0, 4, 1, 4]),
    "LSTMLayer, many pieces": lstm_case(70, 12, 1, np.arange(70) * 5 % 13, size=67),
    "LinearCrossEntropy": cross_entropy_case((3, 5), 11),
    "LinearCrossEntropy, many classes": cross_entropy_case(37, 2101),
    "LinearCrossEntropy, many rows": cross_entropy_case(4100, 5),
    "ConvolveAndPool": pooling_case(TOKENS, [1, 3, 2]),
    "ConvolveAndPool, short, empty and repeating texts": pooling_case(
        [[4, -1, -1, -1, -1, -1], [-1] * 6, [1, 2, 1, 2, 1, 2], [-1, -1, 0, 5, -1, 3]], [2, 7]
    ),
    "TreeLSTMCells, child-sum": tree_case([9, 1, 14]),
    "TreeLSTMCells, binary": tree_case([1, 8, 5], arity=2),
    "TreeLSTMCells, ternary, many pieces": tree_case([9, 20, 1] * 8, arity=3, size=67),
    "TreeLSTMCells, leaves alone": tree_case([1, 1]),
    "EmbedSum": (
        lambda table: embed_sum(beside(table, BATCHES["one piece"].nodes), table),
        [(20, WIDTH)],
    ),
    "Affine": (dense.affine, [(5, 7), (3, 7), (3,)]),
    "Affine, relu": (lambda *inputs: dense.affine(*inputs, relu=True), [(5, 7), (3, 7), (3,)]),
    "MaskedSquaredError": (squared_error, [(4, 3)]),
    "BondSteps, one step": bond_case(BATCHES["one piece"], 1),
    **{key: case for each in BATCHES.items() for key, case in node_cases(*each).items()},
    "GatedGraphSteps, first": steps_case(BATCHES["one piece"]),
    "GatedGraphSteps, later": steps_case(BATCHES["one piece"], first=False),
    **{f"GatedGraphSteps, {name}": steps_case(batch, steps=3) for name, batch in BATCHES.items()},
    **{f"GatedSum, {name}": readout_case(batch) for name, batch in BATCHES.items()},
}


def inputs_of(case, dtype=np.float32):
    rng = np.random.default_rng(2)
    return [
        chainer.Variable(rng.normal(0, 0.3, shape).astype(np.float32).astype(dtype))
        for shape in CASES[case][1]
    ]


def outputs_of(case, inputs):
    result = CASES[case][0](*inputs)
    return result if isinstance(result, tuple) else (result,)


def values_and_gradients(case, inputs):
    outputs = outputs_of(case, inputs)
    for y in outputs:
        y.grad = y.xp.asarray(np.cos(1 + np.arange(y.size)).astype(y.dtype).reshape(y.shape))
    chainer.backward(outputs)
    grads = [x.xp.zeros_like(x.array) if x.grad is None else x.grad for x in inputs]
    return [*(y.array for y in outputs), *grads]

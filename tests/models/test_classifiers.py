"""The two networks, against their papers' equations written out a node and a window at a time."""

import chainer
import chainer.functions as F
import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from zoo import classification, converters
from zoo.datasets.brackets import parse_tree
from zoo.models import TextCNN, TreeLSTM, text_batch, tree_batch

IDS = {word: number for number, word in enumerate("abcdef", 1)}
TREES = ["(1 (2 (1 a) (1 b)) (1 (3 c)))", "(2 d)", "(0 e (1 a) (2 (1 unseen) (1 f)))"]


@pytest.fixture(autouse=True)
def _inference():
    with chainer.using_config("train", False):
        yield


def randomised(link):
    rng = np.random.default_rng(0)
    for param in link.params():
        param.array[...] = rng.normal(0, 0.5, param.shape)
    return link


def test_the_cnn_is_a_wide_convolution_whatever_the_batch_and_padding():
    link = randomised(TextCNN(9, 3, embedding_size=4, spans=(1, 5), filters=6))
    texts = [[3], [1, 2, 8, 2, 0, 4, 5], [7, 7]]
    expected = []
    for text in texts:
        features = []
        for own in link.filters:
            width = len(own.W)
            x = np.pad(link.embed.W.array[text], [(width - 1, width - 1), (0, 0)])
            windows = [x[at : at + width] for at in range(len(x) - width + 1)]
            responses = np.einsum("pwe,wfe->pf", windows, own.W.array) + own.b.array
            features += np.maximum(responses, 0).max(axis=0).tolist()
        expected.append(link.l_out.W.array @ features + link.l_out.b.array)
    padded = converters.pad(texts, value=-1, shape=[20]).values
    alone = F.concat([link(text_batch([text])) for text in texts], axis=0)
    for logits in link(text_batch(texts)), link(padded), alone:
        np.testing.assert_allclose(logits.array, expected, atol=1e-5)


def test_a_nan_is_not_pooled_away():
    link = TextCNN(9, embedding_size=4, filters=6)
    link.embed.W.array[2] = np.nan
    finite = np.isfinite(link(text_batch([[2, 1, 1, 1, 1, 1, 1], [1, 3]])).array)
    assert finite.all(axis=1).tolist() == [False, True]


def node_states(link, text, arity):
    tree, cell, states = parse_tree(text), link.cell, []
    size = len(cell.b) // 4
    for node, word in enumerate(tree.words):
        x = link.embed.W.array[IDS.get(tree.tokens[word], 0)] * (word >= 0)
        a, i, o, f = np.split(cell.W_x.array @ x + cell.b.array, 4)
        children = [states[k] for k, parent in enumerate(tree.parents) if parent == node]
        hs = [h for h, _ in children]
        if arity:
            side_by_side = np.concatenate(hs + [np.zeros(size)] * (arity - len(hs)))
            lateral = np.split(cell.W_h.array @ side_by_side, 3 + arity)
        else:
            lateral = np.split(cell.W_h.array @ sum(hs, np.zeros(size)), 3)
            lateral += [cell.W_f.array @ h for h in hs]
        c = expit(i + lateral[1]) * np.tanh(a + lateral[0])
        c += sum(expit(f + lateral[3 + k]) * old for k, (_, old) in enumerate(children))
        states.append((expit(o + lateral[2]) * np.tanh(c), c))
    return [h for h, _ in states]


@pytest.mark.parametrize("arity", [None, 2, 3])
def test_the_tree_lstm_is_the_paper_s_at_every_node(arity):
    link = randomised(TreeLSTM(7, 3, embedding_size=4, hidden_size=5, arity=arity))
    expected = [node_states(link, text, arity) for text in TREES]
    batch = tree_batch(TREES, IDS)
    assert len(batch.levels) - 1 == 3
    np.testing.assert_allclose(link.features(batch).array, np.concatenate(expected), atol=1e-5)
    roots = np.float32([states[-1] for states in expected])
    np.testing.assert_allclose(link(batch).array, link.l_out(roots).array, atol=1e-5)


def test_an_n_ary_cell_refuses_a_wider_node():
    with pytest.raises(ValueError, match="3 children, but this cell takes 2"):
        TreeLSTM(arity=2)(tree_batch("(1 a b c)", IDS))


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(50, 4)) - [0, 0, 9, 9], rng.integers(0, 3, 50)
    scores = classification.score_classes(logits, labels, "abcd")
    predicted, shares = logits.argmax(axis=1), classification.probabilities(logits)
    assert scores["accuracy"] == metrics.accuracy_score(labels, predicted)
    assert scores["f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert scores["loss"] == pytest.approx(metrics.log_loss(labels, shares, labels=range(4)))
    assert (scores["precision/c"], scores["recall/c"], "f1/d" in scores) == (None, 0, False)
    (worst,) = classification.worst_mistakes(logits, labels, 1)
    assert worst == shares[np.arange(50), labels].argmin()

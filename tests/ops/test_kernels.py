"""The kernels one by one, how they are cached, and the thread pool."""

import functools
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chainer
import numba
import numpy as np
import pytest
import threadpoolctl
from support import random_graphs

import zoo
from zoo.converters import pack_graphs
from zoo.ops import activations, blas, graph_pieces, gru, messages, rows, use_threads
from zoo.ops.threads import run_pieces


@functools.cache
def as_kernel(part):
    return numba.njit(part.py_func)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(0, 0.5, shape).astype(np.float32)


def test_gather_and_scatter_match_numpy():
    table, indices = normal(9, 21), np.random.default_rng(0).integers(0, 9, (30, 2), np.int32)
    gathered, scattered, expected = normal(30, 21), table.copy(), table.copy()
    rows.gather(table, indices, gathered)
    np.testing.assert_array_equal(gathered, table[indices].sum(axis=1))
    rows.scatter_add(gathered, indices, scattered)
    np.add.at(expected, indices, gathered[:, None])
    np.testing.assert_array_equal(scattered, expected)


@pytest.mark.parametrize("count", [0, 1, 9])
def test_products_take_strided_rows(count):
    x, W, out = normal(count, 3, 5)[:, 1], normal(4, 5), normal(count, 4)
    as_kernel(blas.linear)(x, W, out)
    np.testing.assert_allclose(out, x @ W.T, atol=1e-6)
    W_grad = W.copy()
    as_kernel(blas.add_weight_grad)(out, x, W_grad)
    np.testing.assert_allclose(W_grad, W + out.T @ x, atol=1e-5)


def test_messages_match_their_reference():
    batch = pack_graphs(random_graphs(np.random.default_rng(3), 8))
    (piece,) = graph_pieces.cut(batch)
    h, parameters = normal(len(batch.nodes), 10), (normal(40, 10), normal(40), normal(5, 10))
    routes, x = messages.route(batch, piece, 4), normal(len(h), 2, 10)
    slots = normal(2, len(routes.sources), 10)
    as_kernel(messages.forward)(h, routes, messages.arrange(*parameters), *slots, x)
    expected = messages.reference(chainer.Variable(h), batch, *parameters).array
    np.testing.assert_array_equal(x[:, 0], h)
    np.testing.assert_allclose(x[:, 1], expected, atol=1e-5)


@pytest.mark.parametrize("first", [True, False])
def test_the_gates_match_chainer_s_gru(first):
    cell, x = chainer.links.GRU(20, 10), normal(7, 2, 10)
    for index, param in enumerate(cell.params()):
        param.array[...] = np.roll(normal(*param.shape), index)
    if not first:
        cell.set_state(chainer.Variable(x[:, 0]))
    maps = cell.W_z, cell.W, cell.W_r, cell.U_z, cell.U, cell.U_r
    parameters = gru.Parameters(*(m.W.array for m in maps), *(m.b.array for m in maps))
    out = normal(7, 10)
    as_kernel(gru.forward)(x, gru.arrange(parameters), first, normal(7, 3, 10), normal(7, 10), out)
    np.testing.assert_allclose(out, cell(x.reshape(7, 20)).array, atol=2e-6)


def test_tanh_and_sigmoid_keep_their_error_bound_and_pass_nan():
    x = np.r_[np.linspace(-25, 25, 100_001), 1e-30, 1e38, -np.inf, np.inf, np.nan].astype(
        np.float32
    )
    exact = np.tanh(x.astype(float)), (np.tanh(x.astype(float) / 2) + 1) / 2
    for function, expected in zip([activations.tanh, activations.sigmoid], exact, strict=True):
        values = [function(number) for number in x]
        np.testing.assert_allclose(values, expected, rtol=0, atol=activations.MAX_ERROR)
        assert str(function.nopython_signatures[0].return_type) == "float32"


@pytest.mark.full
def test_kernels_are_compiled_once_outside_the_install_and_again_after_any_change(tmp_path):
    copy = shutil.copytree(
        Path(zoo.__file__).parent,
        tmp_path / "site" / "zoo",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    program = (
        "import numpy as np; from zoo.ops.rows import gather; x = np.ones((1, 1), 'f');"
        "gather(x + 1, np.zeros((1, 1), 'i'), x); assert x == 2"
    )

    def run(cache=tmp_path / "cache"):
        environment = os.environ | {"ZOO_CACHE_DIR": str(cache)}
        command = [sys.executable, "-B", "-c", program]
        done = subprocess.run(
            command, cwd=copy.parent, env=environment, capture_output=True, text=True, check=True
        )
        return done.stderr

    assert "Compiling kernels for this CPU, once" in run()
    assert run() == ""
    for index in (tmp_path / "cache").rglob("*.nbi"):
        index.write_bytes(b"damaged")
    assert "Compiling" in run()
    assert run() == ""
    for changed, is_imported in ("lstm.py", False), ("jit.py", True):
        with open(copy / "ops" / changed, "a") as source:
            source.write("# changed\n")
        assert ("Compiling" in run()) == is_imported
    assert "set ZOO_CACHE_DIR to a writable folder" in run(cache=copy / "py.typed")
    assert not list(copy.rglob("*.nb?"))


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    return [pool["num_threads"] for pool in pools if pool["user_api"] == "blas"]


def test_pieces_run_side_by_side_with_blas_held_to_one_thread():
    before, meeting = blas_threads(), threading.Barrier(3, timeout=30)

    def work(piece):
        meeting.wait()
        return piece, set(blas_threads()) <= {1}

    with use_threads(3, blas=True):
        assert run_pieces(work, "abcdef") == [(piece, True) for piece in "abcdef"]
    assert blas_threads() == before


def test_one_thread_means_this_one():
    with use_threads(1):
        assert set(run_pieces(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_a_worker_s_error_reaches_the_caller():
    caller, meeting = threading.get_ident(), threading.Barrier(2, timeout=30)

    def work(piece):
        meeting.wait()
        return 1 / (threading.get_ident() == caller)

    with use_threads(2), pytest.raises(ZeroDivisionError):
        run_pieces(work, "ab")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_has_workers_of_its_own_and_both_exit():
    code = """
import os, threading
from zoo.ops.threads import run_pieces, use_threads
def meet():
    meeting = threading.Barrier(2, timeout=20)
    with use_threads(2):
        run_pieces(lambda _: meeting.wait(), "ab")
meet()
child = os.fork()
meet()
assert not child or os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


def test_callers_at_once_and_within_pieces_each_get_their_own_results():
    def nested(base):
        with use_threads(3):
            return [
                run_pieces(lambda n: sum(run_pieces(abs, range(base + n))), range(4))
                for _ in range(200)
            ]

    with ThreadPoolExecutor(3) as callers:
        for base, results in enumerate(callers.map(nested, range(3))):
            assert results == [[sum(range(base + n)) for n in range(4)]] * 200


@pytest.mark.skipif(sys.platform != "linux", reason="reads the clock of each thread")
def test_idle_workers_go_to_sleep():
    with use_threads(4):
        run_pieces(time.sleep, [0.01] * 4)
    time.sleep(0.1)
    clocks = [
        time.pthread_getcpuclockid(thread.ident)
        for thread in threading.enumerate()
        if thread.name == "zoo-worker"
    ]
    before = sum(map(time.clock_gettime, clocks))
    time.sleep(0.2)
    assert clocks
    assert sum(map(time.clock_gettime, clocks)) - before < 0.05

"""The programs under examples/."""

import json
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from support import read_csv, write_csv

import zoo

EXAMPLES = Path(__file__).parents[1] / "examples"
PLUG_IN = EXAMPLES / "table_plugin"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """As pip would leave it, with the entry point of its own pyproject.toml."""
    points = tomllib.loads((PLUG_IN / "pyproject.toml").read_text())["project"]["entry-points"]
    [(group, entries)] = points.items()
    (info := tmp_path / "site" / "table_mlp-0.1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: table-mlp\nVersion: 0.1.0\n")
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    for folder in info.parent, PLUG_IN:
        monkeypatch.syspath_prepend(folder)


def test_the_plug_in_gets_every_command(installed, cli):
    x = np.random.default_rng(0).normal(50, 10, (200, 2))
    write_csv("t.csv", ["a", "b", "label"], [[a, b, "up" if a > b else "down"] for a, b in x])
    assert "table-mlp" in cli("list").out
    assert "--width" in cli("train", "table-mlp", "--help").out
    cli("train", "table-mlp", "--steps", 2, "--out", "irises")
    cli("train", "table-mlp", "--data", "t.csv", "--sparsity", 0.01, "--out", "run")
    assert json.loads(cli("evaluate", "run", "--json").out)["accuracy"] >= 0.9
    assert zoo.load("run").predict([[60, 40], [40, 60]]) == ["up", "down"]
    assert len(cli("predict", "run", "t.csv").out.splitlines()) == 201
    assert len(cli("sample", "run", "--count", 3).out.splitlines()) == 4
    cli("explain", "run", "t.csv", "--top", 1)
    assert read_csv("explained/rows.csv")[0]["effect"] == "supports"
    cli("audit", "run")
    assert len(read_csv("audit/audit.csv")) == 200
    assert "32 x 2" in cli("summary", "run").out
    assert "32 ->   16" in cli("prune", "run").out
    cli("train", "table-mlp", "--data", "t.csv", "--init", "run-pruned.safetensors", "-o", "slim")
    assert "accuracy" in cli("quantize", "slim").out
    assert "is within" in cli("export", "slim").err
    assert "sparsity" in cli("compare", "run", "slim").out


def test_our_links_learn_under_the_stock_trainer(tmp_path):
    assert runpy.run_path(str(EXAMPLES / "stock_trainer.py"))["main"](str(tmp_path)) > 0.9


def test_onnx_runtime_alone_reads_a_word(cli):
    picture = Image.new("RGB", (190, 50), "ivory")
    ImageDraw.Draw(picture).text((8, 4), "Harbour 72", "navy", ImageFont.load_default(34))
    picture.save("sign.png")
    cli("export", "words")
    program = "import runpy, sys; sys.modules['chainer'] = None; runpy.run_path(sys.argv.pop(1))"
    command = [sys.executable, "-c", program, EXAMPLES / "read_word.py", "words.onnx", "sign.png"]
    text = subprocess.check_output(command, text=True).strip()
    assert text == zoo.load("words").predict("sign.png")[0] == "Harbour 72"

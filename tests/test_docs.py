"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

import zoo
from zoo import catalog

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("models/*/README.md")]


def examples(page):
    return "\n".join(
        re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    )


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/tools.md",
        *(
            f"models/{f}/README.md"
            for f in ("gan", "graph", "language", "ocr", "separation", "vision")
        ),
    ],
)
def test_the_python_examples_run(page, molecules, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "my.csv", "new.csv":
        shutil.copy(molecules, name)
    Path("library.smi").write_text("CCO ethanol\n")
    assert examples(ROOT / page)
    exec(examples(ROOT / page), {})  # noqa: S102


def test_the_example_model_learns_its_line(cli, tmp_path, monkeypatch):
    (tmp_path / "line_model.py").write_text(examples(ROOT / "docs" / "tasks.md"))
    monkeypatch.syspath_prepend(tmp_path)
    from line_model import ENTRY

    monkeypatch.setitem(catalog._BUILT_IN, "line", ENTRY)
    cli("train", "line", "--slope", 2, "--out", "run")
    assert zoo.load("run").predict(1.5) == pytest.approx(3, abs=0.05)
    assert "has no evaluation" in cli("evaluate", "run", status=2).err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []

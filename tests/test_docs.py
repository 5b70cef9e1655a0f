"""The manual's examples run, its commands have real flags, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest
from manual import PAGES, ROOT, commands

import zoo
from zoo import catalog, checkpoint, settings
from zoo.cli import flags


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
        "docs/molecules.md",
        "docs/language-model.md",
        "docs/reading-text.md",
        "docs/generating-pictures.md",
        "docs/classifying-pictures.md",
        "docs/separation.md",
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
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


class Parsed(BaseException):
    pass


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_each_command_is_understood(page, cli, monkeypatch):
    """Most name the reader's own files, so they stop once their flags have been checked."""
    trained, read, given = {}, checkpoint.read, flags.Parser.given

    def stand_in(name):
        if name in MADE_WITH:
            return read(name)
        usual = (
            "umx" if name.startswith("umx") else "ggnn" if page.stem == "molecules" else "resnet"
        )
        return checkpoint.Checkpoint(trained.get(name, usual), {}, {})

    def stop(parser, arguments):
        values = given(parser, arguments)
        if parser.prog.startswith("zoo train "):
            trained[values.get("out")] = model = parser.prog.split()[2]
            values.pop("config", None)
            settings.build(catalog.resolve(catalog.find(model).config), values)
        raise Parsed

    monkeypatch.setattr(checkpoint, "read", stand_in)
    monkeypatch.setattr(flags.Parser, "given", stop)
    for words in commands(page):
        with pytest.raises(Parsed):
            cli(*words)


# What each model card's command sets, beside the data and the length.
MADE_WITH = {
    "solubility": {"ensemble"},
    "shakespeare": {"split_sizes"},
    "speech": set(),
    "words": {"seed", "lr", "warmup", "fonts"},
    "fashion": set(),
}


@pytest.mark.parametrize("name", MADE_WITH)
def test_shipped_weights_differ_from_today_s_defaults_only_as_their_card_says(name):
    """If a default has changed, the published figures must be measured again."""
    saved = checkpoint.read(name)
    usual = settings.to_plain(catalog.resolve(catalog.find(saved.model).config)())
    changed = {key for key, own in usual.items() if own not in (None, saved.config.get(key, own))}
    assert changed - {"device"} == MADE_WITH[name]

"""The Makefile's set-up, with a stand-in for pip that only records how it was called."""

import os
import shutil
import sys

import pytest

from install.harness import ROOT, run, write_files

pytestmark = pytest.mark.skipif(
    os.name == "nt" or shutil.which("make") is None, reason="needs make and a POSIX shell"
)

# `python -m pip` finds pip.py in the working folder first, and `python -m venv` finds venv.py.
STAND_INS = {
    "pip.py": """
import os, sys
if __name__ == "__main__":
    print(*sys.argv[1:], file=open("pip.log", "a"))
    sys.exit(os.path.exists("interrupt"))
""",
    "venv.py": """
import runpy, sys
del sys.path[0]
sys.argv.append("--without-pip")
runpy.run_module("venv", run_name="__main__")
""",
    "pytest.py": "print('tested')",
    "train.py": "print('trained')",
    "examples/tour.py": "",
    **dict.fromkeys(["pyproject.toml", "requirements.txt", "constraints.txt"], ""),
    **dict.fromkeys(["upstream/fixes.py", "zoo/a.py", "models/b.py", "datasets/c.py"], ""),
}


@pytest.fixture
def project(tmp_path):
    write_files(tmp_path, STAND_INS)
    shutil.copy(ROOT / "Makefile", tmp_path)
    return tmp_path


def make(project, target, python=sys.executable, **options):
    return run("make", target, f"PYTHON={python}", cwd=project, **options)


def installs(project):
    return (project / "pip.log").read_text().splitlines()


def test_each_target_installs_once(project):
    for target, output in [("demo", "trained"), ("test", "tested")] * 2:
        assert output in make(project, target).stdout
    plain, with_tools = installs(project)
    assert plain.endswith("-r requirements.txt")
    assert with_tools.endswith("-e .[dev]")
    assert list((project / "models" / "__pycache__").glob("b.*.pyc"))


def test_a_comma_between_extras_reaches_pip(project):
    make(project, "install-mock")
    assert "-e .[cuda13,mpi] pytest" in installs(project)[0]


def test_a_changed_fix_reinstalls(project):
    make(project, "demo")
    later = (project / ".venv" / ".installed").stat().st_mtime + 2
    os.utime(project / "upstream" / "fixes.py", (later, later))
    make(project, "demo")
    assert len(installs(project)) == 2


def test_an_interrupted_install_is_overwritten_and_the_environment_kept(project):
    (project / "interrupt").touch()
    assert "trained" not in make(project, "demo", status=2).stdout
    (project / "interrupt").unlink()
    (project / ".venv" / "mine").touch()
    assert "trained" in make(project, "demo").stdout
    assert ["--ignore-installed" in line for line in installs(project)] == [False, True]
    assert (project / ".venv" / "mine").exists()


def test_an_environment_whose_python_is_gone_is_made_again(project):
    make(project, "demo")
    (project / ".venv" / "bin" / "python").unlink()
    assert "trained" in make(project, "demo").stdout
    assert len(installs(project)) == 2


def test_without_a_python_it_says_what_to_install(project):
    assert "Python 3.11 or newer" in make(project, "demo", "no-such-python", status=2).stderr
    assert not (project / ".venv").exists()

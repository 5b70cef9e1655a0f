"""The manual's pages, and the commands in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*/*.md"))]


def commands(page):
    """Each one's words, after `zoo`."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    text = re.sub(r"python (train|evaluate)\.py", r"zoo \1", "".join(blocks))
    found = re.findall(r"(?:^|&& |-n \d+ )zoo ([^&\n]+)", text, re.MULTILINE)
    return [shlex.split(command, comments=True) for command in found]

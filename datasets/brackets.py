"""Trees in brackets, as the Penn and the Sentiment Treebank write them: ``(3 (2 a) (4 gem))``.

A bracket opens with its label. ``_``, or another bracket, means that it has none. A single bare
word in it is the node's own, as in ``(4 gem)`` and in ``(3 likes (2 she) (2 it))``; several become
leaves, after its other children. Nothing here recurses, so a tree may be of any depth.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zoo.datasets.text import MAX_LINE_LENGTH

MAX_NODES = 100_000

_WORD = r"[^()\s]++"
# A whole leaf, an opening bracket with its label, a closing one, or a bare word. Only ASCII white
# space parts words: the Sentiment Treebank has a no-break space inside some.
_ITEM = re.compile(rf"\(\s*+(?:({_WORD})(?:\s++({_WORD})\s*+\))?)?|\)|{_WORD}", re.ASCII)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


class BadTree(ValueError):
    """The message has the place within the tree's text, and the mend."""


@dataclass(slots=True)
class Bracketed:
    """A tree's nodes, in the order in which their brackets close.

    Attributes:
        tokens: The words, as they are read.
        parents: Each node's; -1 for the root, which is last.
        labels: Each node's, or "".
        words: The index in ``tokens`` of each node's own word, or -1.
        spans: The first and the last-plus-one token under each node.
    """

    tokens: list[str] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    words: list[int] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)

    def add(self, label: str, word: int, span: tuple[int, int], children: Sequence[int]) -> int:
        node = len(self.parents)
        for child in children:
            self.parents[child] = node
        self.parents.append(-1)
        self.labels.append("" if label == "_" else label)
        self.words.append(word)
        self.spans.append(span)
        return node


class _Open(NamedTuple):
    """A bracket that is still open, with the nodes and the bare words met in it so far."""

    at: int
    first_token: int
    label: str
    children: list[int]
    words: list[int]


def parse_tree(text: str, line: int = 1) -> Bracketed:
    """``line`` is the number of the text's first line, for errors in a tree that takes several."""
    tree, opened = Bracketed(), list[_Open]()
    tokens = tree.tokens
    for match in _ITEM.finditer(text):
        item, label, word = match.group(0, 1, 2)
        if not opened and (tokens or item[0] != "("):
            raise _fault(text, line, match.start(), _outside(item, bool(tokens)))
        first = len(tokens)
        if word:
            tokens.append(_unescaped(word))
            leaf = tree.add(label, first, (first, first + 1), ())
            if opened:
                opened[-1].children.append(leaf)
        elif item[0] == "(":
            opened.append(_Open(match.start(), first, label or "", [], []))
        elif item != ")":
            opened[-1].words.append(first)
            tokens.append(_unescaped(item))
        elif opened[-1].first_token == first:
            raise _fault(text, line, opened[-1].at, "no word follows the label. Add one")
        else:
            _close(tree, opened)
        if first >= MAX_NODES or len(tree.parents) + len(opened) > MAX_NODES:
            limit = f"past the limit of {MAX_NODES:,} nodes. Split the tree"
            raise _fault(text, line, match.start(), limit)
    if opened and len(text) > MAX_LINE_LENGTH:  # ``tree_texts`` has cut it off.
        limit = f"still open at the limit of {MAX_LINE_LENGTH:,} characters. Split the tree"
        raise _fault(text, line, opened[0].at, limit)
    if opened:
        mend = f"Add {len(opened):,} ')', or write a '(' that is a word as -LRB-"
        raise _fault(text, line, opened[-1].at, f"this bracket is never closed. {mend}")
    if not tokens:
        raise BadTree("no tree")
    return tree


def _close(tree: Bracketed, opened: list[_Open]) -> None:
    own = opened.pop()
    if not (opened or own.label or own.words or own.children[1:]):
        return  # The Penn Treebank puts an empty pair round each tree.
    if len(own.words) > 1:
        own.children.extend(tree.add("", word, (word, word + 1), ()) for word in own.words)
    word = own.words[0] if len(own.words) == 1 else -1
    node = tree.add(own.label, word, (own.first_token, len(tree.tokens)), own.children)
    if opened:
        opened[-1].children.append(node)


def _unescaped(word: str) -> str:
    return _BRACKETS.get(word) or word.replace("\\/", "/").replace("\\*", "*")


def _outside(item: str, has_ended: bool) -> str:
    if item == ")":
        return "this bracket closes nothing. Remove it, or write a ')' that is a word as -RRB-"
    if has_ended:
        return "the tree has ended, but more follows. Check its brackets, and give one tree a line"
    return "a tree starts with '(', as in (3 (2 a) (4 gem))"


def _fault(text: str, line: int, at: int, what: str) -> BadTree:
    column = f"column {at - text.rfind(chr(10), 0, at):,}"
    above = text.count("\n", 0, at)
    return BadTree(f"line {line + above}, {column}: {what}" if above else f"{column}: {what}")


def look_like_trees(lines: Sequence[str]) -> bool:
    """For the first lines of a file, or the first cells of a column."""
    texts = [text for line in lines if (text := line.strip()) and not text.startswith("#")]
    opening = [text for text in texts if text.startswith("(")]
    if 2 * len(opening) <= len(texts):
        return False
    closing = sum(text.endswith(")") for text in opening)
    return 2 * closing > len(opening) or opening[0].count("(") > opening[0].count(")")


def tree_texts(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each tree's first line and text. While it is open, it goes on over lines indented further.

    So an unclosed tree does not swallow the next. Blank lines and ``#`` comments are passed over.
    """
    held: list[str] = []
    start = depth = margin = length = 0
    for number, line in enumerate(lines, 1):
        line = line.rstrip()  # noqa: PLW2901
        body = line.lstrip()
        indent = len(line) - len(body)
        goes_on = not body or indent > margin or body.startswith(")")
        if held and not (depth > 0 and goes_on and length <= MAX_LINE_LENGTH):
            yield start, "\n".join(held).rstrip()
            held = []
        if not held:
            if not body or body.startswith("#"):
                continue
            start, depth, margin, length = number, 0, indent, 0
        held.append(line)
        depth += line.count("(") - line.count(")")
        length += len(line)
    if held:
        yield start, "\n".join(held).rstrip()

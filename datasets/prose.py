"""Decoding running text strictly, in blocks, so that no line has to fit in memory."""

from __future__ import annotations

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from zoo.datasets.text import (
    MAX_LINE_LENGTH,
    Source,
    open_source,
    refuse_piles_of_marks,
    starts_a_character,
)
from zoo.datasets.tokens import NEWLINE, normalise
from zoo.errors import InputError

_CHUNK_BYTES = 1 << 20
_CONTROLS = re.compile("[\x00-\x07\x0e-\x19]")
_NEAR = 256
_MOST_CONTROLS_NEAR = 7


def text_lines(path: Path | str, encoding: str | None = None) -> Iterator[str]:
    """Every line of a file or a pipe, blank ones too, without its end."""
    rest, number = "", 1
    for block in _decoded(Path(path), encoding):
        lines = (rest + block).split(NEWLINE)
        if len(lines[0]) > MAX_LINE_LENGTH:  # No other line is longer than a block.
            raise InputError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                "Give one sentence or document a line, or score the whole text with zoo evaluate."
            )
        rest = lines.pop()
        number += len(lines)
        yield from lines
    if rest:
        yield rest
    elif number == 1:
        raise no_text(path)


def text_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """A file's text, normalised as for a tokenizer and ending in a newline unless it is empty."""
    rest = ""
    for block in _decoded(path, encoding):
        text = rest + block
        # The last character waits, since the next block may start with its accent.
        places = range(len(text) - 1, max(len(text) - _NEAR, -1), -1)
        end = next((at for at in places if starts_a_character(text[at])), len(text) - 1)
        if end:
            yield normalise(text[:end])
        rest = text[end:]
    if rest:
        yield normalise(rest if rest.endswith(NEWLINE) else rest + NEWLINE)


def no_text(path: Path | str) -> InputError:
    return InputError(f"{path} is empty, or holds only white space. Give a file with text in it.")


def _decoded(path: Path, encoding: str | None) -> Iterator[str]:
    """Blocks that are not empty, with LF line ends and no byte order marks."""
    with open_source(path, encoding, prose=True) as source:
        encoding = None if encoding and _is_plainly_utf8(path) else source.declared_encoding()
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        line, bytes_read = 1, 0
        for chunk in itertools.chain(source.chunks(_CHUNK_BYTES), [b""]):
            bytes_read += len(chunk)
            try:
                text = line_ends.decode(decoder.decode(chunk, not chunk), not chunk)
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(encoding or "utf-8", "replace")
                line += line_ends.decode(before, True).count(NEWLINE)
                byte = bytes_read - len(error.object) + error.start + 1
                place = f"line {line}, byte {byte:,}"
                raise _undecodable(source, place, encoding, error) from None
            except UnicodeError:
                raise source.wrong_encoding(f"line {line}", encoding) from None
            if (at := _binary_start(text)) is not None:
                raise _binary(path, f"line {line + text.count(NEWLINE, 0, at)}")
            refuse_piles_of_marks(text, path, line)
            line += text.count(NEWLINE)
            if text := text.replace("\ufeff", ""):
                yield text


def _is_plainly_utf8(path: Path) -> bool:
    """``--encoding``, given for the old files of a folder, must not garble its new ones."""
    if not path.is_file():
        return False
    with open_source(path, prose=True) as source:
        try:
            blocks = codecs.iterdecode(source.chunks(_CHUNK_BYTES), "utf-8")
            return sum(not block.isascii() for block in blocks) > 0
        except UnicodeError:
            return False


def _binary_start(text: str) -> int | None:
    """The place of a NUL among other control codes. One alone is a blemish of scraped text."""
    at = text.find("\0")
    while at >= 0:
        if _is_binary(text[at : at + _NEAR]):
            return at
        at = text.find("\0", at + _NEAR // 2)
    return None


def _is_binary(excerpt: str) -> bool:
    return len(_CONTROLS.findall(excerpt)) > _MOST_CONTROLS_NEAR


def _undecodable(
    source: Source, place: str, encoding: str | None, error: UnicodeDecodeError
) -> InputError:
    following = error.object[error.start : error.start + _NEAR]
    if _is_binary(following.decode(encoding or "utf-8", "replace")):
        return _binary(source.path, place)
    return source.wrong_encoding(place, encoding)


def _binary(path: Path, place: str) -> InputError:
    return InputError(
        f"{path}, {place}: binary data, not text. Give plain text, in one encoding throughout."
    )

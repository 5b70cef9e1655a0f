"""Opening a user's file: plain or gzipped, from a disk or a pipe, in whatever encoding."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import re
import shutil
import tempfile
import unicodedata
import zlib
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from zoo.console import notice
from zoo.errors import InputError

MAX_LINE_LENGTH = 4_000_000
_MOST_MARKS = 1000

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_FOREIGN_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook. Save it as .xlsx or CSV",
    b"PAR1\x15": "a Parquet file. Export it as CSV",
    b"%PDF-": "a PDF document. Give the data as CSV",
    b"{\\rtf": "a rich text document. Save it as plain text",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or use gzip",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
# For prose, where the advice above to export a table would be wrong.
_FOREIGN_TO_PROSE = _FOREIGN_FORMATS | {
    b"\xd0\xcf\x11\xe0": "an old Word or Excel document. Save it as plain text",
    b"PAR1\x15": "a Parquet file. Export its text as a plain file",
    b"%PDF-": "a PDF document. Extract its text, with pdftotext for instance",
    b"PK\x03\x04": "a ZIP archive, e-book or Word document. Unpack it, or save it as plain text",
}
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
_UNDECODED = re.compile("[\udc80-\udcff]")


class Source:
    """An open file, already unpacked, that can be read from its start any number of times.

    Attributes:
        suffix: In lower case and without ``.gz``.
        not_western: A line that is not UTF-8 and matches this is refused, not read as Windows-1252.
    """

    not_western: re.Pattern[str] | None = None

    def __init__(
        self, path: Path, stream: BinaryIO, encoding: str | None, prose: bool = False
    ) -> None:
        self.path = path
        self.stream = stream
        self.suffix = plain_suffix(path)
        self._head = stream.read(4096)
        self._encoding = encoding
        self._prose = prose
        self._told_of_fallback = False
        self.is_zip = self._head.startswith(b"PK\x03\x04")
        for magic, what in (_FOREIGN_TO_PROSE if prose else _FOREIGN_FORMATS).items():
            if self._head.startswith(magic):
                raise InputError(f"{path} is {what}.")
        if self._head[257:263] in (b"ustar\0", b"ustar "):
            raise InputError(f"{path} is a tar archive. Unpack it and name the file inside.")

    def lines(self) -> Generator[str, None, None]:
        """The lines from the first, with their line ends. Read one such stream at a time."""
        encoding = self.declared_encoding()
        with _reading(self.path):
            self.stream.seek(0)
            text = io.TextIOWrapper(
                _KeptOpen(self.stream), encoding or "utf-8", "surrogateescape", newline=""
            )
            number = 0
            try:
                for line in iter(partial(text.readline, MAX_LINE_LENGTH + 1), ""):
                    number += 1
                    if len(line) > MAX_LINE_LENGTH:
                        raise InputError(
                            f"{self.path}, line {number}: longer than the limit of "
                            f"{MAX_LINE_LENGTH:,} characters. Give one record a line."
                        )
                    if line.isascii():
                        yield line
                    elif _UNDECODED.search(line):
                        yield self._decode_again(line.lstrip("\ufeff"), number, encoding)
                    else:
                        refuse_piles_of_marks(line, self.path, number)
                        yield line.lstrip("\ufeff")  # On any line: files get concatenated.
            except UnicodeError:
                raise self.wrong_encoding(f"after line {number}", encoding) from None

    def chunks(self, size: int) -> Iterator[bytes]:
        """The bytes as they arrive, at most ``size`` at a time. For one reading of a new source."""
        yield self._head
        with _reading(self.path):
            yield from iter(partial(cast(io.BufferedIOBase, self.stream).read1, size), b"")

    def declared_encoding(self) -> str | None:
        """What the first bytes or the user say that the encoding is. A binary file is refused."""
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if self._head.startswith(mark):
                return encoding
        if self._encoding:
            return self._encoding
        even, odd = self._head[::2].count(0), self._head[1::2].count(0)
        if abs(even - odd) > len(self._head) / 4:
            return "utf-16-be" if even > odd else "utf-16-le"
        controls = [found.start() for found in _CONTROL_BYTES.finditer(self._head)]
        if len(controls) > 2 + len(self._head) / 25:
            mend = "Give plain text" if self._prose else "Save the data as CSV or .xlsx"
            place = f"binary data from byte {controls[0] + 1}"
            raise InputError(f"{self.path} is not a text file: it has {place}. {mend}.")
        return None

    def _decode_again(self, line: str, number: int, declared: str | None) -> str:
        """Read a line that is not UTF-8 as Excel's plain "CSV" is written in the West."""
        is_foreign = self.not_western and self.not_western.search(line)
        if declared not in (None, "utf-8") or self._encoding or is_foreign:
            raise self.wrong_encoding(f"line {number}", declared)
        try:
            line = line.encode("utf-8", "surrogateescape").decode("cp1252")
        except UnicodeError:
            raise self.wrong_encoding(f"line {number}", declared) from None
        if not self._told_of_fallback:
            self._told_of_fallback = True
            notice(
                f"{self.path}, line {number}: not UTF-8, so read as Windows-1252. "
                "If names look wrong, give --encoding."
            )
        return line

    def wrong_encoding(self, place: str, encoding: str | None) -> InputError:
        return InputError(
            f"{self.path}, {place}: not {encoding or 'UTF-8'} text. Save the file as UTF-8, or "
            "name its encoding with --encoding (such as cp1251, shift_jis or gbk)."
        )


class _KeptOpen(io.BufferedIOBase):
    """Lends a stream to a TextIOWrapper, which would close it when collected."""

    name = ""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        return self._stream.read(size)


@contextlib.contextmanager
def open_source(
    path: Path | str, encoding: str | None = None, *, prose: bool = False
) -> Iterator[Source]:
    """``prose`` is for running text. It is read once, by ``chunks``, so a pipe is not copied."""
    path = Path(path)
    if encoding:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {encoding} is unknown. Usual ones are utf-8, cp1252 and shift_jis."
            ) from None
    with contextlib.ExitStack() as stack:
        with _reading(path):
            if path.is_dir():
                raise InputError(f"{path} is a folder. Name a file in it.")
            stream: BinaryIO = stack.enter_context(open(path, "rb"))
            if not stream.seekable() and not prose:
                pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
                stream.seek(0)
            if cast(io.BufferedReader, stream).peek(2).startswith(b"\x1f\x8b"):
                unpacked = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
                stream = cast(BinaryIO, unpacked)
            source = Source(path, stream, encoding, prose)
        yield source


def starts_a_character(code_point: str) -> bool:
    """False for a combining mark, and for the vowel or final of a Hangul syllable in parts."""
    return unicodedata.category(code_point)[0] != "M" and not "\u1160" <= code_point <= "\u11ff"


def refuse_piles_of_marks(text: str, path: Path, first_line: int) -> None:
    """Normalising one would take time that grows as the square of its length."""
    for at in range(0, 0 if text.isascii() else len(text) - _MOST_MARKS, _MOST_MARKS):
        if not any(map(starts_a_character, text[at : at + _MOST_MARKS])):
            line = first_line + text.count("\n", 0, at)
            raise InputError(
                f"{path}, line {line}: over {_MOST_MARKS:,} accents on one character. Remove them."
            )


def plain_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is cut short or damaged. Copy or download it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None

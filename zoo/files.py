"""Writing a file whole or not at all, and recognising one again."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from zoo.errors import InputError, ZooError

CACHE_VARIABLE = "ZOO_CACHE_DIR"
PARTIAL_SUFFIX = ".partial"
_BAD_PLACE = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}


@contextlib.contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of ``path`` once it is complete and on disk.

    After any failure, ``kill -9`` included, ``path`` holds what it held before. A device or a pipe,
    such as ``/dev/stdout``, is written in place.
    """
    try:
        if path.exists() and not path.is_file():
            with open(path, "wb") as stream:
                yield stream
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name[:100]}.{os.getpid()}{PARTIAL_SUFFIX}")
        try:
            with open(partial, "wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
        _sync_folder(target.parent)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise write_failure(path, error) from error


def write_text(path: Path, text: str) -> None:
    with atomic_writer(path) as stream:
        stream.write(text.encode("utf-8", "backslashreplace"))


def write_failure(path: Path, error: OSError) -> ZooError:
    """Our own error for a failed write: the user's fault when the place is wrong."""
    message = f"Cannot write {path}: {error.strerror or error}."
    if error.errno in _BAD_PLACE:
        return InputError(f"{message} Choose another place with --out.")
    return ZooError(f"{message} What was saved before is intact. Free some space and try again.")


def user_paths(given: Sequence[str | os.PathLike[str]]) -> list[Path]:
    """With ``~`` expanded. A lone path counts as a list of one."""
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return [Path(os.path.expanduser(path)) for path in paths]


def optional_path(given: str | os.PathLike[str] | None) -> Path | None:
    return None if given is None else user_paths([given])[0]


def fingerprint(path: Path) -> str:
    """SHA-256 of a file's bytes, or of the names and sizes of a folder's files."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        listing = [(file.relative_to(path).as_posix(), file.stat().st_size) for file in files]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def cache_root() -> Path:
    """The folder for all that can be compiled or downloaded again."""
    import platformdirs

    root = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("chainer-zoo", False)
    return Path(root).absolute()


def _sync_folder(folder: Path) -> None:
    """Make the rename itself durable. Windows and some network file systems cannot."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

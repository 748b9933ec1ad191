"""Open a corpus file, compressed or not, as bytes or as lines, and quote its contents in error messages.

The code for each format, in `readers/`, opens its files here. So the limit on a file's size and the errors for a
damaged file apply to all formats.
"""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any

from probestore.common.errors import ProbestoreError, summarise_error
from probestore.common.messages import size_in_words
from probestore.core.resources.names import strip_compression

MAX_FILE_BYTES = 2_000_000_000  # The limit for one file, after decompression.
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_TEXT_CHARACTERS = 1_000_000  # The limit for one sentence, text or prompt.
_CHUNK_BYTES = 4 * 2**20
_BYTE_ORDER_MARK = "\ufeff"


class FilePart(type(Path())):  # type: ignore[misc]  # Before Python 3.12, `Path` itself cannot be subclassed.
    """The path of a large file, which stands for only some of its lines. `file_parts.py` gives these to the readers."""

    lines: Sequence[str] | None = None
    line_numbers: Sequence[int] = ()  # Each line's number in the whole file.
    extension = ""  # That of the lines' format, if the file is in another.


def get_extension(path: Path) -> str:
    """Return a file's extension in lower case, ignoring any compression: `.csv` for `a.CSV.gz`."""
    if isinstance(path, FilePart) and path.extension:
        return path.extension
    return strip_compression(path).suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading its decompressed bytes. Raise if it is too large or damaged."""
    status = path.stat()
    size = status.st_size
    if size > MAX_FILE_BYTES or _measure_decompressed_size(path, size, status.st_mtime_ns) > MAX_FILE_BYTES:
        raise ProbestoreError(
            f"{path} is over the limit of {size_in_words(MAX_FILE_BYTES)} a file. Use a sample of it."
        )
    with _open_decompressed(path) as file:
        yield file


@contextmanager
def _open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Open a file through the decompressor that its extension calls for, if any."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive, archive.open(_find_only_member(archive, path)) as file:
                yield file
        else:
            with _OPENERS.get(suffix, open)(path, "rb") as file:
                yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ProbestoreError(f"{path} cannot be read ({summarise_error(error)}). Copy or download it again.") from None


def _find_only_member(archive: zipfile.ZipFile, path: Path) -> str:
    """Return the name of the one file in a zip archive. Raise if it has none, or several."""
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise ProbestoreError(f"{path} does not hold exactly one file. Unpack it, and give --data the folder.")
    return names[0]


@lru_cache(maxsize=16)
def _measure_decompressed_size(path: Path, size_on_disk: int, _modified_at: int) -> int:
    """Count a file's decompressed bytes without keeping them, and stop once they pass the limit.

    `_modified_at` is only part of the cache's key, so that a changed file is measured again.
    """
    if path == strip_compression(path):
        return size_on_disk
    size = 0
    with _open_decompressed(path) as file:
        while size <= MAX_FILE_BYTES:
            chunk = file.read(_CHUNK_BYTES)
            if not chunk:
                break
            size += len(chunk)
    return size


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield a text file's lines, with any kind of line end turned into "\\n" and without a byte-order mark."""
    if isinstance(path, FilePart) and path.lines is not None:
        yield from path.lines
        return
    with open_text(path, encoding) as file:
        for number, line in enumerate(_split_lines(file), 1):
            if "\0" in line:  # A binary or damaged file, or UTF-16 that happens to decode as UTF-8.
                remedy = "Delete it or, if the file is UTF-16, pass --encoding utf-16."
                raise build_line_error(path, number, f"it has a NUL character, which no text has. {remedy}")
            yield line.removeprefix(_BYTE_ORDER_MARK) if number == 1 else line


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIOWrapper]:
    """Open a file as text, with its line ends as they are. Raise if it is not in this encoding."""
    try:
        with open_bytes(path) as file:
            yield TextIOWrapper(file, encoding, newline="\n")
    except UnicodeError:
        raise ProbestoreError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding, such as --encoding utf-16."
        ) from None
    except LookupError:
        raise ProbestoreError(f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252.") from None


def _split_lines(file: TextIOWrapper) -> Iterator[str]:
    """Yield lines that end in a line feed. Python's own rule would read Windows's doubled CR CR LF as two line ends."""
    for text in file:
        if "\r" in text:
            yield from (line + "\n" for line in text.rstrip("\r\n").split("\r"))
        else:
            yield text


def build_line_error(path: object, line_number: int, problem: str) -> ProbestoreError:
    """Return an error that names the file and the line where `problem` is."""
    if isinstance(path, FilePart) and line_number <= len(path.line_numbers):
        line_number = path.line_numbers[line_number - 1]
    return ProbestoreError(f"{path}, line {line_number}: {problem}")


def format_excerpt(text: str, most: int = 100) -> str:
    """Return a user's text as it can be quoted in a message: at most `most` characters, on one line.

    Control characters, which a terminal would act on, become spaces.
    """
    if len(text) > most:
        text = text[: most - 1] + "…"
    return "".join(map(_make_printable, text))


def _make_printable(character: str) -> str:
    return character if character.isprintable() else " "

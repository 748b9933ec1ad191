"""A file's bytes and lines, compressed or not, and the limits on input."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import TextIOWrapper
from pathlib import Path
from typing import IO

from fsspec.compression import compr

from probestore.common.errors import ProbestoreError, first_line
from probestore.common.messages import size_in_words
from probestore.core.resources.names import COMPRESSIONS, uncompressed

MOST_FILE_BYTES = 2_000_000_000
MOST_TEXT_CHARACTERS = 1_000_000


def kind_of(path: Path) -> str:
    """Its ending in lower case, such as `.csv` for `a.CSV.gz`."""
    return uncompressed(path).suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    size = path.stat().st_size
    if size > MOST_FILE_BYTES or _unpacked_size(path, size, path.stat().st_mtime_ns) > MOST_FILE_BYTES:
        raise ProbestoreError(
            f"{path} is over the limit of {size_in_words(MOST_FILE_BYTES)} a file. Use a sample of it."
        )
    with _unpacking(path) as file:
        yield file


@contextmanager
def _unpacking(path: Path) -> Iterator[IO[bytes]]:
    compression = COMPRESSIONS.get(path.suffix.lower())
    try:
        options = {"filename": _only_member(path)} if compression == "zip" else {}
        with path.open("rb") as packed, compr[compression](packed, mode="rb", **options) as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ProbestoreError(f"{path} cannot be read ({first_line(error)}). Copy or download it again.") from None


def _only_member(path: Path) -> str:
    """fsspec would read an archive's first file, and say nothing of the rest."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise ProbestoreError(f"{path} does not hold exactly one file. Unpack it, and give --data the folder.")
    return names[0]


@lru_cache(maxsize=16)
def _unpacked_size(path: Path, size: int, _changed: int) -> int:
    """Counted before anything is kept in memory, and only as far as the limit."""
    if path == uncompressed(path):
        return size
    unpacked = 0
    with _unpacking(path) as file:
        while unpacked <= MOST_FILE_BYTES and (chunk := file.read(1 << 22)):
            unpacked += len(chunk)
    return unpacked


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Lines with their ends as "\\n", without any byte-order mark."""
    try:
        with open_bytes(path) as file:
            for number, line in enumerate(TextIOWrapper(file, encoding), 1):
                if "\0" in line:
                    raise UnicodeError
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise ProbestoreError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding, such as --encoding utf-16."
        ) from None
    except LookupError:
        raise ProbestoreError(f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252.") from None


def malformed(path: object, line: int, problem: str) -> ProbestoreError:
    return ProbestoreError(f"{path}, line {line}: {problem}")


def shown(text: str, most: int = 100) -> str:
    """A user's text on one line of a message, with nothing in it that a terminal would act on."""
    cut = text if len(text) <= most else text[: most - 1] + "…"
    return "".join(character if character.isprintable() else " " for character in cut)

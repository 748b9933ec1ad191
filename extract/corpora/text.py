"""A text file's lines, and the limits on input."""

from collections.abc import Iterator
from pathlib import Path

from probestore.errors import ProbestoreError
from probestore.messages import size_in_words

MOST_FILE_BYTES = 2_000_000_000
MOST_TEXT_CHARACTERS = 1_000_000


def check_size(path: Path) -> None:
    if path.stat().st_size > MOST_FILE_BYTES:
        raise ProbestoreError(
            f"{path} is over the limit of {size_in_words(MOST_FILE_BYTES)} a file. Use a sample of it."
        )


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Lines with their ends as "\\n", without any byte-order mark."""
    check_size(path)
    try:
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise ProbestoreError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding, such as --encoding utf-16."
        ) from None
    except LookupError:
        raise ProbestoreError(f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252.") from None


def malformed(path: Path, line: int, problem: str) -> ProbestoreError:
    return ProbestoreError(f"{path}, line {line}: {problem}")

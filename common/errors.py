"""The errors that probestore raises for mistakes a user can correct, and helpers that word their messages.

The command line prints such an error as a message, without a traceback.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# The remedy to give when a write fails because the disk is full.
FULL_DISK_REMEDY = "Free some space, as `probestore prune` does, and repeat the command: finished work is kept."

_OUT_OF_MEMORY_PHRASES = (
    "out of memory",
    "allocate memory",
    "not enough memory",
    "alloc_failed",
    "invalid buffer size",
)


class ProbestoreError(ValueError):
    """A mistake in the user's input or files. The message names the cause and the remedy.

    Attributes
    ----------
    partial : object
        What did succeed, if the call returns its results without storing them. When `api.audit` fails on one model,
        for example, this is the table of the other models' rows. It is None for all other errors.

    Examples
    --------
    >>> from probestore import ProbestoreError, open_store
    >>> try:
    ...     open_store("features").results("pos", language="Zulu")
    ... except ProbestoreError as error:
    ...     print(error)
    There is no language 'Zulu' here. Choose from: ...
    """

    partial: object = None


class UnknownNameError(ProbestoreError):
    """The user gave a name, such as a model's or a language's, that matches nothing."""

    @classmethod
    def with_choices(cls, kind: str, name: object, choices: Iterable[object]) -> "UnknownNameError":
        """Return an error that says `name` is not one of `choices`. `kind` is a noun, such as "language"."""
        return cls(f"There is no {kind} '{name}' here. Choose from: {join_names(choices) or '(none)'}.")


class DownloadError(ProbestoreError):
    """A published file could not be downloaded."""


class ReadError(ProbestoreError):
    """Part of the store could not be read. Code that carries on without a missing result must let this through."""


class AddressError(ReadError):
    """A store at an address, such as `s3://bucket/study`, could not be reached, or its index is damaged."""


class DamageError(ReadError):
    """A file of the store (the folder of vectors and results) is missing or has changed."""

    @classmethod
    def for_path(cls, path: object) -> "DamageError":
        """Return an error that names the damaged file and says how to repair the store."""
        return cls(f"{path} is damaged or missing. Run `probestore verify`, then repeat the command that wrote it.")


@contextmanager
def suppress_unless_unreadable() -> Iterator[None]:
    """Ignore a `ProbestoreError`, as when the store has no such results, but not a failure to read the store."""
    try:
        yield
    except ReadError:
        raise
    except ProbestoreError:
        pass


def build_removed_error(what: str) -> ProbestoreError:
    """Return the error for something that was deleted from the store after this process had looked it up."""
    return ProbestoreError(f"{what} has been removed from the store meanwhile.")


def join_names(names: Iterable[object], most: int = 30) -> str:
    """Join the distinct `names` with commas, for a message. Those after the first `most` are only counted."""
    distinct = [str(name) for name in dict.fromkeys(names)]
    text = ", ".join(distinct[:most])
    if len(distinct) > most:
        text += f" and {len(distinct) - most} more"
    return text


def summarise_error(error: BaseException) -> str:
    """Return the first line of a library's error, or its class's name if it has no message, to quote in ours."""
    lines = str(error).strip().splitlines()
    if not lines:
        return type(error).__name__
    return lines[0].rstrip(".")


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` means that the host or a device ran out of memory.

    The message is searched too, because torch has a class for this only on CUDA, and does not use it even there for
    failures in the libraries that it calls.
    """
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if not isinstance(error, RuntimeError):
        return False
    message = str(error).lower()
    return any(phrase in message for phrase in _OUT_OF_MEMORY_PHRASES)


def raise_failures(failures: Iterable[str], heading: str, partial: object = None) -> None:
    """Raise one error that lists all the failures that a run carried on past. Do nothing if there were none.

    Parameters
    ----------
    failures
        A message for each failure. Repeated messages are listed once.
    heading
        The line above the list. A single failure is reported without it.
    partial
        The results that did succeed, for `ProbestoreError.partial`.
    """
    distinct = list(dict.fromkeys(failures))
    if not distinct:
        return
    lines = distinct if len(distinct) == 1 else [heading, *distinct]
    error = ProbestoreError("\n- ".join(lines))
    error.partial = partial
    raise error

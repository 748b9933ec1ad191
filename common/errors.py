"""Errors that a user can act on."""

from collections.abc import Iterable

FOR_A_FULL_DISK = "Free some space, as `probestore prune` does, and repeat the command: finished work is kept."


class ProbestoreError(ValueError):
    """A mistake in the input. The message names the cause and the cure."""

    partial: object = None  # What a call that stores nothing had found before it failed.


class UnknownNameError(ProbestoreError):
    """A name that matches nothing."""

    @classmethod
    def among(cls, kind: str, name: object, known: Iterable[object]) -> "UnknownNameError":
        return cls(f"There is no {kind} '{name}' here. Choose from: {listing(known) or '(none)'}.")


class DownloadError(ProbestoreError):
    """A published file could not be fetched."""


class DamageError(ProbestoreError):
    """A file of the store is missing or has changed."""

    @classmethod
    def at(cls, path: object) -> "DamageError":
        return cls(f"{path} is damaged or missing. Run `probestore verify`, then repeat the command that wrote it.")


def removed_meanwhile(what: str) -> ProbestoreError:
    return ProbestoreError(f"{what} has been removed from the store meanwhile.")


def listing(names: Iterable[object], most: int = 30) -> str:
    """Join distinct names for a message."""
    distinct = [str(name) for name in dict.fromkeys(names)]
    rest = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + rest


def first_line(error: BaseException) -> str:
    """The gist of a library's error, for quoting in ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for this on CUDA alone, and even there not for the libraries that it calls."""
    signs = ("out of memory", "allocate memory", "not enough memory", "alloc_failed", "invalid buffer size")
    is_worded_so = isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    return is_worded_so or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def raise_failures(failures: Iterable[str], heading: str, partial: object = None) -> None:
    """End a run that carried on past some failures, with one error that lists them."""
    distinct = list(dict.fromkeys(failures))
    if distinct:
        error = ProbestoreError("\n- ".join([heading, *distinct]) if distinct[1:] else distinct[0])
        error.partial = partial
        raise error

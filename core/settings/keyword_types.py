"""What `core/settings/keywords.py` is made of. It loads nothing heavy, so that `--help` is quick."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

Location = str | Path
Text = str | Path | int
Names = str | Path | Iterable[str | Path]
Sizes = str | int | Iterable[int | str]
Layers = int | str | Iterable[int | str]
Data = Any  # A name or a path; a DataFrame or a Dataset; or a mapping of those two by split.
Models = Any  # Names, paths or (network, tokenizer) pairs: one, many, or a mapping of them by name.
Tasks = Any  # Names or analyses, one or many. `probestore.Analysis` is too slow to import here.


@dataclass(frozen=True)
class Keyword:
    """A keyword's help and, if it has a flag, the flag's spellings and type."""

    help: str
    flags: tuple[str, ...] = ()
    flag_type: Any = None


def keywords_of(function: Callable[..., Any]) -> dict[str, tuple[Any, Keyword]]:
    """The type and the description of each keyword in a function's `**settings: Unpack[…]`, if it has that."""
    if "settings" not in function.__annotations__:
        return {}
    (settings,) = get_args(function.__annotations__["settings"])
    return {name: get_args(hint) for name, hint in get_type_hints(settings, include_extras=True).items()}

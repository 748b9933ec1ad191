"""The ways in which a caller may write one thing: singular or plural, one value or many, layers as text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from probestore.common.errors import ProbestoreError

P = ParamSpec("P")
R = TypeVar("R")

MOST_LAYERS = 1000
ALL = "all"
# A Path has already turned a URL's two slashes into one.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
# As scp and rsync write it: `me@laptop:x` or `laptop:x`. One letter before the colon is a Windows drive.
_ON_A_HOST = re.compile(r"(?:[^/\\:]+@)?\[[^/\\]+\]:|[^/\\:]{2,}:")


def singular(name: str) -> str:
    return "corpus" if name in ("corpus", "corpora") else name.removesuffix("s")


def plural(name: str) -> str:
    return "corpora" if name == "corpus" else f"{name}s"


def plain(value: Any) -> Any:
    """Python's own numbers and lists for NumPy's and pandas's, and a list for any other run of values."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | range | Set | Iterator) or type(value) is type({}.values()):
        return [plain(item) for item in value]
    return value


def as_list(value: Any) -> list[Any]:
    """One value or many as a list, and None as an empty one."""
    value = plain(value)
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def parse_layers(given: Any) -> list[Any] | None:
    """Layers from numbers, from text such as `0,4,8-12` or `none`, or from a list of these. None is all of them."""
    if given is None:
        return None
    layers: list[Any] = []
    for item in as_list(given):
        if not isinstance(item, str):
            layers.append(item)
        elif item.strip().lower() == "all":
            return None
        elif item.strip().lower() != "none":
            layers += _layers_in(item)
    return layers


def _layers_in(text: str) -> list[int]:
    layers: set[int] = set()
    for piece in text.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", piece)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MOST_LAYERS:
            raise ProbestoreError(f"'{text}' is no list of layers; write it like 0,4,8-12.")
        layers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(layers)


def parse_sizes(given: Any) -> list[int | str]:
    """Numbers of sentences, from numbers or text such as `25,100,all`, in rising order and with any `all` last."""
    pieces = [piece.strip().lower() for item in as_list(given) for piece in str(item).split(",")]
    if odd := [piece for piece in pieces if not re.fullmatch(rf"[1-9]\d{{0,11}}|{ALL}", piece)]:
        raise ProbestoreError(f"'{odd[0]}' is no number of sentences; write them like 25,100,1000,all.")
    return [*sorted({int(piece) for piece in pieces if piece != ALL}), *({ALL} & set(pieces))]


def respelt(given: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """`given`, with each name that is the singular or the plural of a `known` one spelt as that is."""
    known = set(known)
    found: dict[str, Any] = {}
    for name, value in given.items():
        meant = next((spelling for spelling in (name, singular(name), plural(name)) if spelling in known), name)
        if found.get(meant) is not None and value is not None:
            raise ProbestoreError(f"Give {singular(meant)} or {plural(singular(meant))}, not both.")
        if found.get(meant) is None:
            found[meant] = value
    return found


def singular_or_plural(function: Callable[P, R]) -> Callable[P, R]:
    """Let a function take `models=` for its `model=`, and the other way round."""
    parameters = signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        return function(*arguments, **respelt(keywords, names))

    return call


def local_folder(location: str | Path) -> Path:
    """Return a folder's path. Refuse a URL or a place on another machine, which would become a folder's name."""
    text, path = str(location), Path(location)
    refusal = f"{location} is an address, and this takes a folder. Mount it, or copy it to a disk."
    if _URL.match(text) and not path.exists():
        raise ProbestoreError(refusal)
    if _ON_A_HOST.match(text) and not Path(path.parts[0]).exists():
        raise ProbestoreError(f"{refusal} For a new folder of that name here, give its absolute path.")
    if text.startswith(".") and _ON_A_HOST.match(str(path)):
        return path.absolute()  # A Path drops the ./ that showed it to be local, and it may be checked again.
    return path.expanduser()


def metric_name(text: str) -> str:
    """`Macro-F1` is `macro_f1`."""
    return "_".join(str(text).replace("-", " ").split()).lower()


def header_key(name: str) -> str:
    return "_".join(name.replace("-", " ").split()).casefold()


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """The first of `names` that is there, in any letter case."""
    keys = {header_key(column): column for column in columns}
    return next((keys[header_key(name)] for name in names if header_key(name) in keys), None)

"""How a setting is declared. One declaration gives its key in a study file, its keyword and its flag.

A setting is a field of `Study` or of an analysis: ``seeds: Annotated[int, Setting("How many seeds.")] = 3``.
"""

from dataclasses import MISSING, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, BeforeValidator, Field

from probestore.common.spellings import as_list, parse_layers
from probestore.core.resources.names import resolve
from probestore.declarations.declaration import Declaration

# Written with a type, these become fields too, but they say what the analysis is.
_NOT_SETTINGS = {*(entry.name for entry in fields(Declaration)), "fit_version", "needs", "best"}


@dataclass(frozen=True)
class Setting:
    """What a setting's type and default do not say.

    Parameters
    ----------
    help
        For `--help`, the call's docstring and the manual.
    default
        The default in words, where its value would not explain itself.
    commands
        The commands that it applies to. An analysis's settings also apply to the analysis's own.
    """

    help: str
    default: str = ""
    commands: tuple[str, ...] = ()


@dataclass(frozen=True)
class Given:
    """Marks a type that can be given in more forms than it is kept in, for `core/settings/keywords.py`.

    `keyword` and `flag` are the types that a call and the command line take. A `flag` of "" is no flag.
    """

    keyword: str
    flag: str
    has_singular: bool = False


def _names(value: Any) -> Any:
    names = as_list(value)
    if not all(isinstance(name, str | Path | int) for name in names):
        raise ValueError("give names or paths")
    return list(dict.fromkeys(str(name).strip() for name in names))


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, Path | int) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def one_of(kind: str, known: Any) -> AfterValidator:
    """Accepts a `known` name, or a list of them, in any spelling."""

    def check(given: Any) -> Any:
        if isinstance(given, list):
            return list(dict.fromkeys(resolve(kind, name, list(known)) for name in given))
        return resolve(kind, given, list(known))

    return AfterValidator(check)


Lower = BeforeValidator(_lower)
Names = Annotated[list[str], BeforeValidator(_names), Given("Names", "list[str]", has_singular=True)]
Text = Annotated[str, BeforeValidator(_text), Given("Text", "str")]
Layers = Annotated[
    list[Annotated[int, Field(ge=0)]] | None,
    BeforeValidator(parse_layers),
    Given("Layers", "list[str]", has_singular=True),
]


@dataclass(frozen=True)
class Declared:
    """A setting as its owner declares it."""

    name: str
    annotation: Any
    default: Any

    def mark(self, kind: type) -> Any:
        """The outermost `Setting` or `Given` in its annotation, if there is one."""
        return _find(self.annotation, kind)

    @property
    def about(self) -> Setting:
        return self.mark(Setting) or Setting("")

    @property
    def has_singular(self) -> bool:
        return bool(self.mark(Given) and self.mark(Given).has_singular and self.name.endswith("s"))


def _find(annotation: Any, kind: type) -> Any:
    if marks := [mark for mark in getattr(annotation, "__metadata__", ()) if isinstance(mark, kind)]:
        return marks[-1]
    if getattr(annotation, "__origin__", None) in (list, dict):
        return None
    return next(filter(None, (_find(part, kind) for part in getattr(annotation, "__args__", ()))), None)


def declared_by(analysis: object) -> dict[str, Declared]:
    """An analysis's settings: its fields that have a default."""
    if not is_dataclass(analysis):
        return {}
    try:
        hints = get_type_hints(type(analysis), include_extras=True)
    except NameError:  # Annotations kept as text can name what only a function knew.
        hints = {}
    found = {}
    for entry in fields(analysis):
        default = entry.default if entry.default_factory is MISSING else entry.default_factory()
        if default is not MISSING and entry.init and entry.name not in _NOT_SETTINGS:
            found[entry.name] = Declared(entry.name, hints.get(entry.name, Any), default)
    return found

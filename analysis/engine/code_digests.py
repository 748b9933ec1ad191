"""A hash of a user's own code, so that an estimator that was redefined is noticed in any process."""

import dis
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from probestore.store.files import digest

# Their code changes only with their version, and an upgrade is no reason to refit.
_LIBRARIES = {"probestore", "sklearn", "numpy", "scipy", "pandas", *sys.stdlib_module_names} - {"__main__"}
_INSTALLED = {"site-packages", "dist-packages"}
_CONSTANTS = (str, bytes, int, float, complex, type(None), tuple, frozenset)
_METHODS = (type, types.FunctionType, property, cached_property, staticmethod, classmethod)
Step = tuple[str, str]  # A bytecode operation and its argument.


def code_digest(value: Any) -> str | None:
    """A hash of the user's own classes and functions in `value`, and of those that they name. None if it has none.

    It does not depend on comments, or on where the code stands. Lists, dicts and files that the code reads are not
    followed.
    """
    pieces = list(_Walk().pieces(value))
    return digest(pieces) if any(isinstance(piece, list) for piece in pieces) else None


def parameters_of(value: Any) -> dict[str, Any] | None:
    """What an estimator or a dataclass was made with."""
    if hasattr(value, "get_params"):
        return value.get_params(deep=False)
    return {entry.name: getattr(value, entry.name) for entry in fields(value)} if is_dataclass(value) else None


def is_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES


@dataclass
class _Walk:
    """What code assigns is a counter or other state rather than a constant, so it is left out."""

    seen: set[int] = field(default_factory=set)
    assigned_variables: set[str] = field(default_factory=set)
    assigned_attributes: set[str] = field(default_factory=set)

    def pieces(self, value: Any) -> Iterator[Any]:
        """A list for each piece of code, and a text for each constant."""
        if isinstance(value, list | tuple):
            for item in value:
                yield from self.pieces(item)
        elif isinstance(value, _CONSTANTS):
            yield _as_text(value)
        elif isinstance(value, Mapping):
            yield from self.pieces(list(value.values()))
        elif isinstance(value, type | types.FunctionType):
            yield from self._definition(value)
        elif isinstance(value, partial):
            yield from self.pieces([value.func, value.args, value.keywords])
        elif isinstance(value, property):
            yield from self.pieces(value.fget)
        elif isinstance(value, cached_property):
            yield from self.pieces(value.func)
        elif isinstance(value, types.ModuleType):
            return
        elif inner := getattr(value, "__func__", None) or getattr(value, "__wrapped__", None):
            yield from self.pieces(inner)
        else:
            yield from self.pieces([type(value), parameters_of(value)])

    def _definition(self, value: Any) -> Iterator[Any]:
        if id(value) not in self.seen and is_users(value.__module__):
            self.seen.add(id(value))
            yield from self._class(value) if isinstance(value, type) else self._function(value)
        elif hasattr(value, "__wrapped__"):  # scikit-learn wraps a transformer's methods in functions of its own.
            yield from self.pieces(value.__wrapped__)
        else:
            yield value.__qualname__

    def _class(self, kind: Any) -> Iterator[Any]:
        yield [kind.__name__, *(base.__name__ for base in kind.__bases__)]
        yield from self.pieces(kind.__bases__)
        members = dict(sorted(vars(kind).items()))
        for name, member in members.items():
            if isinstance(member, _METHODS) or hasattr(member, "__wrapped__"):
                yield from self.pieces([name, member])
        # After the methods, which show what is assigned.
        for name, member in members.items():
            is_constant = isinstance(member, _CONSTANTS) or hasattr(member, "get_params")
            if is_constant and not name.startswith("__") and name not in self.assigned_attributes:
                yield from self.pieces([name, member])

    def _function(self, function: Any) -> Iterator[Any]:
        steps = list(_steps(function.__code__))
        self.assigned_variables.update(_arguments(steps, "STORE_GLOBAL", "STORE_DEREF"))
        self.assigned_attributes.update(_arguments(steps, "STORE_ATTR"))
        yield steps
        yield from self.pieces([function.__defaults__, function.__kwdefaults__])
        outer = {name: function.__globals__.get(name) for name in _arguments(steps, "LOAD_GLOBAL")}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                outer[name] = cell.cell_contents
        modules = [value.__name__ for value in outer.values() if isinstance(value, types.ModuleType)]
        attributes = _arguments(steps, "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
        named = [*outer.items(), *_in_own_modules([*modules, *_arguments(steps, "IMPORT_NAME")], attributes)]
        for name, value in named:
            if name not in self.assigned_variables and not isinstance(value, list | Mapping):
                yield from self.pieces(value)


def _in_own_modules(modules: list[str], names: list[str]) -> Iterator[tuple[str, Any]]:
    """What `names` stand for in those of `modules` that the user wrote, and in the submodules that they name."""
    for module in filter(_is_own_module, modules):
        with suppress(ImportError):
            members = vars(import_module(module))
            for name in (name for name in names if name in members):
                if isinstance(members[name], types.ModuleType):
                    yield from _in_own_modules([f"{module}.{name}"], names)
                else:
                    yield name, members[name]


def _is_own_module(name: str) -> bool:
    """Found without importing it, since an installed library can take seconds to load."""
    with suppress(ValueError):  # A script, a notebook or a relative import.
        spec = find_spec(name.partition(".")[0]) if is_users(name) else None
        return spec is not None and _INSTALLED.isdisjoint(Path(spec.origin or "").parts)
    return False


def _arguments(steps: list[Step], *operations: str) -> list[str]:
    return list(dict.fromkeys(argument for operation, argument in steps if operation in operations))


def _steps(code: types.CodeType) -> Iterator[Step]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            yield from _steps(step.argval)
        else:
            yield step.opname, _as_text(step.argval)


def _as_text(constant: Any) -> str:
    """A set's order differs between processes."""
    return str(sorted(map(str, constant)) if isinstance(constant, frozenset) else constant)

"""Describes a user's own objects, such as an estimator or an analysis's settings, for the address of a result.

A result's address is a hash of all that determines it, and a result that is stored under that address is reused. A
user's class or function counts by its name and by the `version` attribute that it declares. If it declares none,
nothing shows whether its code has changed. The address then holds a *mark*, a random text that is drawn anew for each
call to `probestore.api`, such as `api.analyse`, so no later call reuses the result.

Changing what these functions return changes the addresses, so that the stored results are no longer found.
"""

import inspect
import sys
import types
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

from probestore.common.messages import say
from probestore.store.hashing import digest

# These count as libraries, and not as the user's code, even if they are installed from a checkout.
_LIBRARIES = {"probestore", "sklearn", "numpy", "scipy", "pandas", *sys.stdlib_module_names} - {"__main__"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class PublicCall:
    """One call to `api`, which may plan the same results several times and must get the same addresses each time.

    Attributes
    ----------
    mark
        A random text that stands in addresses for any code with no version.
    explained
        The names of the unversioned classes and functions that the user has been told about.
    """

    mark: str = field(default_factory=lambda: f"unversioned-{uuid.uuid4().hex[:16]}")
    explained: set[str] = field(default_factory=set)


_call: ContextVar[PublicCall | None] = ContextVar("public call", default=None)


def current_call() -> PublicCall:
    """Return the call that is running. Outside any, return a new one, so that nothing is reused by mistake."""
    return _call.get() or PublicCall()


@contextmanager
def running_call(call: PublicCall) -> Iterator[None]:
    """Make `call` the running call until the block ends."""
    token = _call.set(call)
    try:
        yield
    finally:
        _call.reset(token)


def as_plain_data(value: Any) -> Any:
    """Return a value as plain data that JSON can hold. Classes and functions count by their names alone."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): as_plain_data(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(as_plain_data, value), key=str)
    if isinstance(value, list | tuple):
        return [as_plain_data(item) for item in value]
    if isinstance(value, type | types.FunctionType):
        return [value.__qualname__, None]  # The None means nothing, but stored addresses were hashed with it.
    if isinstance(value, partial):
        return as_plain_data([value.func, value.args, value.keywords])
    parameters = _parameters_of(value)
    if parameters is not None:
        return [as_plain_data(type(value)), as_plain_data(parameters)]
    import joblib

    return joblib.hash(value)


def describe_estimator(value: Any) -> Any:
    """Return an estimator's class and parameters as plain data, from which the name of its probe is made.

    This differs from `as_plain_data` only in layout. The stored names of probes depend on that layout.
    """
    if isinstance(value, list | tuple):
        return [describe_estimator(item) for item in value]
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return as_plain_data(value)
    parameters = value.get_params(deep=False)
    return [type(value).__qualname__, {name: describe_estimator(item) for name, item in parameters.items()}]


def code_identity(value: Any) -> str | None:
    """Return what stands for the user's own classes and functions in `value`, or None if it holds none.

    That is a hash of their versions or, if any has none, the mark of the running call.
    """
    call = current_call()
    versions = []
    for name, version in _versions_in(value):
        versions.append([name, version])
        if version is None and name not in call.explained:
            call.explained.add(name)
            say(_unversioned_code_message(name))
    if any(version is None for _, version in versions):
        return call.mark
    return digest(versions) if versions else None


def _unversioned_code_message(name: str) -> str:
    remedy = "make it a named function, and set its" if name.endswith("<lambda>") else "set its"
    return (
        f"{name} has no `version`, so every call computes its results again, in case its code has changed. To reuse "
        f"them, {remedy} attribute `version = 1`, and raise that whenever you change the code."
    )


def is_users_module(module: str | None) -> bool:
    """Return whether a module is the user's own, rather than part of Python or of an installed library."""
    name = module or ""
    if name == "__main__":  # Under `python -m`, its file may be a library's, as a notebook's kernel is.
        return True
    package = name.partition(".")[0]
    if package in _LIBRARIES:
        return False
    # A compiled submodule may have no file, and a namespace package has none.
    file = _file_of(name) or _file_of(package)
    return _LIBRARY_FOLDERS.isdisjoint(Path(file).parts)


def _file_of(module: str) -> str:
    """Return the path of an imported module's file, or "" if it has none."""
    return getattr(sys.modules.get(module), "__file__", None) or ""


def _parameters_of(value: Any) -> dict[str, Any] | None:
    """Return the parameters of an estimator or the fields of a dataclass, or None for any other value."""
    if hasattr(value, "get_params"):
        return value.get_params(deep=False)
    if is_dataclass(value):
        return {entry.name: getattr(value, entry.name) for entry in fields(value)}
    return None


def _versions_in(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and the version, or None, of each of the user's classes and functions in `value`."""
    if isinstance(value, type | types.FunctionType):
        if is_users_module(value.__module__):
            yield value.__qualname__, _version_of(value)
        return
    if _runs_users_code(value):
        yield type(value).__qualname__, _version_of(value)
    for part in _parts_of(value):
        yield from _versions_in(part)


def _parts_of(value: Any) -> list[Any]:
    """Return the values that `value` is made of, in an order that is the same in every process."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: str(as_plain_data(item)))
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str)]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if inspect.isroutine(value) and hasattr(value, "__wrapped__"):  # A decorator such as `functools.cache`.
        return [value.__wrapped__]
    parameters = _parameters_of(value)
    return [parameters] if parameters else []


def _runs_users_code(instance: Any) -> bool:
    """Return whether an object is of a user's class that does something, rather than only holding data."""
    users_classes = [cls for cls in type(instance).__mro__ if is_users_module(cls.__module__)]
    if users_classes and (callable(instance) or hasattr(instance, "get_params")):
        return True
    for cls in users_classes:
        for name, member in vars(cls).items():
            is_code = inspect.isroutine(member) or isinstance(member, property)
            if is_code and not name.startswith("_"):
                return True
    return False


def _version_of(value: Any) -> Any:
    """Return the `version` that a class, a function or an object declares, or None if it has no usable one."""
    version = getattr(value, "version", None)
    # All lambdas have one name, so a version could not tell two apart.
    is_lambda = getattr(value, "__name__", "") == "<lambda>"
    if is_lambda or callable(version) or isinstance(version, property):
        return None
    return as_plain_data(version)

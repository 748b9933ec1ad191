"""The settings of analyses. An analysis is a dataclass, and its settings are its fields that have a default.

A built-in analysis takes a setting from `setting_groups.py`: ``seeds: int = setting("seeds")``. A plug-in (a user's
analysis) describes its own in the field's annotation: ``pairs: Annotated[int, Setting("How many pairs.")] = 1000``.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import MISSING, field, fields, is_dataclass, replace
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from probestore.common.spellings import split_at_commas
from probestore.core.settings.declaring import Declared, Setting
from probestore.core.settings.setting_groups import ALL_SETTINGS
from probestore.core.settings.validation import validate
from probestore.core.settings.value_kinds import ValueKind
from probestore.declarations.declaration import Declaration

# These describe the analysis itself, and are no settings, even if a plug-in makes one a field by annotating it, as in
# `version: int = 2`.
_NOT_SETTINGS = {entry.name for entry in fields(Declaration)} | {"fit_version", "needs", "best", "leading_metric"}
_LIST_TYPES = (list, tuple, set, frozenset)


def setting(name: str) -> Any:
    """Return the dataclass field for a setting that `setting_groups.py` declares."""
    declared = ALL_SETTINGS[name]
    metadata = {"declared": declared}
    if isinstance(declared.default, list | dict):  # A dataclass refuses a mutable default.
        return field(default_factory=lambda: copy(declared.default), metadata=metadata)
    return field(default=declared.default, metadata=metadata)


def settings_of(analysis: Any) -> dict[str, Declared]:
    """Return an analysis's settings, by name."""
    if not is_dataclass(analysis):
        return {}
    settings = {}
    for entry in fields(analysis):
        if "declared" in entry.metadata:
            settings[entry.name] = entry.metadata["declared"]
            continue
        default = entry.default if entry.default_factory is MISSING else entry.default_factory()
        if default is not MISSING and entry.init and entry.name not in _NOT_SETTINGS:
            settings[entry.name] = _declare_plug_in_setting(analysis, entry.name, default)
    return settings


def with_settings(analysis: Any, values: Mapping[str, Any]) -> Any:
    """Return a copy of an analysis with those of the `values` that it has a setting for, and every setting checked."""
    settings = settings_of(analysis)
    changes = {}
    for name, declared in settings.items():
        if name in values:
            changes[name] = values[name]
        elif getattr(analysis, name) is not declared.default:
            changes[name] = getattr(analysis, name)
    if not changes:
        return analysis
    return replace(analysis, **validate(changes, settings))


def _declare_plug_in_setting(analysis: Any, name: str, default: Any) -> Declared:
    """Describe a field of a user's analysis from its annotation."""
    try:
        annotation = get_type_hints(type(analysis), include_extras=True).get(name, Any)
    except NameError:  # An annotation in quotes may name a class that is local to some function.
        annotation = Any
    description = _find_description(annotation) or Setting("")
    return Declared(
        ValueKind(annotation, _flag_type(annotation), _split_numbers if _is_list_of_numbers(annotation) else None),
        description.help,
        commands=(analysis.command, *description.commands),
        default=default,
        default_text=description.default,
    )


def _find_description(annotation: Any) -> Setting | None:
    """Return the outermost `Setting` in an annotation such as `Annotated[int, Setting(…)] | None`."""
    for extra in reversed(getattr(annotation, "__metadata__", ())):
        if isinstance(extra, Setting):
            return extra
    if get_origin(annotation) in (list, dict):
        return None
    for inner in getattr(annotation, "__args__", ()):
        description = _find_description(inner)
        if description:
            return description
    return None


def _is_list_of_numbers(annotation: Any) -> bool:
    """Return whether an annotation is one such as `list[int]`. Free text may hold a comma, and a number cannot."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(_is_list_of_numbers(inner) for inner in get_args(annotation))
    if get_origin(annotation) not in _LIST_TYPES:
        return False
    return all(inner in (int, float, Ellipsis) for inner in get_args(annotation))


def _split_numbers(value: Any) -> Any:
    return None if value is None else split_at_commas(value)


def _flag_type(annotation: Any) -> Any:
    """Return the type that a plug-in's flag takes, or None for a dict, which has no flag."""
    base_type = get_origin(annotation) or annotation
    if base_type in (Annotated, Union, UnionType):
        inner_types = [inner for inner in get_args(annotation) if inner is not NoneType]
        return _flag_type(inner_types[0])
    if base_type is dict:
        return None
    if base_type in _LIST_TYPES:
        return list[str]
    return bool if base_type is bool else str  # pydantic converts the text later.

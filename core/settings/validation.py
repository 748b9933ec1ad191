"""Checking settings with pydantic, and turning its errors into one plain message."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.python_objects import holds_networks
from probestore.core.settings.declaring import Declared
from probestore.core.settings.setting_groups import ALL_SETTINGS


def pydantic_type(declared: Declared) -> Any:
    """Return the annotation that makes pydantic parse and check a setting as its kind says."""
    kind = declared.kind
    annotation: Any = kind.python_type
    limits = {"gt": kind.above, "ge": kind.at_least, "le": kind.at_most, "lt": kind.below}
    if any(limit is not None for limit in limits.values()):
        annotation = Annotated[annotation, Field(**limits)]  # type: ignore[call-overload]
    if kind.check:
        annotation = Annotated[annotation, AfterValidator(kind.check)]
    if declared.default is None:
        annotation = annotation | None
    if kind.parse:
        annotation = Annotated[annotation, BeforeValidator(kind.parse)]
    return annotation


def validate(values: Mapping[str, Any], settings: Mapping[str, Declared]) -> dict[str, Any]:
    """Return `values`, parsed and checked as the `settings` of the same names say. Raise on the first mistake."""
    fields: dict[str, Any] = {}
    for name, declared in settings.items():
        if name in values:
            fields[name] = (pydantic_type(declared), ...)
    config = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())
    model = create_model("Settings", __config__=config, **fields)
    with plain_errors():
        return dict(model(**values))


def normalise_keys(values: Mapping[str, Any], valid_names: Collection[str]) -> dict[str, Any]:
    """Return `values` under the declared spellings of their keys.

    `Max-Train-Sentences` becomes `max_train_sentences`, and `language` becomes `languages`.
    """
    normalised = {}
    for key, value in values.items():
        name = key if key in valid_names else key.strip().lower().replace("-", "_")
        plural = f"{name}s"
        is_singular = plural in valid_names and plural in ALL_SETTINGS and ALL_SETTINGS[plural].has_singular
        # `model = "bert"` means `models`, but a `[model.NAME]` table keeps its name. So do those of `task` and `group`.
        # A mapping of names to loaded networks gives models, and is no table of settings.
        is_table = isinstance(value, Mapping) and not holds_networks(value)
        if is_singular and not is_table:
            name = plural
        if name in normalised:
            raise ValueError(f"{name} is given twice among {join_names(values)}")
        normalised[name] = value
    return normalised


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise a ProbestoreError for the first of the errors that pydantic lists."""
    try:
        yield
    except ValidationError as failure:
        raise _plain_error(failure.errors()[0]) from None


def _plain_error(error: Mapping[str, Any]) -> ProbestoreError:
    """Turn one entry of pydantic's list of errors into a message that names the setting."""
    setting = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        return unknown_setting(setting, ALL_SETTINGS)
    cause = error.get("ctx", {}).get("error")  # What one of our own checks raised.
    if isinstance(cause, ProbestoreError):
        return cause
    if cause:
        return ProbestoreError(f"{setting or 'Settings'}: {cause}.")
    value = error["input"]
    shown = repr(value) if isinstance(value, str | int | float | list | dict) else f"a {type(value).__name__}"
    return ProbestoreError(f"{setting} cannot be {shown}. {error['msg']}.")


def unknown_setting(name: str, valid_names: Iterable[str]) -> ProbestoreError:
    """Return the error for a setting that does not exist. In a table, its `name` is dotted, as in `task.tag.colum`."""
    if name.startswith("task."):
        hint = 'A task has column, unit, metric, where, as in where = {pos = "VERB"}.'
    else:
        close_names = difflib.get_close_matches(name.rpartition(".")[2], list(valid_names), 1)
        hint = f"Did you mean '{close_names[0]}'?" if close_names else "docs/studies.md lists them."
    return ProbestoreError(f"There is no setting '{name}'. {hint}")

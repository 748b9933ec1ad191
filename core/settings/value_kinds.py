"""The kinds of value that a setting can take, and how each is parsed and checked.

`setting_groups.py` gives each setting one of these kinds. `--help` loads both files, so whatever is slow to import
is imported inside the function that needs it.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from probestore.common.spellings import as_list, parse_layers, parse_sizes, split_at_commas
from probestore.core.resources.template_names import check_template
from probestore.core.settings import registry

_COLUMN_ROLES = ("word", "text", "sentence", "document", "split", "index", "pos", "ner", "topic")
_SMALLEST_MEMORY_BYTES = 1000
_GREATEST_STRENGTH = 100


@dataclass(frozen=True)
class ValueKind:
    """How a setting's value gets from what a user gave to what a study (a run's checked settings) holds.

    The steps are: `parse`, then pydantic's conversion to `python_type` within the limits, then `check`.

    Attributes
    ----------
    python_type
        The type of the value that a study holds.
    flag_type
        The type that the flag takes: `list[str]` if it can be repeated, or None if there is no flag.
    parse, check
        Functions that return the value, tidied, or raise ValueError with the remedy.
    above, at_least, at_most, below
        Limits on a number.
    """

    python_type: Any
    flag_type: Any
    parse: Callable[[Any], Any] | None = None
    check: Callable[[Any], Any] | None = None
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    below: float | None = None


def parse_text(value: Any) -> Any:
    """Turn a path or a whole number into text."""
    return str(value) if isinstance(value, Path | int) else value


def parse_keyword(value: Any) -> Any:
    """Turn text such as ` CUDA` into `cuda`."""
    return value.strip().lower() if isinstance(value, str) else value


def parse_names(value: Any) -> list[str]:
    """Turn one name or many into a list with no repeats."""
    names = as_list(value)
    if not all(isinstance(name, str | Path | int) for name in names):
        raise ValueError("give names or paths")
    return list(dict.fromkeys(str(name).strip() for name in names))


def _join_names(value: Any) -> Any:
    """Turn one name, or a list of them, into text such as `anger,fear`. A table may have a comma in a column's name."""
    return None if value is None else ",".join(parse_names(value))


def _check_condition(condition: str) -> str:
    column, _, value = condition.partition("=")
    if not column.strip() or not value.strip():
        raise ValueError(f"'{condition}' is not a column and a value; write it like answer=accept")
    return condition


def _parse_table_of_names(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    parsed = {}
    for key, names in table.items():
        try:
            parsed[key] = parse_names(names)
        except ValueError as error:
            raise ValueError(f"for {key}, {error}") from None
    return parsed


def _parse_data(value: Any) -> Any:
    from probestore.core.resources.python_objects import as_data

    return as_data(value)


def _parse_models(value: Any) -> list[Any]:
    from probestore.core.resources.python_objects import as_models

    return as_models(value)


def _parse_tasks(value: Any) -> list[Any]:
    """Return a list of task names and of analysis objects. The class of an analysis gives one with its defaults."""
    tasks: list[Any] = []
    for task in as_list(value):
        if isinstance(task, str):
            if task.strip() not in tasks:
                tasks.append(task.strip())
        elif registry.is_analysis(task):
            tasks.append(registry.instantiate(task))
        else:
            raise ValueError(f"give names or probestore.Analysis objects, not a {type(task).__name__}")
    return tasks


def _parse_columns(value: Any) -> list[str]:
    """Return the names for a file's columns, from a list or from text such as `_,word,ner`."""
    from probestore.core.resources.names import SKIP_COLUMN

    columns = []
    for entry in as_list(value):
        for name in str(entry).split(","):
            role = name.strip().lower()
            columns.append(role if role in _COLUMN_ROLES else name.strip())

    used = [name.casefold() for name in columns if name != SKIP_COLUMN]
    if "" in columns or len(set(used)) < len(used):
        raise ValueError(
            f"give each column a name of its own, or {SKIP_COLUMN} to skip it, "
            f"such as {SKIP_COLUMN},word,ner,{SKIP_COLUMN}"
        )
    return columns


def _parse_shard(value: Any) -> Any:
    """Turn text such as `1/4`, for one of four parts of an extraction, into `(1, 4)`."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", value)
    if match:
        part, parts = map(int, match.groups())
        if parts > 0 and part <= parts:
            return part, parts
    raise ValueError(f"'{value}' is not a shard; write I/N, such as 1/4, with I at most N")


def _parse_memory(value: Any) -> int | None:
    """Turn text such as `6GB` into a number of bytes."""
    from pydantic import ByteSize, TypeAdapter

    if value is None:
        return None
    size = 0
    # Without this pattern, pydantic would read the 1 of `1,5GB` and drop the rest.
    if re.fullmatch(r"\s*\d*\.?\d+\s*([kmgt]i?b|[kmgtb])?\s*", str(value), re.IGNORECASE):
        size = int(TypeAdapter(ByteSize).validate_python(str(value)))
    # A small number, or text with no unit, was probably meant as gigabytes.
    if size < _SMALLEST_MEMORY_BYTES or (isinstance(value, str) and not value.strip()[-1].isalpha()):
        raise ValueError(f"'{value}' is not an amount of memory; write it like 6GB, 1.5GB or 500MB")
    return size


def _match_names(what: str, names: list[str], valid_names: Collection[str]) -> list[str]:
    """Return each name as `valid_names` spells it, with no repeats.

    Raise for an unknown name. `what`, such as "split", says in the error what sort of name it is.
    """
    from probestore.core.resources.names import resolve_name

    return list(dict.fromkeys(resolve_name(what, name, list(valid_names)) for name in names))


def _check_splits(splits: list[str]) -> list[str]:
    from probestore.core.resources.names import SPLITS

    return _match_names("split", splits, SPLITS)


def _check_poolings(poolings: list[str]) -> list[str]:
    from probestore.core.tasks.units import POOLINGS

    return _match_names("pooling", poolings, POOLINGS["word"])


def check_metric(metric: str) -> str:
    """Return the usual spelling of a probing task's metric."""
    from probestore.core.tasks.task_metrics import AUTO, TASK_METRICS

    return _match_names("metric", [metric], [*TASK_METRICS, AUTO])[0]


def check_unit(unit: str) -> str:
    """Return the usual spelling of a probing task's unit."""
    from probestore.core.tasks.units import UNITS

    return _match_names("unit", [unit], UNITS)[0]


def _check_layers(layers: list[int]) -> list[int]:
    if any(layer < 0 for layer in layers):
        raise ValueError(f"there is no layer {min(layers)}; layers are numbered from 0")
    return layers


def _check_strengths(strengths: list[float]) -> list[float]:
    if not strengths or not all(abs(strength) <= _GREATEST_STRENGTH for strength in strengths):
        raise ValueError(f"give numbers from -{_GREATEST_STRENGTH} to {_GREATEST_STRENGTH}, such as 0.5,1,2")
    return sorted(set(strengths))


def _check_folds(folds: int) -> int:
    if folds == 1:
        raise ValueError("give two folds or more, or 0 for the stored splits")
    return folds


def whole_number(**limits: Any) -> ValueKind:
    """Return the kind of an integer, within limits such as `at_least=1`."""
    return ValueKind(int, int, **limits)


def one_of(*choices: str) -> ValueKind:
    """Return the kind of a word that must be among `choices`, in any letter case."""
    return ValueKind(Literal[choices], str, parse_keyword)


SWITCH = ValueKind(bool, bool)
POSITIVE_NUMBER = ValueKind(float, float, above=0)
STRING = ValueKind(str, str)
TEXT = ValueKind(str, str, parse_text)
KEYWORD = ValueKind(str, str, parse_keyword)
ANYTHING = ValueKind(Any, str)
NAMES = ValueKind(list[str], list[str], parse_names)
JOINED_NAMES = ValueKind(str, str, _join_names)
CONDITION = replace(STRING, check=_check_condition)
TEMPLATE = replace(STRING, check=check_template)
TABLE_OF_NAMES = ValueKind(dict[str, list[str]], None, _parse_table_of_names)
NESTED = ValueKind(Any, None)  # Tables that have settings of their own. `schema.py` gives their exact types.

DATA = ValueKind(Any, str, _parse_data)
MODELS = ValueKind(list[Any], list[str], _parse_models)
TASKS = ValueKind(list[Any], list[str], _parse_tasks)
COLUMNS = ValueKind(list[str], str, _parse_columns)
SPLIT_NAMES = replace(NAMES, check=_check_splits)
POOLING_NAMES = replace(NAMES, check=_check_poolings)
METRIC = replace(STRING, check=check_metric)
LAYERS = ValueKind(list[int], list[str], parse_layers, _check_layers)
SIZES = ValueKind(list[int | str], list[str], parse_sizes)
STRENGTHS = ValueKind(list[float], list[str], split_at_commas, _check_strengths)
LISTED_NAMES = ValueKind(list[str], list[str], split_at_commas)
FOLDS = ValueKind(int, int, check=_check_folds, at_least=0, at_most=20)
SHARD = ValueKind(tuple[int, int], str, _parse_shard)
MEMORY = ValueKind(int, str, _parse_memory)

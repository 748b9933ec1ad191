"""The options that several commands share, and that are not settings of a study."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import singular


class Format(StrEnum):
    """The forms in which a command can print a table."""

    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"


Many = list[str] | None
Store = Annotated[str, Option("--store", help="The store's folder.")]
StoreToRead = Annotated[str, Option("--store", help="The store's folder, or an address such as s3://bucket/study.")]
Study = Annotated[str | None, Option("--study", help="A TOML file or a built-in study. Default: ./study.toml.")]
Force = Annotated[bool, Option("--force", help="Fit and score again even what is stored.")]
Output = Annotated[Format, Option("--format", case_sensitive=False, help="csv and json hold every row.")]
Everything = Annotated[bool, Option("--all", help="Print everything, even if that is over 40 lines.")]
Out = Annotated[Path, Option("--out", help="The folder to write to.")]
OnlyList = Annotated[bool, Option("--dry-run", help="Only list what would be deleted.")]

# These choose among what a store holds.
Task = Annotated[str, Option("--task", "--tasks", help="pos, ner, topic, language, …")]
Corpora = Annotated[Many, Option("--corpus", "--corpora", help="A corpus's name in the store. Takes several.")]
Models = Annotated[Many, Option("--model", "--models", help="A model's name in the store. Takes several.")]
Languages = Annotated[Many, Option("--language", "--languages", help="A code or a name. Takes several.")]
Layers = Annotated[Many, Option("--layer", "--layers", help="Such as 8 or 0,4,8-12. Takes several.")]
Where = Annotated[Many, Option("--where", help="Any other column's value, such as probe=linear. Takes several.")]
_COLUMNS_WITH_FLAGS = {"task", "best", "corpus", "model", "language", "layer", "store", "quiet"}


def parse_where(conditions: Many, further_flags: Sequence[str] = ()) -> dict[str, Any]:
    """Turn `--where` conditions such as `probe=linear` into a list of values for each column.

    A column that has a flag of its own is refused. `further_flags` names those that only this command has.
    """
    values_by_column: dict[str, list[str]] = {}
    for condition in conditions or []:
        column, equals, value = (part.strip() for part in condition.partition("="))
        if not (column and equals and value):
            raise ProbestoreError(f"--where takes a column and a value, such as probe=linear, not '{condition}'.")
        if singular(column) in (*_COLUMNS_WITH_FLAGS, *further_flags):
            raise ProbestoreError(f"Give {column} with --{singular(column)}, not with --where.")
        values_by_column.setdefault(column, []).append(value)
    return values_by_column

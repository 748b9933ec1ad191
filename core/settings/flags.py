"""The command line's flags: those that several commands share, and those that follow from settings."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import singular
from probestore.core.settings.keyword_types import Keyword, keywords_of

_PLUG_IN_SETTINGS = "probestore.plug_in_settings"


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"


Many = list[str] | None
Store = Annotated[Path, Option("--store", help="The store's folder.")]
Study = Annotated[str | None, Option("--study", help="A TOML file or a built-in study. Default: ./study.toml.")]
Force = Annotated[bool, Option("--force", help="Fit and score again even what is stored.")]
Output = Annotated[Format, Option("--format", case_sensitive=False, help="csv and json hold every row.")]
Out = Annotated[Path, Option("--out", help="The folder to write to.")]
OnlyList = Annotated[bool, Option("--dry-run", help="Only list what would be deleted.")]
_Quiet = Annotated[bool, Option("--quiet", "-q", help="Show only warnings and errors.")]

# These choose among what a store holds.
Task = Annotated[str, Option("--task", "--tasks", help="pos, ner, topic, language, …")]
Corpora = Annotated[Many, Option("--corpus", "--corpora", help="A corpus's name in the store; repeatable.")]
Models = Annotated[Many, Option("--model", "--models", help="A model's name in the store; repeatable.")]
Languages = Annotated[Many, Option("--language", "--languages", help="A code or a name; repeatable.")]
Layers = Annotated[Many, Option("--layer", "--layers", help="Such as 8 or 0,4,8-12; repeatable.")]
Where = Annotated[Many, Option("--where", help="Any other column's value, such as probe=linear; repeatable.")]
_HAVE_FLAGS = {"task", "best", "corpus", "model", "language", "layer", "store", "quiet"}


def conditions(where: Many, own_flags: Sequence[str] = ()) -> dict[str, Any]:
    """The values that `--where` gives for each column that has no flag."""
    found: dict[str, list[str]] = {}
    for text in where or []:
        column, equals, value = (part.strip() for part in text.partition("="))
        if not (column and equals and value):
            raise ProbestoreError(f"--where takes a column and a value, such as probe=linear, not '{text}'.")
        if singular(column) in (*_HAVE_FLAGS, *own_flags):
            raise ProbestoreError(f"Give {column} with --{singular(column)}, not with --where.")
        found.setdefault(column, []).append(value)
    return found


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--quiet`, and a flag for each keyword of its `**settings`."""

    @wraps(command)
    def run(context: typer.Context, quiet: bool, **arguments: Any) -> None:
        from probestore.common.messages import quietly

        with quietly(quiet):
            command(**arguments, **context.meta[_PLUG_IN_SETTINGS])

    parameters = inspect.signature(command).parameters.values()
    own = [entry.replace(kind=entry.KEYWORD_ONLY) for entry in parameters if entry.kind is not entry.VAR_KEYWORD]
    settings = [_parameter(name, about) for name, (_, about) in keywords_of(command).items() if about.flags]
    quiet = inspect.Parameter("quiet", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Quiet)
    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    return _taking(run, [context, *settings, *own, quiet])


def _parameter(name: str, about: Keyword) -> inspect.Parameter:
    text = f"{about.help} Repeatable." if about.flag_type == list[str] else about.help
    optional = about.flag_type | None
    annotation = Annotated[optional, Option(*about.flags, help=text, show_default=False)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _taking(function: Any, parameters: list[inspect.Parameter]) -> Any:
    """Typer reads a function's flags from these two."""
    function.__signature__ = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


class Command(TyperCommand):
    """Takes the flags of plug-ins too, and says so when a flag for one value is given twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = {flag for option in self.get_params(ctx) for flag in (*option.opts, *option.secondary_opts)}
        # Plug-ins load slowly, so they are looked for only when a flag is not one of ours.
        unknown = any(word.startswith("--") and word.partition("=")[0].lower() not in known for word in args)
        added = self._plug_in_options() if unknown else []
        self.params += added
        self._point_out_repeats(ctx, args)
        rest = super().parse_args(ctx, args)
        ctx.meta[_PLUG_IN_SETTINGS] = {option.name: ctx.params.pop(option.name) for option in added}
        return rest

    def _point_out_repeats(self, ctx: Any, args: list[str]) -> None:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                from probestore.common.messages import warn

                warn(f"{option.opts[0]} takes one value and is given {times} times, so only the last counts.")

    def _plug_in_options(self) -> list[Any]:
        taken = {option.name for option in self.params}
        if "tasks" not in taken:
            return []
        from probestore.core.settings import registry
        from probestore.core.settings.keyword_writer import offered_by

        added = []
        for name, own in offered_by(list(registry.available().values())).items():
            if name not in taken and own.given.flag and self.name in (*own.commands, "run"):
                kind = {"bool": bool, "list[str]": list[str]}.get(own.given.flag, str)
                added.append(_parameter(name, Keyword(own.help, own.flags, kind)))
        holder = typer.Typer(add_completion=False)
        holder.command()(_taking(lambda **_: None, added))
        return typer.main.get_command(holder).params

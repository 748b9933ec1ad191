"""Giving each command of the command line a flag for each of its settings.

Typer reads a command's flags from its function's signature. `with_flags` adds a parameter there for each declaration
in `setting_groups.py`, and `Command` adds those of plug-ins if the user types a flag that is not built in. A
*plug-in* is an analysis that another package installs.
"""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from probestore.core.settings import registry
from probestore.core.settings.declaring import Declared
from probestore.core.settings.setting_groups import ALL_SETTINGS

_PLUG_IN_VALUES = "probestore.plug_in_settings"  # Where `Command` leaves plug-ins' flag values for `with_flags`.
_KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY
_Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show only warnings and errors.")]


def with_flags(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command's function `--quiet` and, if it takes `**settings`, a flag for each setting of that command."""

    @wraps(function)
    def run(context: typer.Context, quiet: bool, **arguments: Any) -> None:
        from probestore.common.messages import quietly

        with quietly(quiet):
            function(**arguments, **context.meta[_PLUG_IN_VALUES])

    written = dict(inspect.signature(function).parameters)
    parameters = [inspect.Parameter("context", _KEYWORD_ONLY, annotation=typer.Context)]
    if written.pop("settings", None):
        command = function.__name__.replace("_", "-")
        parameters += _flag_parameters(ALL_SETTINGS, command).values()
    parameters += [parameter.replace(kind=_KEYWORD_ONLY) for parameter in written.values()]
    parameters.append(inspect.Parameter("quiet", _KEYWORD_ONLY, default=False, annotation=_Quiet))
    return _with_signature(run, parameters)


def _flag_parameters(settings: Mapping[str, Declared], command: str) -> dict[str, inspect.Parameter]:
    """Return a Typer parameter for each of the `settings` that has a flag in `command`, by name."""
    parameters = {}
    for name, declared in settings.items():
        flag_type = declared.kind.flag_type
        if flag_type is None or not declared.applies_to(command):
            continue
        text = declared.help_with_default
        if flag_type == list[str]:
            text += " Takes several."
        option = typer.Option(*_spellings(name, declared), help=text, show_default=False)
        annotation = Annotated[flag_type | None, option]  # type: ignore[valid-type]
        # A flag that is left out gives None, so that any value in the study file (settings in TOML) stands.
        parameters[name] = inspect.Parameter(name, _KEYWORD_ONLY, default=None, annotation=annotation)
    return parameters


def _spellings(name: str, declared: Declared) -> list[str]:
    """Return the ways to type a setting's flag, such as `--layer` and `--layers`."""
    flag = name.replace("_", "-")
    if declared.kind.flag_type is bool:
        return [f"--{flag}/--no-{flag}"]
    if declared.has_singular:
        return [f"--{flag.removesuffix('s')}", f"--{flag}"]
    return [f"--{flag}"]


def _with_signature(function: Any, parameters: Collection[inspect.Parameter]) -> Any:
    """Make a function show Typer these parameters."""
    function.__signature__ = inspect.Signature(list(parameters))
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


class Command(TyperCommand):
    """A command that takes the flags of plug-ins too, and warns when a flag for one value is given twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the command line, and set the values of plug-ins' flags apart for `with_flags`."""
        # Plug-ins load slowly, so they are looked for only when a flag is not one of ours.
        plug_in_options = self._plug_in_options() if self._has_unknown_flag(ctx, args) else []
        self.params += plug_in_options
        self._warn_of_repeats(ctx, args)
        remaining = super().parse_args(ctx, args)
        ctx.meta[_PLUG_IN_VALUES] = {option.name: ctx.params.pop(option.name) for option in plug_in_options}
        return remaining

    def _has_unknown_flag(self, ctx: Any, args: list[str]) -> bool:
        our_flags: set[str] = set()
        for option in self.get_params(ctx):
            our_flags.update(option.opts, option.secondary_opts)
        typed_flags = {word.partition("=")[0].lower() for word in args if word.startswith("--")}
        return not typed_flags <= our_flags

    def _warn_of_repeats(self, ctx: Any, args: list[str]) -> None:
        *_, typed_options = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(typed_options).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                from probestore.common.messages import warn

                warn(f"{option.opts[0]} takes one value and is given {times} times, so only the last counts.")

    def _plug_in_options(self) -> list[Any]:
        """Return an option for each setting of an installed analysis that applies here and has no flag yet."""
        taken_names = {option.name for option in self.params}
        if "tasks" not in taken_names:  # Then this command runs no analysis.
            return []
        from probestore.core.settings.analysis_settings import settings_of

        parameters: dict[str, inspect.Parameter] = {}
        for analysis in registry.available().values():
            for name, parameter in _flag_parameters(settings_of(analysis), self.name or "").items():
                if name not in taken_names:
                    parameters.setdefault(name, parameter)
        # Typer makes options only from a command's function, so it is given an empty one.
        scratch_app = typer.Typer(add_completion=False)
        scratch_app.command()(_with_signature(lambda **_: None, parameters.values()))
        return typer.main.get_command(scratch_app).params

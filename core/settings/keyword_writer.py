"""Writes what follows from the settings' declarations: `core/settings/keywords.py`, and the table in docs/studies.md.

Editors and mypy read only what is written down, and `--help` cannot wait for the analyses to load. So `make keywords`
runs this after a setting changes, and a test fails until it has.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from probestore.core.settings import registry
from probestore.core.settings.declaring import Declared, Given, declared_by
from probestore.core.settings.registry import Named
from probestore.core.settings.study import Study

COMMANDS = ("extract", "analyse", "audit", "finetune", "erase", "generate", "coverage", "import-vectors", "embed")
_HEAD = '''"""Each call's typed keywords, which are also its command's flags.

`make keywords` writes this from the settings that `core/settings/schema.py` and the analyses declare.
"""
# ruff: noqa: E501

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from probestore.core.settings.keyword_types import Data, Keyword, Layers, Models, Names, Sizes, Tasks, Text
'''
_TABLE = re.compile(r"^\| Setting \|.*\n(?:\|.*\n)+", re.MULTILINE)


@dataclass(frozen=True)
class Offered:
    """A setting, and the commands that take it."""

    setting: Declared
    commands: tuple[str, ...]

    @property
    def given(self) -> Given:
        if given := self.setting.mark(Given):
            return given
        kind = _plain_type(self.setting.annotation)
        if kind is dict:
            return Given("Mapping[str, Any]", flag="")
        if kind in (list, tuple, set, frozenset):
            return Given("Sequence[Any]", "list[str]")
        name = kind.__name__ if kind in (int, float, bool) else "str"
        return Given(name, name)

    @property
    def default(self) -> str:
        value = self.setting.default
        if self.setting.about.default or not isinstance(value, str | int | float):
            return self.setting.about.default
        return {True: "on", False: "off"}[value] if isinstance(value, bool) else str(value)

    @property
    def help(self) -> str:
        return f"{self.setting.about.help} Default: {self.default}." if self.default else self.setting.about.help

    @property
    def flags(self) -> tuple[str, ...]:
        flag = self.setting.name.replace("_", "-")
        if self.given.flag == "bool":
            return (f"--{flag}/--no-{flag}",)
        return (f"--{flag[:-1]}", f"--{flag}") if self.setting.has_singular else (f"--{flag}",)


def _plain_type(annotation: Any) -> Any:
    """`int` for `Annotated[int, …] | None`."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        return _plain_type(next(part for part in get_args(annotation) if part is not NoneType))
    return origin or annotation


def offered_by(analyses: list[Named]) -> dict[str, Offered]:
    """The study's own settings and those of `analyses`, by name."""
    declared = [(setting, "") for setting in Study.own_settings().values()]
    declared += [(setting, analysis.command) for analysis in analyses for setting in declared_by(analysis).values()]
    found: dict[str, Offered] = {}
    for setting, command in declared:
        earlier = found.get(setting.name, Offered(setting, ()))
        commands = {*earlier.commands, *setting.about.commands, command}
        found[setting.name] = Offered(earlier.setting, tuple(name for name in COMMANDS if name in commands))
    return found


def _fields(own: Offered, every: dict[str, Offered]) -> list[str]:
    name, given = own.setting.name, own.given
    if f"{name}s" in every and every[f"{name}s"].setting.has_singular:
        return []  # It shares its name with that one's singular.
    flag = f", {own.flags!r}, {given.flag}" if given.flag else ""
    lines = [f"    {name}: Annotated[{given.keyword} | None, Keyword({own.help!r}{flag})]"]
    if own.setting.has_singular:
        kind, text = given.keyword, f"The same as `{name}`."
        if table := every.get(name[:-1]):
            kind, text = f"{kind} | {table.given.keyword}", f"{text} {table.help}"
        lines.append(f"    {name[:-1]}: Annotated[{kind} | None, Keyword({text!r})]")
    return lines


def _class_name(command: str) -> str:
    return command.title().replace("-", "")


def keywords_source() -> str:
    """A class for each set of commands that share settings, and one for each call that gathers its sets."""
    every = offered_by(registry.built_in())
    sets: dict[tuple[str, ...], list[str]] = {}
    for own in every.values():
        sets.setdefault(own.commands, []).extend(_fields(own, every))
    names = {commands: "_For" + "".join(map(_class_name, commands)) for commands in sets}
    classes = ["\n".join([f"class {names[key]}(TypedDict, total=False):", *lines]) for key, lines in sets.items()]
    for command in (*COMMANDS, "run"):
        bases = [name for commands, name in names.items() if command in (*commands, "run")]
        classes.append(f"class {_class_name(command)}({', '.join(bases)}):\n    pass")
    return "\n\n".join([_HEAD, *(f"{text}\n" for text in classes)])


def with_table(page: str) -> str:
    """The manual's page, with its table of settings written anew."""
    rows = ["| Setting | | Default | Commands |", "|---|---|---|---|"]
    for name, own in offered_by(registry.built_in()).items():
        rows.append(f"| `{name}` | {own.setting.about.help} | {own.default} | {', '.join(own.commands)} |")
    return _TABLE.sub(lambda _: "\n".join([*rows, ""]), page, count=1)


if __name__ == "__main__":
    manual = Path("docs/studies.md")
    Path("core/settings/keywords.py").write_text(keywords_source(), "utf-8")
    manual.write_text(with_table(manual.read_text("utf-8")), "utf-8")

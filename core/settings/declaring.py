"""The two ways to describe a setting: `Declared` for the built-in ones, and `Setting` for a user's analysis."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from probestore.core.settings.value_kinds import ValueKind


@dataclass(frozen=True)
class Declared:
    """All that is known of one setting. Its key in a TOML study file, its Python keyword and its flag follow.

    Attributes
    ----------
    kind
        How its value is parsed and checked.
    help
        What it does, for `--help` and the call's docstring.
    commands
        The commands that it applies to. `run` takes every setting.
    default
        Its value if none is given. If this is None, the setting also accepts None.
    default_text
        The default in words, where the value would not explain itself.
    has_singular
        Whether its name also works without the final s, as `language` does for `languages`.
    """

    kind: ValueKind
    help: str
    _: KW_ONLY
    commands: tuple[str, ...]
    default: Any = None
    default_text: str = ""
    has_singular: bool = False

    def applies_to(self, command: str) -> bool:
        return command == "run" or command in self.commands

    @property
    def shown_default(self) -> str:
        """The default as users read it, or "" if there is nothing to say."""
        if self.default_text:
            return self.default_text
        if isinstance(self.default, bool):
            return "on" if self.default else "off"
        if isinstance(self.default, str | int | float):
            return str(self.default)
        return ""

    @property
    def help_with_default(self) -> str:
        return f"{self.help} Default: {self.shown_default}." if self.shown_default else self.help


@dataclass(frozen=True)
class Setting:
    """Describes a setting of your own analysis. Put it in the annotation of the field.

    Parameters
    ----------
    help
        What the setting does, for `--help`.
    default
        The default in words, where its value would not explain itself.
    commands
        Further commands that it applies to. It always applies to the command that runs the analysis.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from typing import Annotated
    >>> from probestore.analysis import Analysis, Setting
    >>> @dataclass(frozen=True)
    ... class Anisotropy(Analysis):
    ...     pairs: Annotated[int, Setting("How many pairs of sentences to draw.")] = 1000
    >>> Anisotropy(pairs=50).pairs
    50
    """

    help: str
    default: str = ""
    commands: tuple[str, ...] = ()

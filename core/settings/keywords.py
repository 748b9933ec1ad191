"""List the keywords that a public call takes, with their types and help, for its signature and docstring.

Each comes from a setting that `setting_groups.py` declares. `flags.py` does the same job for the command line.
"""

from typing import Any, NamedTuple, get_args

from probestore.core.settings.setting_groups import ALL_SETTINGS, AllKeywords


class Keyword(NamedTuple):
    """A keyword of a Python call, as `help()` shows it."""

    annotation: Any
    help: str


def keywords_of(command: str) -> dict[str, Keyword]:
    """Return the keywords that the settings give to a command's Python call, singulars included."""
    keywords = {}
    for name, declared in ALL_SETTINGS.items():
        if name in keywords or not declared.applies_to(command):
            continue
        keywords[name] = Keyword(_keyword_type(name), declared.help_with_default)
        if declared.has_singular:
            singular = name.removesuffix("s")
            text = f"The same as `{name}`."
            if singular in ALL_SETTINGS:  # `task`, `model` and `group` are also the names of tables.
                text += f" {ALL_SETTINGS[singular].help}"
            keywords[singular] = Keyword(_keyword_type(singular), text)
    return keywords


def _keyword_type(name: str) -> Any:
    annotation = AllKeywords.__annotations__[name]
    return get_args(annotation)[0] if name in ALL_SETTINGS else annotation

"""Match the files that a glob for `--data` names, such as `news/*/train.csv` or `news/{train,test_v2}.csv`."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

_WILDCARD = re.compile(r"[*?\[]|\{.*,.*\}")
_ALTERNATIVES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def find_fixed_part(path: Path) -> Path:
    """Return the folder in which a glob starts to vary. A path that exists, or has no wildcard, is returned whole."""
    if not _WILDCARD.search(str(path)) or path.exists():
        return path
    # A folder that exists is taken as it is named, even with a bracket in its name.
    return next(folder for folder in path.parents if folder.exists() or not re.search(r"[*?\[{]", str(folder)))


def is_pattern(path: Path) -> bool:
    return find_fixed_part(path) != path


def expand_pattern(pattern: Path) -> set[Path]:
    """Return the files and folders that match a glob, in which `{a,b}` stands for either `a` or `b`."""
    folder = find_fixed_part(pattern)
    matches: set[Path] = set()
    for plain_pattern in _expand_braces(pattern.relative_to(folder).as_posix()):
        names = glob.glob(plain_pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        matches.update(folder / name for name in names)
    return matches


def _expand_braces(pattern: str) -> list[str]:
    match = _ALTERNATIVES.search(pattern)
    if not match:
        return [pattern]
    patterns = []
    for alternative in match[1].split(","):
        patterns += _expand_braces(pattern[: match.start()] + alternative + pattern[match.end() :])
    return patterns


def format_pattern(folder: Path, paths: Iterable[Path]) -> str:
    """Return a glob that matches just these paths within `folder`."""
    names = []
    for path in paths:
        escaped = glob.escape(path.relative_to(folder).as_posix())
        names.append(re.sub(r"[{,}]", "?", escaped))
    if len(names) == 1:
        return str(folder / f"{names[0]}")
    return str(folder / f"{{{','.join(names)}}}")

"""The manual's plug-in, installed as pip would leave it."""

import sys
import tomllib
from contextlib import contextmanager

import pytest
from made import REPOSITORY, blocks, write

PAGE = REPOSITORY / "docs/own-analysis.md"
SOURCE, USE, PLANNED = blocks(PAGE, "python")


@contextmanager
def installed(folder, source=SOURCE):
    ((group, entries),) = tomllib.loads(*blocks(PAGE, "toml"))["project"]["entry-points"].items()
    write(folder / "anisotropy.py", source)
    write(folder / "anisotropy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: anisotropy\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in entries.items())]
    write(folder / "anisotropy-1.dist-info/entry_points.txt", "\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        try:
            yield
        finally:
            sys.modules.pop("anisotropy", None)

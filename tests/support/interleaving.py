"""Letting a writer act between any two of a reader's steps, which threads would do only now and then."""

import io
import os
import shutil
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from probestore import ProbestoreError

_ACCESSES = [(os, "stat"), (os, "scandir"), (os, "listdir"), (io, "open")]


@contextmanager
def before_each_access(root, act):
    """Call `act` with the number of each look at a file or folder inside `root`, just before it."""
    numbers, inside = count(), f"{root.absolute()}{os.sep}"

    def watched(access):
        def call(path=".", *arguments, **keywords):
            if isinstance(path, str | Path) and str(Path(path).absolute()).startswith(inside):
                act(next(numbers))
            return access(path, *arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module, name in _ACCESSES:
            patch.setattr(module, name, watched(getattr(module, name)))
        yield


def outcomes(root, read, write):
    """What `read` returns, or its ProbestoreError, with all of `write` just before each of its accesses in turn.

    `write` runs once. The store as it was and as it became then change places, which takes no time.
    """
    other = Path(shutil.copytree(root, root.with_name("other-state")))
    write()

    def swap():
        aside = root.rename(root.with_name("aside"))
        other.rename(root)
        aside.rename(other)

    def read_with_the_write_at(step):
        try:
            with before_each_access(root, lambda number: number == step and swap()):
                return read()
        except ProbestoreError as error:
            return error

    swap()
    steps, found = [], []
    with before_each_access(root, steps.append):
        read()
    for step in steps:
        found.append(read_with_the_write_at(step))
        swap()
    assert found
    return found

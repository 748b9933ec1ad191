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

    `write` runs once. The store as it was and as it became then change places, which takes no time. The last
    outcome is that of an undisturbed read.
    """
    other = Path(shutil.copytree(root, root.with_name("other-state")))
    write()

    def swap():
        aside = root.rename(root.with_name("aside"))
        other.rename(root)
        aside.rename(other)

    def write_if_due(number):
        if number == len(found):
            swap()
            written.append(number)

    found, written = [], []
    while len(written) == len(found):  # Until a read ends before the write is due.
        swap()
        try:
            with before_each_access(root, write_if_due):
                outcome = read()
        except ProbestoreError as error:
            outcome = error
        found.append(outcome)
    assert written
    assert not isinstance(found[-1], ProbestoreError)
    return found

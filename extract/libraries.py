"""Keeping other libraries quiet while a call runs, and leaving them as they were afterwards."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

# Each library is quieted only when first used, since importing it takes seconds that a rerun does not need.
_undo: list[Callable[[], object]] = []


@contextmanager
def restored() -> Iterator[None]:
    """On leaving, put back whatever was quieted meanwhile."""
    earlier = len(_undo)
    try:
        yield
    finally:
        while len(_undo) > earlier:
            _undo.pop()()


def afterwards(action: Callable[[], object]) -> None:
    """Do something when the call ends."""
    _undo.append(action)


def set_level(logger: logging.Logger, level: int) -> None:
    """Set a library's log level until the call ends."""
    _undo.append(partial(logger.setLevel, logger.level))
    logger.setLevel(level)


def quiet(library: Any) -> None:
    """Silence the log and the progress bars of `transformers` or `datasets`, and of the hub's client."""
    from huggingface_hub import utils as hub

    if hub.are_progress_bars_disabled():  # transformers switches these on and off with its own.
        _undo.append(hub.disable_progress_bars)
    for name in (library.__name__, "huggingface_hub", "accelerate"):
        set_level(logging.getLogger(name), logging.ERROR)
    if library.logging.is_progress_bar_enabled():
        _undo.append(library.logging.enable_progress_bar)
        library.logging.disable_progress_bar()

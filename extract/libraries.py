"""Changing other libraries' settings while a call runs, and leaving them as they were afterwards."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn
from unittest import mock

from probestore.common.errors import ProbestoreError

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


def set_default_variable(name: str, value: str) -> None:
    """Set an environment variable until the call ends, unless it is set already."""
    if name not in os.environ:
        os.environ[name] = value
        _undo.append(partial(os.environ.pop, name, None))


def forbid_hub_kernels() -> None:
    """Keep transformers from downloading compiled code until the call ends, unless USE_HUB_KERNELS asks for that."""
    set_default_variable("USE_HUB_KERNELS", "0")
    from transformers.integrations import hub_kernels
    from transformers.utils import ENV_VARS_TRUE_VALUES

    if os.environ["USE_HUB_KERNELS"].upper() not in ENV_VARS_TRUE_VALUES:
        # RWKV and some quantisers fetch theirs whatever that variable says.
        patch = mock.patch.object(hub_kernels, "get_kernel_hub", _refuse_kernel, create=True)
        patch.start()
        _undo.append(patch.stop)


def _refuse_kernel(name: str, *_: object, **__: object) -> NoReturn:
    raise ProbestoreError(
        f"This model needs the kernel {name}, which is code from the hub. To allow it, set USE_HUB_KERNELS=1."
    )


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

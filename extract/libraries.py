"""Change other libraries' global settings for the length of one probestore call, and then put them back.

Every public call runs inside `restoring_settings()`. Code within it can silence a logger, set an environment variable
or register a clean-up, and all of that is undone when the call ends. So a user's notebook is left as it was.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn
from unittest import mock

from probestore.common.errors import ProbestoreError

# What to do when the call ends, oldest first. A library is changed only once it is needed, and not at the start,
# because importing it just to silence it takes seconds, and a call whose results are all stored may never use it.
_clean_ups: list[Callable[[], object]] = []


@contextmanager
def restoring_settings() -> Iterator[None]:
    """When the block ends, undo the changes that this module made during it, the latest first."""
    outer_count = len(_clean_ups)
    try:
        yield
    finally:
        while len(_clean_ups) > outer_count:
            clean_up = _clean_ups.pop()
            clean_up()


def when_call_ends(action: Callable[[], object]) -> None:
    """Run `action` when the call ends."""
    _clean_ups.append(action)


def set_level(logger: logging.Logger, level: int) -> None:
    """Set a library's log level until the call ends."""
    when_call_ends(partial(logger.setLevel, logger.level))
    logger.setLevel(level)


def set_default_variable(name: str, value: str) -> None:
    """Set an environment variable until the call ends, unless it is set already."""
    if name not in os.environ:
        os.environ[name] = value
        when_call_ends(partial(os.environ.pop, name, None))


def forbid_hub_kernels() -> None:
    """Keep transformers from downloading compiled code until the call ends, unless USE_HUB_KERNELS asks for that.

    A *kernel* is a compiled routine, such as a fast attention, that transformers can fetch from the Hugging Face Hub.
    """
    set_default_variable("USE_HUB_KERNELS", "0")
    from transformers.integrations import hub_kernels

    if not allows_hub_kernels():
        # RWKV and some quantisers download their kernels whatever that variable says.
        patch = mock.patch.object(hub_kernels, "get_kernel_hub", _refuse_kernel, create=True)
        patch.start()
        when_call_ends(patch.stop)


def allows_hub_kernels() -> bool:
    """Return whether the user has asked for kernels from the hub."""
    from transformers.utils import ENV_VARS_TRUE_VALUES

    return os.environ.get("USE_HUB_KERNELS", "").upper() in ENV_VARS_TRUE_VALUES


def _refuse_kernel(name: str, *_: object, **__: object) -> NoReturn:
    raise ProbestoreError(
        f"This model needs the kernel {name}, which is code from the hub. To allow it, set USE_HUB_KERNELS=1."
    )


def silence(library: Any) -> None:
    """Silence the log and the progress bars of a library, and of the hub's client, until the call ends.

    `library` is the module `transformers` or `datasets`.
    """
    from huggingface_hub import utils as hub

    # When the call ends, switching transformers' bars back on switches the hub's on too. So if the user had the hub's
    # off, they are switched off again after that.
    if hub.are_progress_bars_disabled():
        when_call_ends(hub.disable_progress_bars)
    for name in (library.__name__, "huggingface_hub", "accelerate"):
        set_level(logging.getLogger(name), logging.ERROR)
    if library.logging.is_progress_bar_enabled():
        when_call_ends(library.logging.enable_progress_bar)
        library.logging.disable_progress_bar()

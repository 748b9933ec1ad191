"""Messages and progress bars. Messages go through the `probestore` logger, and show in a terminal or a notebook."""

import logging
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from tqdm import tqdm

_SECONDS_BETWEEN_LOG_LINES = 20
_SECONDS_BETWEEN_REDRAWS = 0.5

# Markup is off because messages quote users' text.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_shown_warnings: set[str] = set()  # By `warn_once`.


class _ConsoleHandler(logging.Handler):
    """Shows messages, unless the user's program has set up logging that shows them."""

    def emit(self, record: logging.LogRecord) -> None:
        if _program_logs_to_console():
            return
        prefix, colour = _prefix_and_colour(record.levelno)
        with tqdm.external_write_mode(nolock=True):  # Clears any progress bar, and draws it again below.
            if _console.is_jupyter:
                # A notebook shows all of standard error as an alarm, and rich would give each line a box of its own.
                print(prefix + record.getMessage(), file=sys.stderr if prefix else sys.stdout, flush=True)
            else:
                _console.print(prefix + record.getMessage(), style=colour)


def _prefix_and_colour(level: int) -> tuple[str, str | None]:
    if level >= logging.ERROR:
        return "Error: ", "red"
    if level >= logging.WARNING:
        return "Warning: ", "yellow"
    return "", None


def _program_logs_to_console() -> bool:
    handlers = _logger.handlers + (logging.root.handlers if _logger.propagate else [])
    return any(getattr(handler, "stream", None) in (sys.stdout, sys.stderr) for handler in handlers)


_logger = logging.getLogger("probestore")
_logger.addHandler(_ConsoleHandler())
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


def say(message: str) -> None:
    _logger.info(message)


def warn(message: str) -> None:
    _logger.warning(message)


def warn_once(message: str) -> None:
    """Warn, unless this process has already shown the same warning."""
    if message not in _shown_warnings and _logger.isEnabledFor(logging.WARNING):
        _shown_warnings.add(message)
        warn(message)


def complain(message: str) -> None:
    """Show an error, without raising it."""
    _logger.error(message)


@contextmanager
def quietly(quiet: bool, with_warnings: bool = True) -> Iterator[None]:
    """If `quiet`, show only errors inside the block, and warnings if `with_warnings`."""
    level = _logger.level
    if quiet:
        _logger.setLevel(max(level, logging.WARNING if with_warnings else logging.ERROR))
    try:
        yield
    finally:
        _logger.setLevel(level)


def is_quiet() -> bool:
    """Return whether only warnings and errors are shown."""
    return not _logger.isEnabledFor(logging.INFO)


def counted(number: int, noun: str) -> str:
    """Return a count with its noun, such as `1 word` or `1,200 words`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def size_in_words(size: float) -> str:
    """Return a number of bytes as text, such as `1.5 GB`."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[float], None]]:
    """Show progress towards `total`, and yield the function that adds an amount of finished work.

    A terminal or a notebook gets a bar. A log file gets the description, and then an occasional line.
    """
    options: dict[str, Any] = {
        "bar_format": "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left",
        "mininterval": _SECONDS_BETWEEN_REDRAWS,
        "disable": not _logger.isEnabledFor(logging.INFO),
    }
    if _console.is_jupyter:
        # tqdm's notebook bar would need ipywidgets, and is lost when the notebook is saved. Text is not.
        options |= {"file": sys.stdout, "position": 0}
    elif not _console.is_terminal:
        say(description)
        options |= {
            "bar_format": "{desc}: {percentage:.0f}%, about {remaining} left",
            "mininterval": _SECONDS_BETWEEN_LOG_LINES,
            "delay": _SECONDS_BETWEEN_LOG_LINES,
            "file": _LogLines(),
            "position": 0,
            "leave": False,
        }
    # The time left follows from the mean speed so far, since pieces of work differ widely in cost.
    with tqdm(desc=description, total=total, miniters=0, maxinterval=math.inf, smoothing=0, **options) as bar:

        def advance(amount: float) -> None:
            if amount:  # With nothing done, no time left could be shown.
                bar.update(min(amount, total - bar.n))  # Fractions can add up to a little over the total.

        yield advance
        bar.n = total


class _LogLines:
    """Stands in for tqdm's output file, and logs each state of the bar as a line."""

    def write(self, text: str) -> None:
        if text.strip():
            say(text.strip())

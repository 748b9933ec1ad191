"""Messages and progress. They go through the `probestore` logger, and show on standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LOG_LINES = 20

# Markup is off because messages quote users' text.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Shows messages, unless the program has set up logging that shows them."""

    def emit(self, record: logging.LogRecord) -> None:
        if _program_logs_to_console():
            return
        if record.levelno >= logging.ERROR:
            _console.print(f"Error: {record.getMessage()}", style="red")
        elif record.levelno >= logging.WARNING:
            _console.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            _console.print(record.getMessage())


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


@cache
def warn_once(message: str) -> None:
    warn(message)


def complain(message: str) -> None:
    _logger.error(message)


@contextmanager
def quietly(quiet: bool) -> Iterator[None]:
    """If `quiet`, show only warnings and errors meanwhile."""
    level = _logger.level
    if quiet:
        _logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        _logger.setLevel(level)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def size_in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[float], None]]:
    """Show a bar in a terminal and an occasional line in a log. Yields a function that advances it."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=_console,
        disable=not (_console.is_terminal and _logger.isEnabledFor(logging.INFO)),
        redirect_stdout=False,
    )
    task = bar.add_task(description, total=total)
    started = logged = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal logged
        bar.advance(task, amount)
        now, done = time.monotonic(), bar.tasks[0].completed
        if bar.disable and done and now - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = now
            left = timedelta(seconds=round((now - started) * max(total - done, 0) / done))
            say(f"{description}: {done / total:.0%}, about {left} left")

    if bar.disable:
        say(description)
        yield advance
    else:
        with bar:
            yield advance

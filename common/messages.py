"""Messages and progress. They go through the `probestore` logger, and show on standard error or in a notebook."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from functools import cache
from html import escape

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LOG_LINES = 20
_SECONDS_BETWEEN_REDRAWS = 0.5
_MARKS = {logging.ERROR: ("Error: ", "red"), logging.WARNING: ("Warning: ", "yellow")}

# Markup is off because messages quote users' text.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Shows messages, unless the program has set up logging that shows them."""

    def emit(self, record: logging.LogRecord) -> None:
        if _program_logs_to_console():
            return
        prefix, style = next((own for level, own in _MARKS.items() if record.levelno >= level), ("", None))
        if _console.is_jupyter:
            # A notebook shows all of standard error as an alarm, and rich would give each line a box of its own.
            print(prefix + record.getMessage(), file=sys.stderr if prefix else sys.stdout, flush=True)
        else:
            _console.print(prefix + record.getMessage(), style=style)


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


def progress(description: str, total: int) -> AbstractContextManager[Callable[[float], None]]:
    """Show a bar in a terminal or a notebook, and an occasional line in a log. Yields a function that advances it."""
    in_notebook = _console.is_jupyter and _logger.isEnabledFor(logging.INFO)
    return _notebook_bar(description, total) if in_notebook else _console_bar(description, total)


def _time_left(elapsed: float, done: float, total: int) -> timedelta:
    return timedelta(seconds=round(elapsed * max(total - done, 0) / done))


@contextmanager
def _notebook_bar(description: str, total: int) -> Iterator[Callable[[float], None]]:
    """One output that is redrawn. rich's would need ipywidgets, and is lost when the notebook is saved."""
    from IPython.display import display

    done = 0.0
    started = redrawn = time.monotonic()

    def drawn(note: str) -> dict[str, str]:
        share = min(done / total, 1) if total else 1
        bar = f'{escape(description)} <progress value="{share:.3f}"></progress> {share:.0%}{note}'
        return {"text/html": bar, "text/plain": f"{description}: {share:.0%}{note}"}

    def advance(amount: float) -> None:
        nonlocal done, redrawn
        done, now = done + amount, time.monotonic()
        if done > 0 and now - redrawn > _SECONDS_BETWEEN_REDRAWS:
            redrawn = now
            output.update(drawn(f", about {_time_left(now - started, done, total)} left"), raw=True)

    output = display(drawn(""), raw=True, display_id=True)
    try:
        yield advance
        done = total
    finally:
        output.update(drawn(f" in {timedelta(seconds=round(time.monotonic() - started))}"), raw=True)


@contextmanager
def _console_bar(description: str, total: int) -> Iterator[Callable[[float], None]]:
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
            say(f"{description}: {done / total:.0%}, about {_time_left(now - started, done, total)} left")

    if bar.disable:
        say(description)
        yield advance
    else:
        with bar:
            yield advance

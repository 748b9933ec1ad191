"""Messages and progress, on standard error."""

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


def say(message: str) -> None:
    _console.print(message)


def warn(message: str) -> None:
    _console.print(f"Warning: {message}", style="yellow")


@cache
def warn_once(message: str) -> None:
    warn(message)


def complain(message: str) -> None:
    _console.print(f"Error: {message}", style="red")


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
        disable=not _console.is_terminal,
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

"""Print each task's short answer: a heading, one table, and the command that gives more.

A *declaration* is an analysis's description of itself as data. `folder` is the store's folder as the user typed it.
"""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.messages import is_quiet
from probestore.core.resources.display_names import use_display_names
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import OF, TRAIN_SAMPLE
from probestore.reports import figure_facts
from probestore.reports.formats.plain_text import choose_line_width
from probestore.reports.labels import display_name_of, has_values, label_for, lower_first_word
from probestore.reports.probe_scores import with_probe_scores
from probestore.reports.terminal.printing import MAX_LINES, note_sample_corpus, print_warnings, wrap, write
from probestore.reports.terminal.score_layouts import Layout, lay_out_scores
from probestore.reports.warning_groups import list_result_warnings
from probestore.store.query import Reader

_DEFAULT_STORE = Path("features")
_MAX_MODELS_TO_TEST = 4  # With more, the user chooses the pairs.


@dataclass(frozen=True)
class Answer:
    """A task's heading and table, and whether they show every result that they were made from."""

    text: str
    is_whole: bool


def format_answer(results: pd.DataFrame, declaration: Declaration) -> Answer:
    """Return a task's heading, its question, its one table, and a line on what that leaves out."""
    layout = lay_out_scores(results, declaration, choose_line_width())
    text = wrap(_describe(results, declaration, layout))
    if declaration.finding and declaration.finding.question:
        text += wrap(declaration.finding.question)
    if layout.grid_caption:
        text += wrap(f"Cells: {layout.grid_caption}.")
    text += "".join(f"{line}\n" for line in layout.lines)
    if layout.shown < layout.total:
        note = f"Left out: {layout.total - layout.shown:,} of {layout.total:,} results."
        if has_values(results, "series"):
            note += " Each series keeps its best and its last step."
        text += wrap(note)
    return Answer(text, is_whole=layout.shown == layout.total and not layout.grid_caption)


def _describe(results: pd.DataFrame, declaration: Declaration, layout: Layout) -> str:
    """Return a heading such as "Topics: mBERT, mean pooling, test split, 95% intervals"."""
    constants = dict(layout.constants)
    constants.pop(OF.name, None)  # The title names it.
    constants.setdefault("pooling", figure_facts.find_only_pooling(results))
    if "pivot" in results and results["pivot"].nunique() == 1:
        constants["pivot"] = display_name_of("language", results["pivot"].iloc[0])
    if "split" in results and results["split"].nunique() == 1:
        constants["split"] = results["split"].iloc[0]
    if constants.get("coverage") == "seen":  # The usual case.
        del constants["coverage"]

    phrases = [_describe_constant(name, value, declaration) for name, value in constants.items() if value]
    if layout.has_intervals:
        has_one_seed = "seeds" in results and (results["seeds"] == 1).any()
        phrases.append("95% intervals (seeds not covered)" if has_one_seed else "95% intervals")
    title = figure_facts.describe_task(results, declaration)
    return f"{title}: {', '.join(phrases)}" if phrases else title


def _describe_constant(name: str, value: str, declaration: Declaration) -> str:
    if name in ("model", "language", "corpus", "group"):
        return value
    if name in ("pooling", "split"):
        return f"{value} {name}"
    if name == "coverage":
        return f"{value} in training"
    return f"{lower_first_word(label_for(name, declaration))} {value}"


def show_answers(
    by_task: Sequence[pd.DataFrame],
    store: Reader,
    folder: str | Path,
    list_notes: Callable[[pd.DataFrame], Iterator[str]] | None = None,
) -> None:
    """Print the answer of each task that a command ran, and then the warnings of all of them.

    `list_notes` yields further lines to print under a task's table.
    """
    all_warnings = []
    room = MAX_LINES * len(by_task) - 1  # One line may go to the note on the sample corpus.
    with use_display_names(store.path):
        for position, results in enumerate(by_task):
            declaration = store.declaration(results["task"].iloc[0])
            results, answer = _answer_at_any_layers(results, declaration, store)
            text = "\n" if position > 0 else ""
            text += answer.text + "".join(list_notes(results) if list_notes else [])
            text += f"More: {_command_for_more(results, declaration, answer, folder)}\n"
            write(text)
            room -= text.count("\n")
            warnings = list_result_warnings(results, declaration)
            if len(by_task) > 1:
                warnings = [replace(warning, place=f"{warning.place} ({declaration.name})") for warning in warnings]
            all_warnings += warnings
        note_sample_corpus(by_task)
        print_warnings(all_warnings, min(room, MAX_LINES // 2), "The command for more prints them.")


def show_findings(store: Reader, folder: str | Path) -> None:
    """Print the answer of each task on the report's first screen, after `run`.

    They go to standard error, since `run` gives only the page's path as its output.
    """
    if is_quiet():
        return
    declarations = [store.declaration(task) for task in store.tasks()]
    by_task = []
    for declaration in sorted(declarations, key=lambda declaration: declaration.position):
        if declaration.finding:
            with suppress(ProbestoreError):  # It has no current results, or only some on samples of train.
                by_task.append(store.results(declaration.name, best=True))
    with redirect_stdout(sys.stderr):
        show_answers(by_task, store, folder)


def _answer_at_any_layers(
    results: pd.DataFrame, declaration: Declaration, store: Reader
) -> tuple[pd.DataFrame, Answer]:
    """Return the rows to show, and their answer. `erase` gives every layer, and keeps the best if those are many."""
    # An analysis that is about a probing task, such as erasure, also shows that task's probe scores.
    answer = format_answer(*with_probe_scores(store, results, declaration))
    if answer.is_whole or declaration.command == "analyse" or not _has_several_layers(results, declaration):
        return results, answer
    where = {name: results[name].unique().tolist() for name in (OF.name, "corpus", "model", "language", "layer")}
    best = store.results(declaration.name, best=True, **where)
    text = format_answer(*with_probe_scores(store, best, declaration)).text
    return best, Answer(text + "Left out: all but the layers that were best on dev.\n", is_whole=True)


def _has_several_layers(results: pd.DataFrame, declaration: Declaration) -> bool:
    """Return whether any one model and language has rows for several layers."""
    if "layer" not in results or OF.name not in results:
        return False
    keys = [name for name in declaration.dimension_names if name in results and name != "layer"]
    return bool(results.groupby(keys, dropna=False)["layer"].nunique().max() > 1)


def _command_for_more(results: pd.DataFrame, declaration: Declaration, answer: Answer, folder: str | Path) -> str:
    """Return the command that prints the rest of a table that was cut, or else every layer."""
    arguments = ["results", "--task", declaration.name]
    # An analysis with `main_rows` has many more rows, such as one for each pair of layers. `--best` would leave out the
    # results from samples of train.
    wants_best = not answer.is_whole or declaration.main_rows
    if wants_best and not has_values(results, TRAIN_SAMPLE.name):
        arguments.append("--best")
    return _format_command([*arguments, "--all"], folder)


def _format_command(arguments: Sequence[str], folder: str | Path) -> str:
    """Return a command that can be pasted into a shell. It is never wrapped, since that would break it."""
    if Path(folder) == _DEFAULT_STORE:
        return shlex.join(["probestore", *arguments])
    return shlex.join(["probestore", *arguments, "--store", str(folder)])


def show_likelihood(rows: pd.DataFrame, store: Reader, folder: str | Path) -> None:
    """Print the scores from `api.likelihood`, with the commands for their categories and their paired tests."""

    def list_commands(results: pd.DataFrame) -> Iterator[str]:
        task = results["task"].iloc[0]
        if (results["metric"] == "category_accuracy").any():
            arguments = ["results", "--task", task, "--where", "metric=category_accuracy", "--all"]
            yield f"By category: {_format_command(arguments, folder)}\n"
        for _, rivals in results.groupby("scoring", sort=False):  # A causal model never meets a masked one.
            models = rivals["model"].unique()
            if 1 < len(models) <= _MAX_MODELS_TO_TEST:
                arguments = ["compare", "--task", task]
                for model in models:
                    arguments += ["--model", model]
                yield f"Paired tests: {_format_command(arguments, folder)}\n"

    by_task = [results for _, results in rows.groupby("task", sort=False)]
    show_answers(by_task, store, folder, list_commands)


def show_steering(rows: pd.DataFrame, store: Reader, folder: str | Path) -> None:
    """Print the scores from `api.steer`, and what they do not show."""
    note = "Layer and strength were chosen on dev. None of this measures meaning: read the report's samples."
    show_answers([rows], store, folder, lambda results: iter([wrap(note)]))

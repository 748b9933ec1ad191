"""Print what `results`, `compare` and `audit` return: all of it if that is short or asked for, and else a short table.

A *declaration* is an analysis's description of itself as data, and its `finding` says how to lay out a grid of its best
scores.
"""

import math
from collections.abc import Callable, Sequence

import pandas as pd

from probestore.common.errors import suppress_unless_unreadable
from probestore.common.text_columns import as_text
from probestore.core.resources.display_names import use_display_names
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import ONE_SEED
from probestore.reports import figure_facts, formats, tables
from probestore.reports.formats.column_widths import Column
from probestore.reports.formats.plain_text import choose_line_width
from probestore.reports.labels import declaration_of, display_name_of, label_for
from probestore.reports.probe_scores import with_probe_scores
from probestore.reports.tables.comparisons import format_p_value, unlabelled_comparison
from probestore.reports.terminal.answers import format_answer
from probestore.reports.terminal.cutting import choose_rows, find_rows_to_keep
from probestore.reports.terminal.printing import (
    ALL_FLAG_NOTE,
    MAX_LINES,
    count_warning_lines,
    format_table,
    note_sample_corpus,
    print_warnings,
    wrap,
    write,
)
from probestore.reports.terminal.short_tables import ShortTable
from probestore.reports.warning_groups import LocatedWarning, list_comparison_warnings, list_result_warnings
from probestore.store.query import Reader

_ReadRows = Callable[[], pd.DataFrame]


def show_results(
    results: pd.DataFrame, store: Reader, form: str, everything: bool, read_best: _ReadRows | None
) -> None:
    """Print the rows from `api.results`, and their warnings.

    `read_best` returns the best layers' rows of the same query. It is None if `results` are those already.
    """
    declaration = store.declaration(results["task"].iloc[0])
    with use_display_names(store.path):
        shown = results
        shown_declaration = declaration
        if form == "table":  # An analysis about a probing task, such as erasure, also shows that task's probe scores.
            shown, shown_declaration = with_probe_scores(store, results, declaration)
        if _print_in_full(shown, shown_declaration, form, everything, best=read_best is None):
            return
        best = _read_if_any(read_best) if "layer" in results else None
        if best is None:
            _print_in_short(shown, shown_declaration, "This is the short table.")
        else:
            note = f"Shown: only {declaration.layer_rule}."
            _print_in_short(*with_probe_scores(store, best, declaration), note)


def _read_if_any(read_best: _ReadRows | None) -> pd.DataFrame | None:
    """Return the best layers' rows. There are none if, say, every result is from a sample of train."""
    with suppress_unless_unreadable():
        return read_best() if read_best else None
    return None


def show_unstored(results: pd.DataFrame, form: str, everything: bool) -> None:
    """Print results that are in no store, such as the tokenizer statistics of `audit`, and their warnings."""
    declaration = declaration_of(results)
    if not _print_in_full(results, declaration, form, everything, best=False):
        _print_in_short(results, declaration, "This is the short table.")


def _print_in_full(results: pd.DataFrame, declaration: Declaration, form: str, everything: bool, best: bool) -> bool:
    """Print all the results and their warnings, unless the terminal would get too many lines. Return whether it did."""
    may_be_cut = form == "table" and not everything
    if form in ("csv", "json"):
        text = format_table(results, form, results, caption="")
    else:
        laid_out = [(part, _lay_out(part, declaration, form, best)) for part in _split_by_subject(results)]
        if may_be_cut and sum(len(table) for _, table in laid_out) > MAX_LINES:  # Saves writing a huge table out.
            return False
        text = ""
        if form == "table":
            text = _format_heading(results, declaration, best, [table for _, table in laid_out])
        for part, table in laid_out:
            scope = figure_facts.describe_scope(part, [table])
            caption = f"{figure_facts.describe_rows(part, declaration)}{scope}."
            text += format_table(part, form, table, caption)
    warnings = list_result_warnings(results, declaration)
    if may_be_cut and not _is_short(text, warnings):
        return False
    write(text)
    note_sample_corpus([results])
    print_warnings(warnings, math.inf if everything else MAX_LINES)
    return True


def _is_short(text: str, warnings: Sequence[LocatedWarning]) -> bool:
    return text.count("\n") + count_warning_lines(warnings) <= MAX_LINES


def _split_by_subject(results: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the rows about models, and then any about a corpus alone, which have other metrics."""
    if "model" not in results:
        return [results]
    return [part for _, part in results.groupby(results["model"] == "")]


def _lay_out(results: pd.DataFrame, declaration: Declaration, form: str, best: bool) -> pd.DataFrame:
    """Return a summary table or, for best scores in LaTeX or where the analysis asks for it, its grid of findings."""
    finding = declaration.finding
    if best and finding and finding.ranks_models and (finding.heading or form == "latex"):
        return tables.grid_table(results, declaration)
    return tables.summary_table(results, declaration)


def _format_heading(
    results: pd.DataFrame, declaration: Declaration, best: bool, laid_out: Sequence[pd.DataFrame]
) -> str:
    """Return the task's title, its split and, if all rows have the same one, their pooling and pivot."""
    heading = figure_facts.describe_task(results, declaration)
    if best and declaration.finding and declaration.finding.heading:
        heading += f", {declaration.finding.heading}"
    text = wrap(heading + figure_facts.describe_scope(results, laid_out))
    pooling = figure_facts.find_only_pooling(results)
    if pooling:
        text += wrap(f"Pooling: {pooling}")
    if "pivot" in results and results["pivot"].nunique() == 1 and results["pivot"].iloc[0]:
        text += wrap(f"Pivot: {display_name_of('language', results['pivot'].iloc[0])}")
    return text


def _print_in_short(results: pd.DataFrame, declaration: Declaration, note: str) -> None:
    """Print the short answer, a `note` that leads to `--all`, and the warnings that there is room for."""
    text = format_answer(_split_by_subject(results)[0], declaration).text + wrap(f"{note} {ALL_FLAG_NOTE}")
    write(text)
    note_sample_corpus([results])
    print_warnings(list_result_warnings(results, declaration), MAX_LINES - text.count("\n") - 1)


def show_comparison(rows: pd.DataFrame, store: Reader, form: str, everything: bool) -> None:
    """Print the paired tests from `api.compare`, and their warnings."""
    declaration = store.declaration(rows["task"].iloc[0])
    with use_display_names(store.path):
        table = tables.comparison_table(rows, declaration)
        warnings = list_comparison_warnings(rows, declaration)
        scope = figure_facts.describe_scope(rows, [table])
        caption = f"Paired tests. {figure_facts.describe_task(rows, declaration)}{scope}."
        may_be_cut = form == "table" and not everything
        if may_be_cut and (len(table) > MAX_LINES or not _is_short(formats.to_text(table), warnings)):
            text = _format_short_comparison(rows.reset_index(drop=True), declaration)
            write(text)
            print_warnings(warnings, MAX_LINES - text.count("\n"))
        else:
            write(format_table(rows, form, table, caption))
            print_warnings(warnings, math.inf if everything else MAX_LINES)


def _format_short_comparison(rows: pd.DataFrame, declaration: Declaration) -> str:
    """Return one table of the differences and their p-values, cut to fit, with the lines above and below it."""
    table = unlabelled_comparison(rows, declaration)
    constants = []
    if all(ONE_SEED.says(warning) for warning in as_text(rows["warning"])):  # Say it once, and not in each row.
        table["p_holm"] = [format_p_value(p) for p in rows["p_holm"]]
        constants.append("Seeds are not covered")
    columns = {name: Column(label_for(name, declaration), cells.tolist()) for name, cells in table.items()}
    main = [columns.pop("difference"), columns.pop("p_holm")]
    scores = [columns.pop("score"), columns.pop("other_score")]
    keys = []
    details = []
    for name, column in columns.items():
        if len(set(column.texts)) == 1:
            constants.append(f"{column.heading}: {column.texts[0]}")
        elif name in ("train_sentences", "seeds", "unlike", "members", "other_members"):
            details.append(column)
        else:
            keys.append(column)

    width = choose_line_width()
    short_table = ShortTable(keys, main, details, lesser=scores).narrowed(width)
    shown = choose_rows(short_table, _find_tests_to_keep(rows, declaration), width)
    text = wrap("; ".join(constants)) if constants else ""
    text += "".join(f"{line}\n" for line in short_table.headings(width) + short_table.body(shown, width))
    note = "This is the short table."
    if len(shown) < len(rows):
        note = f"Left out: {len(rows) - len(shown):,} of {len(rows):,} tests, which Holm's correction still counts."
    return text + wrap(f"{note} {ALL_FLAG_NOTE}")


def _find_tests_to_keep(rows: pd.DataFrame, declaration: Declaration) -> set[int]:
    """Return the tests, in the first metric, of the best score and of each series's best and last step."""
    metric = rows["metric"].iloc[0]
    rows = rows[rows["metric"] == metric]
    place_names = [dimension.name for dimension in declaration.places if dimension.name in rows]
    places = ["\t".join(map(str, values)) for values in rows[place_names].to_numpy()]
    sign = -1 if declaration.metric(metric).lower_is_better else 1
    sides = rows.reindex(columns=["series", "step", "other_series", "other_step"])
    kept: set[int] = set()
    for prefix in ("", "other_"):
        scores = pd.DataFrame({"row": rows.index, "merit": sign * rows[f"{prefix}score"], "place": places})
        kept |= find_rows_to_keep(scores.assign(series=as_text(sides[f"{prefix}series"]), step=sides[f"{prefix}step"]))
    return kept

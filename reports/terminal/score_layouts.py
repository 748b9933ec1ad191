"""Lay one task's scores out as a single short table: a row for each result or, if those are many, a grid.

A *declaration* is an analysis's description of its own metrics and dimensions. A table's *keys* are the columns that
tell its rows apart, and its *main* score is the first in each row of the summary table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration
from probestore.reports.formats.column_widths import Column
from probestore.reports.labels import SAME, join_non_empty, label_for, lower_first_word, with_display_names
from probestore.reports.table_cells import Score
from probestore.reports.tables.long_tables import TRIVIAL_BASELINE, unlabelled_summary
from probestore.reports.terminal.cutting import choose_rows, find_rows_to_keep
from probestore.reports.terminal.printing import MAX_TABLE_LINES
from probestore.reports.terminal.short_tables import ShortTable

# These describe a result, and are keys only if nothing else tells the rows apart. The most important comes first.
_DETAILS = ("strength", "other_layer", "pooling", "coverage", "model_kind")
_PARTNER = "paired_with"  # One column for the other model or language of a pair.


@dataclass(frozen=True)
class Layout:
    """A task's table, ready to print.

    Attributes
    ----------
    lines
        Its text.
    constants
        The keys and details that are the same for every result, with their values. They belong in the heading.
    shown, total
        How many of the main scores it shows, and how many there are.
    has_intervals
        Whether it shows any.
    grid_caption
        What a grid's cells hold. It is "" for a table with a row for each result.
    """

    lines: list[str]
    constants: dict[str, str]
    shown: int
    total: int
    has_intervals: bool = False
    grid_caption: str = ""


def lay_out_scores(results: pd.DataFrame, declaration: Declaration, width: int) -> Layout:
    """Return the layout that shows the most of these results within the terminal's limits."""
    summary = _Summary(results, declaration)
    as_rows = summary.as_rows(width)
    # Transfer scores each source on each target, which reads best as a matrix.
    is_matrix = declaration.source in summary.keys and "language" in summary.keys
    if is_matrix:
        return summary.as_grid("language", width)
    if as_rows.shown == as_rows.total or len(summary.keys) < 2:
        return as_rows
    layouts = [as_rows]
    # Of equally good grids, the one with a column for each language is taken.
    for across in sorted(summary.keys, key=lambda name: name != "language"):
        if not (across == "model" and summary.has_series):  # Dropping columns could then hide the best step.
            layouts.append(summary.as_grid(across, width))
    return max(layouts, key=lambda layout: (len(layout.lines) <= MAX_TABLE_LINES + 3, layout.shown))


class _Summary:
    """A task's summary table, with its columns sorted by their role."""

    def __init__(self, results: pd.DataFrame, declaration: Declaration) -> None:
        self.declaration = declaration
        table = _merge_partners(unlabelled_summary(results, declaration), declaration)
        self.metrics = [name for name in table if any(isinstance(cell, Score) for cell in table[name])]
        # Results with another metric, such as a regression among classifications, have another main column.
        main_names = [_first_metric(row, self.metrics) for _, row in table.iterrows()]
        self.main_metrics = list(dict.fromkeys(main_names))
        self.main_cells = [table.at[row, name] for row, name in enumerate(main_names)]
        self.table = table

        described = [name for name in table if name not in self.metrics]
        varying = [name for name in described if table[name].nunique() > 1]
        self.keys = varying or [name for name in described if name not in (*_DETAILS, "layer")][-1:]
        for name in (*reversed(_DETAILS), "layer"):
            others = [key for key in self.keys if key != name]
            if others and not table.duplicated(others).any():
                self.keys = others
        self.details = [name for name in _DETAILS if name in varying and name not in self.keys]
        self.has_layer_column = "layer" in table and "layer" not in self.keys
        constant = [name for name in described if name not in (*varying, *self.keys, "layer")]
        self.constants = {name: str(table.at[0, name]) for name in constant}
        self.scores = self._describe_main_scores(results, main_names)
        self.has_series = bool((self.scores["series"] != "").any())

    def _describe_main_scores(self, results: pd.DataFrame, main_names: Sequence[str]) -> pd.DataFrame:
        """Return what `find_rows_to_keep` needs to know of each row's main score."""
        merits = []
        for cell, name in zip(self.main_cells, main_names, strict=True):
            merits.append(-cell.value if self.declaration.metric(name).lower_is_better else cell.value)
        place_keys = [key for key in self.keys if key not in ("model", _PARTNER)]
        places = ["\t".join(row) for row in self.table[place_keys].to_numpy()]
        scores = pd.DataFrame({"row": self.table.index, "merit": merits, "place": places, "series": "", "step": None})
        if "series" in results and "model" in self.table:
            models = with_display_names(results, self.declaration).drop_duplicates("model").set_index("model")
            scores["series"] = as_text(self.table["model"].map(models["series"]))
            scores["step"] = pd.to_numeric(self.table["model"].map(models["step"]), errors="coerce")
        return scores

    def _column(self, name: str, shows_interval: bool = True) -> Column:
        cells = self.table[name].tolist()
        if not shows_interval:
            cells = [replace(cell, shows_interval=False) if isinstance(cell, Score) else cell for cell in cells]
        return Column(label_for(name, self.declaration), cells)

    def _choose_baselines(self, metrics: Sequence[str]) -> list[str]:
        """Return those of `metrics` that the main score is read against, the most important first."""
        names = [TRIVIAL_BASELINE]
        for main in self.main_metrics:
            # The first is the score on sentences that are not in train, which stands in for a warning.
            names += [f"novel_{main}", f"{main}_difference", *self.declaration.metric(main).baselines]
        baselines = [name for name in dict.fromkeys(names) if name in metrics]
        # A main score that is itself a difference, such as erasure's effect, has none of its own.
        return baselines or [name for name in metrics if self.declaration.is_baseline(name)]

    def as_rows(self, width: int) -> Layout:
        """Lay out a row for each result: its main score with the interval, its layer and its baselines."""
        others = [name for name in self.metrics if name not in self.main_metrics]
        baselines = self._choose_baselines(others)
        # A column such as "Best selectivity" is about another layer, and is left to the full table.
        lesser = [name for name in others if name not in baselines and not name.startswith("best_")]
        layers = ["layer"] if self.has_layer_column else []
        layers += [name for name in self.details if name == "other_layer"]
        # The kind of model says nothing about its score.
        details = [name for name in self.details if name not in (*layers, "model_kind")]

        table = ShortTable(
            keys=[self._column(name) for name in self.keys],
            layers=[self._column(name) for name in layers],
            details=[self._column(name) for name in details],
            main=[self._column(name) for name in self.main_metrics],
            # A difference between poolings says little without its interval.
            baselines=[self._column(name, shows_interval=name.endswith("_difference")) for name in baselines],
            lesser=[self._column(name, shows_interval=name.endswith("_difference")) for name in lesser],
        ).narrowed(width)
        rows = choose_rows(table, find_rows_to_keep(self.scores), width)
        has_intervals = any(self.main_cells[row].format_interval(percent=False) for row in rows)
        lines = table.headings(width) + table.body(rows, width)
        return Layout(lines, self.constants, len(rows), len(self.table), has_intervals)

    def as_grid(self, across: str, width: int) -> Layout:
        """Lay out only the main scores, with a column for each value of the key `across`."""
        down = [key for key in self.keys if key != across]
        texts = pd.Series([cell.format_value(percent=False) for cell in self.main_cells])
        caption = " or ".join(label_for(name, self.declaration) for name in self.main_metrics)
        column_holds = lower_first_word(label_for(across, self.declaration))
        if self.declaration.source and across == "language":
            column_holds = "target language"
        caption += f", with a column for each {column_holds}"
        if self.has_layer_column and self.table.groupby(down)["layer"].nunique().max() == 1:
            down.append("layer")
        elif self.has_layer_column:
            texts += " (" + self.table["layer"] + ")"
            caption += " and the layer in brackets"

        grid_rows = self.table.groupby(down, sort=False).ngroup()
        first_of_each = self.table[~grid_rows.duplicated()]
        keys = [Column(label_for(name, self.declaration), first_of_each[name].tolist()) for name in down]
        columns = []
        for heading, of_column in texts.groupby(self.table[across], sort=False):
            cells = of_column.set_axis(grid_rows[of_column.index]).reindex(range(len(first_of_each)), fill_value="")
            columns.append(Column(str(heading), cells.tolist()))
        table = ShortTable(keys, main=columns[:1], baselines=columns[1:]).narrowed(width)

        is_in_grid = self.table[across].isin([column.heading for column in (*table.main, *table.baselines)])
        rows = choose_rows(table, find_rows_to_keep(self.scores.assign(row=grid_rows)[is_in_grid]), width)
        shown = int((is_in_grid & grid_rows.isin(rows)).sum())
        lines = table.headings(width) + table.body(rows, width)
        return Layout(lines, self.constants, shown, len(self.table), grid_caption=caption)


def _first_metric(row: pd.Series, metrics: Sequence[str]) -> str:
    return next(name for name in metrics if isinstance(row[name], Score))


def _merge_partners(table: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Replace the columns for a pair's other model and other language, which mostly read "Same", with one."""
    names = [dimension.name for dimension in declaration.dimensions if dimension.beside and dimension.holds]
    names = [name for name in names if name in table]
    if not names:
        return table
    partners = [join_non_empty(", ", row) or "itself" for row in table[names].replace(SAME, "").to_numpy()]
    merged = table.drop(columns=names)
    merged.insert(min(table.columns.get_loc(name) for name in names), _PARTNER, partners)
    return merged

"""Lay out paired tests as a table: the two sides, their scores, the difference and its corrected p-value.

In the input, one side's columns have plain names, and the other's start with `other_`. `against` names a baseline that
stands for the other side, and `p_holm` is the p-value after Holm's correction for multiple tests. A *declaration* is an
analysis's description of its own metrics and dimensions (the columns that tell its results apart).
"""

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.declarations.score_warnings import ONE_SEED
from probestore.reports.labels import has_values, label_for, varying_columns, with_display_names, with_fold_layers
from probestore.reports.table_cells import TextWithValues, format_number
from probestore.reports.tables.building import label_columns, make_score_cells

_SMALLEST_P_SHOWN = 0.001
# Each of these columns of the table shows both sides' values: those of the results' columns NAME and other_NAME.
_PAIRED_COLUMNS = {"pooling": "pooling", "layers": "layer", "train_sentences": "train_sentences", "seeds": "seeds"}


def comparison_table(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Lay out the rows from `api.compare` for reading, with a row for each test."""
    return label_columns(unlabelled_comparison(rows, declaration), declaration)


def unlabelled_comparison(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Return `comparison_table`'s table, with its columns under their names in the code."""
    # Under cross-validation each fold chooses its own best layer, so a side may get a layer such as "4/7".
    rows = with_fold_layers(rows)
    rows = with_fold_layers(rows, "other_")
    rows = with_display_names(rows, declaration)
    if "against" in rows:
        rows["against"] = [_label_opponent(name, declaration) for name in rows["against"]]
    # `TRAIN_SAMPLE` is the size of a sample of train. The column `train_sentences` gives both sides' sizes instead.
    rows = rows.drop(columns=TRAIN_SAMPLE.name, errors="ignore")

    table = rows.filter(_choose_key_columns(rows, declaration))
    table = table.assign(metric=[label_for(name, declaration) for name in rows["metric"]])
    for heading, name in _PAIRED_COLUMNS.items():
        both_sides = rows.filter([name, f"other_{name}"])
        if len(both_sides.columns):
            table[heading] = _join_sides(both_sides)
    # A row's interval and warnings belong to the difference, and not to the two scores. `extreme=""` keeps a cell from
    # being marked as the best.
    for name in ("score", "other_score"):
        bare_scores = rows.assign(value=rows[name], low=None, high=None, warning="")
        table[name] = make_score_cells(bare_scores, declaration, extreme="")
    table["difference"] = make_score_cells(rows.assign(value=rows["difference"]), declaration, extreme="")
    table["p_holm"] = list(map(_make_p_cell, rows["p_holm"], as_text(rows["warning"])))
    if has_values(rows, "unlike"):  # What else the two sides differ in.
        table["unlike"] = rows["unlike"]
    return table


def _label_opponent(name: str, declaration: Declaration) -> str:
    """Return the label for what a model was tested against. A baseline may be given as its metric's name."""
    return label_for(name, declaration) if declaration.is_baseline(name) else name


def _choose_key_columns(rows: pd.DataFrame, declaration: Declaration) -> list[str]:
    """List the columns that say what each test compares. The rows may lack some of them."""
    columns = ["model", "against" if "against" in rows else "other_model"]
    columns += [dimension.name for dimension in declaration.places]  # Where it was scored, such as the language.
    columns += ["members", "other_members"]  # The models of a side that is a mean over several.
    columns += [dimension.name for dimension in declaration.dimensions if dimension.optional]  # Such as `folds`.
    columns += varying_columns(rows, declaration.variants)  # Such as the corpus and the pooling.
    return list(dict.fromkeys(columns))


def _join_sides(both_sides: pd.DataFrame) -> list[TextWithValues]:
    """Merge the two sides' columns into cells such as "4, 7", with a dash for a missing value."""
    value_names = []
    for column in both_sides:
        value_names.append("other" if column.startswith("other_") else "")
    cells = []
    for texts in both_sides.apply(as_text).itertuples(index=False):
        joined_text = ", ".join(text or "–" for text in texts)
        cells.append(TextWithValues(joined_text, dict(zip(value_names, texts, strict=True))))
    return cells


def format_p_value(p: float) -> str:
    """Format a p-value with three decimals, or as "< 0.001"."""
    return f"< {_SMALLEST_P_SHOWN}" if p < _SMALLEST_P_SHOWN else format_number(p)


def _make_p_cell(p: float, warning: str) -> TextWithValues:
    """Make the cell for a p-value, with a remark if the row's warning says that there was only one seed."""
    text = format_p_value(p)
    if text and ONE_SEED.says(warning):
        text += " (seeds not covered)"
    return TextWithValues(text, {"": p})

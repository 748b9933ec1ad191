"""Tests pairs of scores, and corrects their p-values. `compare` and the report's findings both get their table here."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from probestore.analysis.comparison.model_results import CHOSEN_ON_ITSELF, about_model
from probestore.analysis.comparison.pairing import FREE_DIMENSIONS
from probestore.analysis.comparison.result_pair import ResultPair
from probestore.common.text_columns import as_text
from probestore.core.tasks.estimates import FEWEST_CLUSTERS, exact
from probestore.core.tasks.metrics import holm
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import CautionKind

_THESE_MODELS = CautionKind("these_models", "the test is about the mean of these very models, not others of their kind")
_TOO_FEW = CautionKind("too_few", f"under {FEWEST_CLUSTERS} sentences or documents have this score, too few for a test")
_ITSELF = CautionKind("itself", "layer {layer} is itself the best on dev, so there is nothing to test")
_WARNING_KINDS = (_THESE_MODELS, _TOO_FEW, _ITSELF, CHOSEN_ON_ITSELF)

_INTEGER_COLUMNS = ("layer", "train_sentences", "seeds", "step")
_KEPT_EVEN_IF_EMPTY = ("p", "low", "high")


def run_paired_tests(
    pairs: Sequence[ResultPair],
    declaration: Declaration,
    family_size: int | None = None,
    with_confounds: bool = False,
) -> pd.DataFrame:
    """Return a row for each pair, with its difference, interval, p-value and Holm-corrected p-value (`p_holm`).

    Parameters
    ----------
    pairs
        At least one. Each must have passed `pairing.why_not_comparable`.
    declaration
        The description, as data, of the analysis that gave the results.
    family_size
        If None, p-values are corrected among the rows of each metric. Otherwise all the rows are corrected together,
        as part of a family of at least this many tests. A test that was not run counts as one with p = 1.
    with_confounds
        Whether to add the column `unlike`, which says what else the two models' runs differ in, such as the pooling.
    """
    rows = []
    for pair in pairs:
        row = _test_pair(pair, declaration)
        if with_confounds:
            row["unlike"] = score_warnings.SEPARATOR.join(pair.confounds())
        rows.append(row)
    table = _as_table(rows, declaration)

    if family_size is None:
        return table.assign(p_holm=table.groupby("metric")["p"].transform(holm))
    not_run = [1.0] * max(0, family_size - len(table))
    corrected = holm([*table["p"], *not_run])
    return table.assign(p_holm=corrected[: len(table)])


def _test_pair(pair: ResultPair, declaration: Declaration) -> dict[str, Any]:
    """Return a pair's row of the table, without the corrected p-value."""
    first = pair.first
    second = pair.second
    difference = pair.difference()

    warnings = pair.warnings()
    if first.is_mean_of_models or second.is_mean_of_models:  # As with `--model general`, which names a kind of model.
        warnings.append(_THESE_MODELS.of())
    if pair.is_one_score:
        difference = exact(0, difference.n)  # Zero, with no interval and no p-value.
        warnings.append(about_model(_ITSELF.of(layer=first.columns["layer"]), first.name))
    # Clusters are what the bootstrap resamples whole: sentences or documents.
    elif not difference.has_interval and (difference.clusters or 0) < FEWEST_CLUSTERS:
        warnings.append(_TOO_FEW.of())
    warnings += first.warnings + second.warnings

    second_columns = second.columns_as_baseline if pair.is_against_baseline else second.columns
    low, high = difference.interval
    return {
        **pair.labels,
        **first.columns,
        **{f"other_{name}": value for name, value in second_columns.items()},
        "score": first.estimate.value,
        "other_score": second.estimate.value,
        "p": difference.p_value,
        "metric": first.metric,
        "difference": difference.value,
        "low": low,
        "high": high,
        "n": difference.n,
        "warning": score_warnings.format_warnings(warnings, (*declaration.cautions, *_WARNING_KINDS)),
    }


def _as_table(rows: list[dict[str, Any]], declaration: Declaration) -> pd.DataFrame:
    """Return the rows as a table, without the empty columns other than `p`, `low` and `high`.

    The dimensions, which are the columns that tell results apart, come first. Rows are sorted by those, except for the
    model, the layer and the pooling (`FREE_DIMENSIONS`).
    """
    table = pd.DataFrame(rows)
    for dimension in declaration.dimensions:
        if dimension.optional and dimension.name in table:  # Most results have no value for an optional dimension.
            table[dimension.name] = as_text(table[dimension.name].convert_dtypes())
    table = table.astype({name: "Int64" for name in table if name.removeprefix("other_") in _INTEGER_COLUMNS})

    columns = [name for name in table if table[name].notna().any() or name in _KEPT_EVEN_IF_EMPTY]
    leading = [name for name in ("task", *declaration.dimension_names) if name in columns]
    trailing = [name for name in columns if name not in leading]
    table = table[leading + trailing]

    dimensions = [dimension.name for dimension in declaration.sorted_dimensions]
    sort_by = [name for name in dimensions if name in table and name not in FREE_DIMENSIONS]
    return table.sort_values(sort_by, key=lambda values: values.astype(str), kind="stable", ignore_index=True)

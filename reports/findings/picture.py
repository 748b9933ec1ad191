"""Prepares a leaderboard's figure: small curves by layer and by training step, a grid of tiles, and their key.

A *leaderboard* is one task's best scores for each model and place, with the paired tests among them. A *place* is
usually a language. A *contender* is a model, or a series (the checkpoints of one training run) at its best step.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from probestore.declarations.declaration import Declaration, Metric
from probestore.declarations.dimensions import LAYER, POOLING
from probestore.declarations.score_warnings import NO_DEV
from probestore.reports.charts.overview import draw_tiles
from probestore.reports.charts.small_curves import MOST_LINES, MOST_PANELS, draw_small_curves
from probestore.reports.content import Panel
from probestore.reports.findings import phrases
from probestore.reports.findings.leaderboards import CHANCE, Leaderboard
from probestore.reports.findings.score_sentences import at_layer, list_layers
from probestore.reports.findings.tiles import build_tiles, explain_tiles
from probestore.reports.labels import has_values, join_non_empty, upper_first_letter, varying_columns
from probestore.reports.views import ViewInputs


def build_picture(board: Leaderboard, inputs: ViewInputs) -> tuple[list[Panel], list[str]]:
    """Return the charts of a leaderboard, and the sentences of their key."""
    drawn = _choose_results_to_draw(board)
    by_layer = _select_layers(board, drawn, inputs.results)
    has_curves = LAYER.name in by_layer and by_layer[LAYER.name].nunique() > 1
    has_several_models = board.with_names(board.contenders)["model"].nunique() > 1
    is_every_place_drawn = len(_first_places(board, board.rows)) == len(board.rows)

    panels = []
    key = []
    if len(board.checkpoints):
        panels.append(Panel(chart=_prepare_step_curves(board, inputs), file_suffix="steps"))
        key.append("By step, a ring marks the best step.")
    if has_curves:
        headings = _head_panels(board) if len(board.rows) == len(board.contenders) and not has_several_models else {}
        rows, declaration = _with_baselines(board, drawn, by_layer)
        chart = partial(draw_small_curves, rows, board.metric, inputs.colours, declaration, headings)
        panels.append(Panel(chart=chart, file_suffix="layers"))
        key += _explain_rings(board, drawn, rows)
    elif LAYER.name in board.rows:
        key.append(f"Each score is at {_describe_layer_rule(board)}.")
    key += _count_items(board)
    if panels:
        key += _explain_curves(board, drawn, has_curves)
    if varying_columns(by_layer, [POOLING.name]):
        key.append("Each score has the pooling that was best on dev.")
    if has_several_models or not panels or not is_every_place_drawn:
        tiles = build_tiles(board)
        panels.append(Panel(chart=partial(draw_tiles, tiles), file_suffix="grid"))
        key += explain_tiles(tiles)
    return panels, key


def _first_places(board: Leaderboard, rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of as many places as the curves have room for."""
    if not board.place_column:
        return rows
    return rows[rows[board.place_column].isin(board.rows[board.place_column].unique()[:MOST_PANELS])]


def _choose_results_to_draw(board: Leaderboard) -> pd.DataFrame:
    """Choose the board's rows that get a curve by layer: of a series the first and last steps, and of many the best."""
    rows = board.rows
    if len(board.checkpoints):
        runs = board.checkpoints.filter(["series", board.place_column])
        is_in_between = runs.duplicated(keep="first") & runs.duplicated(keep="last")
        rows = rows.drop(runs.index[is_in_between])
    best_first = rows.groupby("model")["value"].mean().sort_values(ascending=board.lower_is_better)
    return _first_places(board, rows[rows["model"].isin(best_first.index[:MOST_LINES])])


def _select_layers(board: Leaderboard, drawn: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Select every layer's rows, with the same corpus, probe and split as the best rows `drawn`."""
    declaration = board.declaration
    keys = [name for name in declaration.dimension_names if name in drawn and name not in (LAYER.name, POOLING.name)]
    rows = results.merge(drawn[keys].drop_duplicates())
    if declaration.main_rows:
        rows = rows[rows[declaration.main_rows]]
    if LAYER.name in rows and varying_columns(rows, [POOLING.name]):
        rows = rows.merge(_choose_poolings(board, drawn, rows))
    return rows.merge(drawn.filter([*board.key_columns, "split"]))


def _choose_poolings(board: Leaderboard, drawn: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Choose each layer's pooling on dev or, with no scores on dev, take that of the best layer.

    One pooling throughout would mislead: a first token can be best at the top layer, and hold nothing below it.
    """
    keys = [*board.key_columns, LAYER.name]
    scores = rows[rows["metric"] == board.metric]
    on_dev = scores[scores["split"] == "dev"] if "split" in scores else scores.iloc[:0]
    best_on_dev = on_dev.sort_values("value", ascending=board.lower_is_better, kind="stable")
    like_the_best = scores.merge(drawn[[*board.key_columns, POOLING.name]])
    by_preference = pd.concat([drawn, best_on_dev, like_the_best])
    return by_preference.drop_duplicates(keys)[[*keys, POOLING.name]]


def _with_baselines(
    board: Leaderboard, drawn: pd.DataFrame, by_layer: pd.DataFrame
) -> tuple[pd.DataFrame, Declaration]:
    """Return the rows of the curves with the baselines that the sentences give, and a declaration that names those."""
    declaration = board.declaration
    is_difference = declaration.is_difference(board.metric)
    baselines = {}
    for _, best in drawn.iterrows():
        for name in board.baselines_of(best):
            label = phrases.name_baseline(name, declaration)
            is_level = is_difference or name == CHANCE or declaration.metric(name).model_free
            baselines[name] = Metric(name, upper_first_letter(label), model_free=is_level)

    parts = []
    for _, best in drawn.iterrows():
        rows = by_layer[(by_layer[board.key_columns] == best[board.key_columns]).all(axis=1)]
        curve = rows[rows["metric"] == board.metric]
        # Under cross-validation, the folds may have chosen different layers, and then no one layer is the best.
        best_layers = list_layers(best)
        parts.append(curve.assign(ringed=curve[LAYER.name].isin(best_layers if len(best_layers) == 1 else [])))
        values = board.scores_beside(best) | board.baselines_of(best)
        for name, baseline in baselines.items():
            if not baseline.model_free:
                parts.append(rows[rows["metric"] == name])
            elif name in values:  # A difference has its baseline taken off already.
                parts.append(curve.head(1).assign(metric=name, value=0 if is_difference else values[name]))

    metric = replace(declaration.metric(board.metric), baselines=tuple(baselines))
    # A curve's pooling or probe must not set it apart in the legend.
    rows = pd.concat(parts).drop(columns=declaration.variants, errors="ignore")
    return rows, replace(declaration, metrics=(metric, *baselines.values()))


def _prepare_step_curves(board: Leaderboard, inputs: ViewInputs) -> partial[object]:
    """Return a function that draws each series's best score against the step."""
    declaration = board.declaration
    rows = _first_places(board, board.checkpoints).drop(columns=declaration.variants, errors="ignore")
    rows = rows.assign(ringed=rows.index.isin(board.contenders.index))
    return partial(draw_small_curves, rows, board.metric, inputs.colours, declaration, by_step=True)


def _head_panels(board: Leaderboard) -> dict[str, str]:
    """Return a lone model's panel headings, such as "Swahili: 94.3% at layer 6", by the place."""
    headings = {}
    for _, row in board.with_names(board.rows).iterrows():
        score = phrases.format_score(row["value"], board.metric, board.declaration)
        headings[row["place"]] = join_non_empty(": ", [row["place"], score + at_layer(row)])
    return headings


def _describe_layer_rule(board: Leaderboard) -> str:
    rule = board.declaration.layer_rule
    if has_values(board.rows, "warning") and board.rows["warning"].map(NO_DEV.says).any():
        return f"{rule}, or the last where there is no dev split"
    return rule


def _explain_rings(board: Leaderboard, drawn: pd.DataFrame, rows: pd.DataFrame) -> Iterator[str]:
    """Yield sentences on which layer a ring marks, and on why a score may not be its curve's best point."""
    curves = rows[rows["metric"] == board.metric]
    peaks = curves.groupby(board.key_columns)["value"].transform("min" if board.lower_is_better else "max")
    is_ringed = curves["ringed"].isin([True])
    if (is_ringed & (curves["value"] != peaks)).any():
        yield f"A ring marks {_describe_layer_rule(board)}, which need not be the curve's best point."
    elif is_ringed.any():
        yield f"A ring marks {_describe_layer_rule(board)}."
    if any(len(list_layers(best)) > 1 for _, best in drawn.iterrows()):
        yield "Where the folds chose different layers, the score is at no one point of its curve, so there is no ring."


def _count_items(board: Leaderboard) -> Iterator[str]:
    """Yield a sentence on how many items the scores were measured on, if that is known."""
    counts = board.rows["n"].dropna()
    if counts.empty:
        return
    amounts = dict.fromkeys(f"{int(count):,}" for count in (counts.min(), counts.max()))
    yield f"Each score is on {' to '.join(amounts)} examples."


def _explain_curves(board: Leaderboard, drawn: pd.DataFrame, has_layers: bool) -> Iterator[str]:
    """Yield the sentences that say what the curves' bands are, and what the curves leave out."""
    if board.rows["low"].notna().any():
        yield "Bands are 95% intervals."
    if len(_first_places(board, board.rows)) < len(board.rows):
        yield f"The curves show the first {MOST_PANELS} columns of the grid."
    if not has_layers:
        return
    if len(board.checkpoints):
        yield "The curves by layer show a series's first and last checkpoints."
    if drawn["model"].nunique() == MOST_LINES < board.rows["model"].nunique():
        yield f"The curves by layer show only the best {MOST_LINES} models."

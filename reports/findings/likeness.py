"""Builds the finding of an analysis such as similarity: at which layers two sides are least and most alike.

A *pair* is a model in a language, set beside another model, another language, or its own previous layer. A *series* is
the checkpoints of one training run. Its last checkpoint stands for it, since that shows how far the run has moved.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import POOLING
from probestore.reports.charts.lines import select_main_scores
from probestore.reports.charts.small_curves import MOST_LINES, MOST_PANELS, draw_small_curves
from probestore.reports.charts.style import select_scores
from probestore.reports.content import Block, Panel, Statement
from probestore.reports.findings import phrases
from probestore.reports.findings.leaderboards import make_heading
from probestore.reports.labels import SAME, label_for, lower_first_word, varying_columns
from probestore.reports.views import ViewInputs

_TWO_MODELS = "{model} against {other_model} in {language}: {scores}."
_TWO_LANGUAGES = "{language} against {other_language} in {model}: {scores}."
_OWN_LAYERS = "Each layer of {model} against the one before, in {language}: {scores}."
_EXTREMES = "{metric} is lowest at layer {low_layer} ({low}), and highest at layer {high_layer} ({high})"
_ONE_LAYER = "{metric} is {low} at layer {low_layer}"
_ABOVE_FLOOR = "{scores}; there {baseline} gets {floor}"
_AT_FLOOR = "{scores}, which is no higher than {baseline} ({floor})"

_PAIR_COLUMNS = ["model", "other_model", "language", "other_language"]
_MOST_PAIRS_IN_VIEW = 2


def build_likeness_blocks(inputs: ViewInputs) -> Iterator[Block]:
    """Yield a finding for each corpus and kind of pair. A model's own layers get one only if nothing else does."""
    declaration = inputs.declaration
    finding = declaration.finding
    if not finding or finding.ranks_models or not {"layer", *_PAIR_COLUMNS} <= set(inputs.results):
        return
    metric = inputs.metrics(finding.metrics)[0]
    variants = [name for name in declaration.variants if name not in (*_PAIR_COLUMNS, POOLING.name)]
    rows = _select_pairs(inputs, metric, variants)
    varying = varying_columns(rows, variants)
    parts = [part for _, part in rows.groupby(varying, sort=False)] if varying else [rows]

    for part in [part for part in parts if not _is_within_one_model(part)] or parts:
        pairs = _sort_pairs(part, metric, declaration)
        if not pairs:
            continue
        sentences = [_describe_pair(pair, metric, declaration) for pair in pairs]
        details = [[sentence] for sentence in sentences[_MOST_PAIRS_IN_VIEW:]]
        statement = Statement(finding.question, sentences[:_MOST_PAIRS_IN_VIEW], details)
        drawn = _select_few(part)
        caption = "" if len(drawn) == len(part) else "The curves show only some of the pairs."
        chart = partial(draw_small_curves, drawn, metric, inputs.colours, declaration)
        yield Block(make_heading(part, varying, declaration), caption, [Panel(chart=chart)], statement=statement)


def _select_pairs(inputs: ViewInputs, metric: str, variants: list[str]) -> pd.DataFrame:
    """Select each pair's rows under its best pooling, and only the last checkpoint of a series."""
    declaration = inputs.declaration
    rows = select_scores(inputs.results, [metric, *declaration.metric(metric).baselines]).dropna(subset="value")
    chosen = inputs.overall_best.filter([*variants, *_PAIR_COLUMNS, POOLING.name]).drop_duplicates()
    rows = rows.merge(chosen)
    if "step" not in rows:
        return rows
    last_steps = rows.groupby([*rows.filter(variants), "series", "language"], dropna=False)["step"].transform("max")
    return rows[rows["step"].isna() | (rows["step"] == last_steps)]


def _is_within_one_model(rows: pd.DataFrame) -> bool:
    return rows["model"].equals(rows["other_model"]) and rows["language"].equals(rows["other_language"])


def _sort_pairs(rows: pd.DataFrame, metric: str, declaration: Declaration) -> list[pd.DataFrame]:
    """Split the rows by pair, with display names. The pair that is least alike at any layer comes first."""
    if metric not in set(rows["metric"]):
        return []
    named = select_main_scores(rows, [metric, *declaration.metric(metric).baselines], declaration)
    pairs = [pair for _, pair in named.groupby(_PAIR_COLUMNS, sort=False) if (pair["metric"] == metric).any()]
    return sorted(pairs, key=lambda pair: pair["value"][pair["metric"] == metric].min())


def _describe_pair(rows: pd.DataFrame, metric: str, declaration: Declaration) -> str:
    scores = rows[rows["metric"] == metric]
    lowest = scores.loc[scores["value"].idxmin()]
    highest = scores.loc[scores["value"].idxmax()]
    format_score = partial(phrases.format_score, metric=metric, declaration=declaration)
    text = (_EXTREMES if len(scores) > 1 else _ONE_LAYER).format(
        metric=lower_first_word(label_for(metric, declaration)),
        low_layer=lowest["layer"],
        low=format_score(lowest["value"]),
        high_layer=highest["layer"],
        high=format_score(highest["value"]),
    )
    floors = rows[(rows["metric"] != metric) & (rows["layer"] == highest["layer"])]
    if len(floors):
        floor = floors.iloc[0]
        template = _ABOVE_FLOOR if highest["value"] > floor["value"] else _AT_FLOOR
        baseline = phrases.name_baseline(floor["metric"], declaration)
        text = template.format(scores=text, baseline=baseline, floor=format_score(floor["value"]))

    if lowest["other_model"] != SAME:
        template = _TWO_MODELS
    elif lowest["other_language"] != SAME:
        template = _TWO_LANGUAGES
    else:
        template = _OWN_LAYERS
    return template.format(scores=text, **lowest[_PAIR_COLUMNS].to_dict())


def _select_few(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep as many models and languages as small curves have room for."""
    models = rows["model"].unique()[:MOST_LINES]
    languages = rows["language"].unique()[:MOST_PANELS]
    return rows[rows["model"].isin(models) & rows["language"].isin(languages)]

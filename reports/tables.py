"""Results laid out for reading: as a list, or in the papers' grids."""

import pandas as pd

from probestore.errors import listing
from probestore.reports.labels import headline_metrics, named, varying, words

__all__ = ["comparison", "coverage_counts", "grid", "listed", "seen_and_unseen", "summary", "warnings"]

_KEYS = ["of", "corpus", "group", "model_kind", "model", "source", "language", "unit", "pooling", "probe", "pivot"]
_TERMS = {
    "selectivity": ("accuracy", "control_accuracy"),
    "gain": ("f1", "untrained_f1"),
    "accuracy": ("accuracy", "bilstm_accuracy"),
}
_STARS = {"seen": "★★", "base only": "★☆", "unseen": "☆☆"}
STARS_KEY = "★★ trained or adapted on the language; ★☆ only its base model was; ☆☆ unseen."


def _number(value: float) -> str:
    return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"


def _scores(rows: pd.DataFrame, value: str = "value") -> pd.Series:
    texts = [
        _number(score) + (f" [{_number(low)}, {_number(high)}]" if pd.notna(low) else "")
        for score, low, high in zip(rows[value], rows["low"], rows["high"], strict=True)
    ]
    return pd.Series(texts, rows.index, "str")


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """General models before community-centred ones, as the second paper contrasts them."""
    if "model_kind" not in rows:
        return rows
    return rows.sort_values("model_kind", key=lambda kinds: kinds.map({"general": 0, "community": 1}), kind="stable")


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, language, layer and split; a column for each headline metric.

    Parameters
    ----------
    results
        Rows of one task, from `Store.results`.

    Returns
    -------
    pandas.DataFrame of text
        The first metric, and any difference, come with their 95% interval.
    """
    metrics = headline_metrics(results)
    rows = named(_in_order(results[results["metric"].isin(metrics)]))
    always = [
        name
        for name in ("group", "model", "language", "coverage", "layer")
        if name in rows and (rows[name].astype(str) != "").any()
    ]
    keys = [name for name in [*_KEYS, "coverage", "layer", "split"] if name in always or varying(rows, [name])]
    if results["task"].iloc[0] not in ("language", "finetune"):
        keys = [name for name in keys if name != "model_kind"]
    with_interval = (rows["metric"] == metrics[0]) | rows["metric"].str.endswith("_difference")
    rows = rows.assign(text=_scores(rows).where(with_interval, rows["value"].map(_number)))
    table = _pivot(rows, keys, ["metric"])[metrics].reset_index()
    return table.rename(columns=words).rename_axis(columns=None)


def listed(results: pd.DataFrame) -> pd.DataFrame:
    """Any few metrics of one layer, such as a breakdown by language, with a column for each."""
    rows = named(results)
    keys = [*varying(rows, ["corpus", "model"]), "language", *({"identified", "coverage"} & set(rows))]
    keys = sorted((key for key in keys if (rows[key] != "").any()), key=lambda key: key == "identified")
    table = _pivot(rows.assign(text=_scores(rows)), keys, ["metric"])
    return table.reset_index().rename(columns=words).rename_axis(columns=None)


def _pivot(rows: pd.DataFrame, index: list[str], columns: list[str]) -> pd.DataFrame:
    rows = rows.astype(dict.fromkeys(index, "str")).fillna(dict.fromkeys(index, ""))
    return rows.pivot_table("text", index, columns, "first", fill_value="", sort=False)


def grid(best: pd.DataFrame, terms: bool = False) -> pd.DataFrame:
    """The papers' layout of the most telling metric, with intervals and coverage marks.

    Models run down and languages across (Table 3 of the probing paper). For `language` and `finetune`,
    models run across, general ones first (Tables 4 and 5 of "The Less the Merrier?").

    Parameters
    ----------
    best
        Rows of one task, from ``Store.results(task, best=True)``.
    terms
        Add to each probe's score the two that it compares.
    """
    task = best["task"].iloc[0]
    metrics = ["f1", "accuracy"] if task == "finetune" else headline_metrics(best)[:1]
    rows = named(_in_order(best[best["metric"].isin(metrics)]))
    text = _scores(rows)
    if "coverage" in rows:
        text = (text + " " + rows["coverage"].map(_STARS).fillna("").astype("str")).str.strip()
    if "layer" in rows and task != "language":
        text += " layer " + rows["layer"].astype(str)
    if terms and (pair := _TERMS.get(metrics[0])) and (best["metric"] == pair[1]).any():
        keys = [name for name in _KEYS if name in best]
        sides = [best.loc[rows.index, keys].merge(best[best["metric"] == name], "left")["value"] for name in pair]
        text += [
            f": {_number(own)} against {_number(other)}" if pd.notna(other) else ""
            for own, other in zip(*sides, strict=True)
        ]
    extra = varying(rows, ["of", "corpus", "pooling", "probe", "pivot"])
    if task in ("language", "finetune"):
        kinds = rows["model_kind"].replace("Other", "")
        rows = rows.assign(model=rows["model"] + (" (" + kinds.str.lower() + ")").where(kinds != "", ""))
        down, across = ["group" if task == "language" else "language", *extra], "model"
    else:
        down, across = ["model", *extra], "language"
    table = _pivot(rows.assign(text=text), down, [across]).rename_axis(columns=None)
    return table.rename_axis(index=[words(name) for name in down]).reset_index(allow_duplicates=True)


def comparison(rows: pd.DataFrame) -> pd.DataFrame:
    """The result of `api.compare`, for reading."""
    rows = named(rows)
    shown = ["model", "other_model", "language", *varying(rows, ["corpus", "pooling", "probe"]), "metric"]
    table = rows[shown].assign(
        metric=rows["metric"].map(words),
        layers=rows["layer"].astype(str) + ", " + rows["other_layer"].astype(str),
        difference=_scores(rows, "difference"),
        p_holm=rows["p_holm"].map(_number),
    )
    return table.rename(columns=words)


def coverage_counts(scores: pd.DataFrame, level: str) -> pd.DataFrame:
    """How many of each model's languages are in each `family`, `branch` or `region`."""
    rows = named(scores[scores["metric"] == f"{level}_languages"])
    table = rows.pivot_table("value", "label", "model", "sum", fill_value=0, sort=False).astype(int)
    table = table.loc[table.sum(axis=1).sort_values(ascending=False, kind="stable").index]
    table.loc["All"] = table.sum()
    return table.rename_axis(index=words(level), columns=None).reset_index(allow_duplicates=True)


def seen_and_unseen(languages: pd.DataFrame) -> pd.DataFrame:
    """Every language that any of the models covers, and which of them do."""
    rows = named(languages.drop(columns="language")).assign(code=languages["language"])
    rows = rows.assign(text=rows["coverage"], name=rows.groupby("code")["name"].transform("first"))
    table = _pivot(rows.sort_values(["family", "name"]), ["family", "name", "code"], ["model"]).replace("", "unseen")
    return table.rename_axis(index=["Family", "Language", "Code"], columns=None).reset_index(allow_duplicates=True)


def warnings(results: pd.DataFrame) -> list[str]:
    """Each distinct warning in `results`, with where it applies."""
    if "warning" not in results:
        return []
    rows = results[results["warning"] != ""]
    if "group" in rows:
        rows = rows[rows["language"] != ""]
    rows = named(
        rows[[name for name in ("corpus", "model", "language", "layer", "warning") if name in rows]].drop_duplicates()
    )
    rows = rows.assign(warning=rows["warning"].str.split("; ")).explode("warning")
    every_layer = results["layer"].nunique() if "layer" in results else 0
    found = []
    for (language, warning), same in rows.groupby(["language", "warning"], sort=False):
        place = listing(filter(None, [*same["model"], str(language)]))
        if every_layer > 1 and any(word in str(warning) for word in ("layer", "converge")):
            place += f" (layer {listing(sorted(same['layer']), 6)})"
        found.append(f"{place}: {warning}.")
    return found

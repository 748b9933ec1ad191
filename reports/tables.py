"""Results laid out for reading: as a list, or in the papers' grids."""

from collections.abc import Iterator, Sequence

import pandas as pd

from probestore.declarations.cautions import ONE_SEED, SEPARATOR
from probestore.declarations.declaration import Declaration, Finding
from probestore.declarations.dimensions import FEATURE, OF, TRAIN_SAMPLE
from probestore.errors import listing
from probestore.reports.labels import SAME, declaration_of, headline_metrics, named, varying, words
from probestore.store.fold_layers import FOLD_LAYERS
from probestore.store.text import as_text, text_array

__all__ = ["comparison", "coverage_counts", "grid", "listed", "seen_and_unseen", "summary", "warnings"]

_STARS = {"seen": "★★", "base only": "★☆", "unseen": "☆☆"}
STARS_KEY = "★★ trained or adapted on the language; ★☆ only its base model was; ☆☆ unseen."
_TRIVIAL = "trivial_baseline"
_MOST_CHECKPOINTS = 5  # Named beside one warning.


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


def _with_fold_layers(rows: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Where folds were taken at different layers, all of those stand for the layer, as in 4/7."""
    if (column := prefix + FOLD_LAYERS) not in rows:
        return rows
    texts = as_text(rows[column]).map(lambda text: "/".join(sorted(set(text.split(",")) - {""}, key=int)))
    return rows.assign(**{f"{prefix}layer": texts.where(texts != "", as_text(rows[f"{prefix}layer"]))})


def _layer_numbers(layer: int | str) -> list[float]:
    return [float(number) for number in str(layer).split("/") if number]


def _filled(rows: pd.DataFrame, column: str) -> bool:
    return column in rows and bool((rows[column].astype(str) != "").any())


def _worded(table: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    return table.rename(columns=lambda name: words(name, declaration)).rename_axis(columns=None)


def _summary_keys(rows: pd.DataFrame, declaration: Declaration) -> list[str]:
    """The columns that tell a summary's rows apart. Variants are left out where they do not vary."""
    keys = []
    for dimension in (dimension for dimension in declaration.nested if dimension.name != "layer"):
        if dimension.name == "model" and declaration.finding and declaration.finding.models_across:
            keys += varying(rows, ["model_kind"])
        is_another = dimension.beside and dimension.name in rows and (rows[dimension.name] != SAME).any()
        always_shown = dimension.optional or not dimension.variant or is_another
        if varying(rows, [dimension.name]) or (always_shown and _filled(rows, dimension.name)):
            keys.append(dimension.name)
    keys += [name for name in ("coverage", "layer") if _filled(rows, name)]
    return keys + varying(rows, ["split"]) or ["task"]


def summary(results: pd.DataFrame, declaration: Declaration | None = None) -> pd.DataFrame:
    """A row for each model, language, layer and split; a column for each headline metric.

    Parameters
    ----------
    results
        Rows of one task, from `Store.results`.
    declaration
        From `Store.declaration`. It is needed only for an analysis that is not installed.

    Returns
    -------
    pandas.DataFrame of text
        The first metric, and any difference, come with their 95% interval.
    """
    declaration = declaration or declaration_of(results)
    results = _with_fold_layers(results)
    metrics = headline_metrics(results, declaration)
    rows = named(_in_order(results[results["metric"].isin(metrics)]), declaration)
    with_interval = [metrics[0], *(name for name in metrics if declaration.metric(name).with_interval)]
    rows = rows.assign(text=_scores(rows).where(rows["metric"].isin(with_interval), rows["value"].map(_number)))
    keys = _summary_keys(rows, declaration)
    if _layers_differ_by_metric(rows, keys):
        rows["text"] += " layer " + rows["layer"].astype(str)
        keys.remove("layer")
    if len(trivial := _strongest_trivial(results, declaration)):
        rows, metrics = pd.concat([rows, trivial]), [*metrics, _TRIVIAL]
    table = _pivot(rows, keys, ["metric"])[metrics].reset_index()
    # A pivot gives each key's values one order throughout, which would misplace those that only some results have.
    in_order = rows[keys].apply(as_text).drop_duplicates().merge(table, on=keys)
    return _worded(in_order, declaration)


def _layers_differ_by_metric(rows: pd.DataFrame, keys: list[str]) -> bool:
    """Whether each metric stands at one layer of its own, so that a row for each layer would be half empty."""
    others = [key for key in keys if key != "layer"]
    if "layer" not in keys or not others or rows.duplicated([*others, "metric"]).any():
        return False
    return bool(rows.groupby(others)["layer"].nunique().max() > 1)


def _strongest_trivial(results: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """For each result, the highest of the baselines that need no model and have no column of their own."""
    score = declaration.own_score(set(results["metric"]))
    baselines = map(declaration.metric, declaration.metric(score).baselines)
    trivial = [baseline.name for baseline in baselines if baseline.model_free and not baseline.headline]
    rows = results[results["metric"].isin(trivial)].sort_values("value", ascending=False, kind="stable")
    rows = rows.drop_duplicates([name for name in (*declaration.dimension_names, "split") if name in rows] or None)
    texts = [
        f"{_number(value)} {name.removesuffix(f'_{score}').replace('_', ' ')}"
        for value, name in zip(rows["value"], rows["metric"], strict=True)
    ]
    return named(rows, declaration).assign(metric=_TRIVIAL, text=text_array(texts))


def seeds_not_covered(results: pd.DataFrame) -> str:
    """Words to follow "95% intervals", if some of these results have a single seed."""
    single = "seeds" in results and (results["seeds"] == 1).any()
    return " (seeds are not covered where there is only one)" if single else ""


def scope(results: pd.DataFrame, best: bool = True) -> str:
    """Words to follow a task's title: its split, if the rows have one or are the `best`, and what its intervals are."""
    names_split = "split" in results and (best or results["split"].nunique() == 1)
    split = f", {results['split'].iloc[0]} split" if names_split else ""
    return split + (f", with 95% intervals{seeds_not_covered(results)}" if results["low"].notna().any() else "")


def listed(results: pd.DataFrame, declaration: Declaration | None = None, by: str = "") -> pd.DataFrame:
    """Any few metrics of one layer, with a column for each, and a row for each language and each value of `by`."""
    declaration = declaration or declaration_of(results)
    rows = named(results, declaration)
    keys = [*varying(rows, [*declaration.variants, "model"]), "language", "coverage", by]
    keys = [key for key in dict.fromkeys(keys) if _filled(rows, key)]
    return _worded(_pivot(rows.assign(text=_scores(rows)), keys, ["metric"]).reset_index(), declaration)


def detailed(
    best: pd.DataFrame, down: str, metrics: Sequence[str], further: Sequence[str], declaration: Declaration
) -> pd.DataFrame:
    """A row for each value of `down`, with its `further` columns. A score on only some items says how many."""
    best = _with_fold_layers(best)
    is_part = best["n"] < best.groupby(down)["n"].transform("max")
    text = _scores(best) + (" of " + best["n"].map("{:,}".format)).where(is_part, "")
    text = text.where(is_part | (best["metric"] == metrics[0]), best["value"].map(_number))
    scores = _pivot(best.assign(text=text), [down, "layer"], ["metric"]).filter(list(metrics)).reset_index()
    return _worded(best[[down, *further]].drop_duplicates().merge(scores, on=down), declaration)


def plain(rows: pd.DataFrame, columns: Sequence[str], declaration: Declaration) -> pd.DataFrame:
    """Each language's distinct rows of `columns`."""
    return _worded(named(rows, declaration)[["language", *columns]].drop_duplicates(), declaration)


def _pivot(rows: pd.DataFrame, index: list[str], columns: list[str]) -> pd.DataFrame:
    rows = rows.assign(**{name: as_text(rows[name]) for name in index})
    return rows.pivot_table("text", index, columns, "first", fill_value="", sort=False)


def grid(best: pd.DataFrame, terms: bool = False, declaration: Declaration | None = None) -> pd.DataFrame:
    """The papers' layout of the most telling metric, with intervals and coverage marks.

    Models run down and languages across (Table 3 of the probing paper). Where the analysis's `Finding` says so,
    models run across, general ones first (Tables 4 and 5 of "The Less the Merrier?").

    Parameters
    ----------
    best
        Rows of one task, from ``Store.results(task, best=True)``.
    terms
        Add to each probe's score the two that it compares.
    declaration
        As in `summary`.
    """
    declaration = declaration or declaration_of(best)
    finding = declaration.finding or Finding("")
    metrics = finding.metrics or headline_metrics(best, declaration)[:1]
    rows = named(_in_order(_with_fold_layers(best)[best["metric"].isin(metrics)]), declaration)
    text = _scores(rows)
    if "coverage" in rows:
        text = (text + " " + as_text(rows["coverage"].map(_STARS))).str.strip()
    if "layer" in rows and finding.shows_layer:
        text += " layer " + rows["layer"].astype(str)
    if terms:
        text += _terms(best, rows.index, declaration.metric(metrics[0]).terms, declaration)
    if finding.models_across and "model_kind" in rows:
        kinds = rows["model_kind"].replace("Other", "")
        rows = rows.assign(model=rows["model"] + (" (" + kinds.str.lower() + ")").where(kinds != "", ""))
    sides = [own.name for own in declaration.nested if (own.optional or not own.variant) and own.name != "layer"]
    sides = [name for name in sides if _filled(rows, name)]
    places = (name for name in sides if name != "model" and name not in declaration.variants)
    across = "model" if finding.models_across else next(places, "metric")
    down = [name for name in dict.fromkeys(sides + varying(rows, declaration.variants)) if name != across] or ["task"]
    rows = rows.assign(text=text, metric=[words(name, declaration) for name in rows["metric"]])
    table = _pivot(rows, down, [across]).rename_axis(columns=None)
    return table.rename_axis(index=[words(name, declaration) for name in down]).reset_index(allow_duplicates=True)


def _terms(best: pd.DataFrame, shown: pd.Index, pair: tuple[str, ...], declaration: Declaration) -> list[str]:
    """For each of the rows `shown`, the two scores that it compares, where both are there."""
    if not pair:
        return [""] * len(shown)
    places = best.loc[shown, [name for name in declaration.dimension_names if name in best]]
    owns, others = (places.merge(best[best["metric"] == name], "left")["value"] for name in pair)
    return [
        f": {_number(own)} against {_number(other)}" if pd.notna(other) else ""
        for own, other in zip(owns, others, strict=True)
    ]


def comparison(rows: pd.DataFrame, declaration: Declaration | None = None) -> pd.DataFrame:
    """The result of `api.compare`, for reading."""
    declaration = declaration or declaration_of(rows[["task"]])
    rows = named(_with_fold_layers(_with_fold_layers(rows), "other_"), declaration)
    against = "against" if "against" in rows else "other_model"
    shown = ["model", against, *(own.name for own in declaration.places), "members", "other_members"]
    optional = (own.name for own in declaration.dimensions if own.optional)
    rows = rows.drop(columns=TRAIN_SAMPLE.name, errors="ignore")  # Both sides' sizes are given below.
    table = rows[
        [name for name in dict.fromkeys([*shown, *optional, *varying(rows, declaration.variants)]) if name in rows]
    ]
    table = table.assign(metric=[words(name, declaration) for name in rows["metric"]])
    pairs = {"layers": "layer", "train_sentences": "train_sentences", "seeds": "seeds", "scores": "score"}
    # `first` goes without saying.
    if (rows.filter(["pooling", "other_pooling"]) != "first").any(axis=None):
        pairs = {"pooling": "pooling"} | pairs
    texts = rows.assign(**rows.filter(["score", "other_score"]).map(_number))
    for heading, name in pairs.items():
        if len((both := texts.filter([name, f"other_{name}"])).columns):
            table[heading] = both.apply(as_text, missing="–").agg(", ".join, axis=1)
    p_values = ["< 0.001" if p < 0.001 else _number(p) for p in rows["p_holm"]]
    single = rows.get("warning", pd.Series("", rows.index)).map(ONE_SEED.says)
    p_values = [f"{p} (seeds not covered)" if p and one else p for p, one in zip(p_values, single, strict=True)]
    return _worded(table.assign(difference=_scores(rows, "difference"), p_holm=p_values), declaration)


def comparison_warnings(rows: pd.DataFrame, declaration: Declaration) -> list[str]:
    """Each distinct warning in the result of `api.compare`, after its place. Each names its model itself."""
    places = [own.name for own in declaration.places if own.name in rows]
    places = list(dict.fromkeys([*varying(rows, places), *places[-1:]]))
    rows = named(rows[rows["warning"] != ""], declaration)
    rows = rows.assign(warning=rows["warning"].str.split(SEPARATOR)).explode("warning")
    distinct = rows[[*places, "warning"]].drop_duplicates().astype("str").itertuples(index=False)
    checkpoints = {*rows["model"], *rows["other_model"]} if "step" in rows else set()
    # The steps of a series often share a warning, which is then given once.
    gathered: dict[tuple[str, str], list[str]] = {}
    for *place, warning in distinct:
        model, _, text = warning.partition(": ")
        models, text = ([model], text) if model in checkpoints else ([], warning)
        gathered.setdefault((listing(place) or declaration.name, text), []).extend(models)
    return [
        ": ".join(filter(None, [place, listing(models, _MOST_CHECKPOINTS), f"{text}."]))
        for (place, text), models in gathered.items()
    ]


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


def _models(rows: pd.DataFrame) -> Iterator[str]:
    """Several checkpoints of a series are named together."""
    for series, own in rows.groupby("series", sort=False):
        if series and own["step"].nunique() > 1:
            yield f"{series} (steps {listing(sorted(own['step']), _MOST_CHECKPOINTS)})"
        else:
            yield from own["model"]


def warnings(results: pd.DataFrame, declaration: Declaration | None = None) -> list[str]:
    """Each distinct warning in `results`, with where it applies."""
    if "warning" not in results:
        return []
    declaration = declaration or declaration_of(results)
    subjects = [OF.name, FEATURE.name]  # Each is named where a warning concerns only some of a language's.
    columns = ["corpus", "model", "language", "layer", TRAIN_SAMPLE.name, *subjects, "series", "step", "warning"]
    places = named(results.reindex(columns=["corpus", "language", *subjects], fill_value="").drop_duplicates())
    every = places.groupby("language")[subjects].agg(set)
    rows = _with_fold_layers(results[results["warning"] != ""]).reindex(columns=columns, fill_value="")
    if (rows["language"] != "").any() and "group" in results:  # A group's rows repeat its languages' warnings.
        rows = rows[rows["language"] != ""]
    rows = named(rows.drop_duplicates())
    rows = rows.assign(warning=rows["warning"].str.split(SEPARATOR)).explode("warning")
    several_layers = "layer" in results and results["layer"].nunique() > 1
    found = []
    for (language, warning), same in rows.groupby(["language", "warning"], sort=False):
        place = listing(filter(None, [*_models(same), str(language)]))
        for subject in subjects:
            if (concerned := set(same[subject])) != every[subject].get(language, {""}):
                place += f", {listing(sorted(concerned), 8)}"
        if "All" not in set(sizes := same[TRAIN_SAMPLE.name]):
            place += f", on {listing(sizes)} sentences"
        if several_layers and declaration.concerns_a_layer(str(warning)):
            place += f" (layer {listing(sorted(same['layer'], key=_layer_numbers), 6)})"
        found.append(f"{place}: {warning}.")
    return found

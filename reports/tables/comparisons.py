"""Paired tests as a table."""

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.declarations.score_warnings import ONE_SEED
from probestore.reports.cells import Worded, number
from probestore.reports.labels import filled, named, varying, with_fold_layers, words
from probestore.reports.tables.building import scores, worded

_LEAST_P = 0.001


def comparison(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """The result of `api.compare`, for reading."""
    rows = named(with_fold_layers(with_fold_layers(rows), "other_"), declaration)
    against = "against" if "against" in rows else "other_model"
    if against == "against":  # The findings name a baseline by its metric.
        rows[against] = [words(own, declaration) if declaration.is_baseline(own) else own for own in rows[against]]
    shown = ["model", against, *(own.name for own in declaration.places), "members", "other_members"]
    optional = (own.name for own in declaration.dimensions if own.optional)
    rows = rows.drop(columns=TRAIN_SAMPLE.name, errors="ignore")  # Both sides' sizes are given below.
    table = rows.filter(list(dict.fromkeys([*shown, *optional, *varying(rows, declaration.variants)])))
    table = table.assign(metric=[words(name, declaration) for name in rows["metric"]])
    pairs = {"pooling": "pooling", "layers": "layer", "train_sentences": "train_sentences", "seeds": "seeds"}
    for heading, name in pairs.items():
        if len((both := rows.filter([name, f"other_{name}"])).columns):
            table[heading] = _both_sides(both)
    for name in ("score", "other_score"):
        own = rows.assign(value=rows[name], low=None, high=None, warning="")
        table[name] = scores(own, declaration, extreme="")
    table["difference"] = scores(rows.assign(value=rows["difference"]), declaration, extreme="")
    table["p_holm"] = list(map(_p_value, rows["p_holm"], as_text(rows["warning"])))
    if filled(rows, "unlike"):
        table["unlike"] = rows["unlike"]
    return worded(table, declaration)


def _both_sides(both: pd.DataFrame) -> list[Worded]:
    sides = ["other" if name.startswith("other_") else "" for name in both]
    return [
        Worded(", ".join(text or "–" for text in texts), dict(zip(sides, texts, strict=True)))
        for texts in both.apply(as_text).itertuples(index=False)
    ]


def p_in_words(p: float) -> str:
    return f"< {_LEAST_P}" if p < _LEAST_P else number(p)


def _p_value(p: float, warning: str) -> Worded:
    text = p_in_words(p)
    return Worded(f"{text} (seeds not covered)" if text and ONE_SEED.says(warning) else text, {"": p})

"""Words for codes, column names and metrics."""

import re
from collections.abc import Iterable

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.core.resources import display_names, languages
from probestore.core.settings import registry
from probestore.core.tasks import probing_tasks
from probestore.declarations.declaration import Declaration, Metric
from probestore.declarations.dimensions import COMMON, Dimension
from probestore.store.query import DESCRIPTIVE, FOLD_LAYERS

SAME = "Same"  # For the other side of a pair, where it has the model or the language of the first.
# Columns that are no analysis's dimension.
_WORDS = {
    "context": "In its sentence",
    "coverage": "In training",
    "gold": "True label",
    "head_word": "Its head",
    "high": "Interval's top",
    "identified": "Identified as",
    "is_translation": "Its translation",
    "low": "Interval's bottom",
    "model_kind": "Kind of model",
    "neighbour_language": "Neighbour's language",
    "p": "p",
    "unlike": "They also differ in",
    "p_holm": "p (Holm)",
}
_HOLDS = {
    **dict.fromkeys(("other_model", "series"), "model"),
    **dict.fromkeys(("cluster", "neighbour_language", "identified"), "language"),
}
_VALUES = {
    "coverage": {"base-only": "base only"},
    "label_column": {"": "The task's own"},
    "train_sample": {"": "All"},
    "folds": {"": "No folds"},
    "model_kind": {"general": "General", "community": "Community-centred", "": "Other"},
    "corpus": {
        "sample": "Sample (model-written, model-labelled)",
        "masakhapos": "MasakhaPOS",
        "masakhaner2": "MasakhaNER 2.0",
        "masakhanews": "MasakhaNEWS",
        "sib200": "SIB-200",
        "flores": "FLORES+",
        "wikiann": "WikiANN",
        "ud": "Universal Dependencies",
    },
    "task": {task.name: task.title for task in probing_tasks.BUILT_IN},
    "group": {name: name.replace("-d", " d").title().replace("Dialects", "dialects") for name in languages.GROUPS}
    | {"all": "All languages"},
}


def declaration_of(rows: pd.DataFrame) -> Declaration:
    """For results that come without their store: the installed analysis's declaration, or a guess."""
    installed = registry.declarations()
    task = rows["task"].iloc[0] if "task" in rows and len(rows) else ""
    if task in installed:
        return installed[task]
    # A study's own probing task has the metrics of the built-in ones. Breakdowns leave some rows blank.
    metrics: dict[str, Metric] = {}
    for metric in (metric for declaration in installed.values() for metric in declaration.metrics):
        metrics.setdefault(metric.name, metric)
    columns = [name for name in rows if name not in DESCRIPTIVE and rows[name].replace("", None).notna().all()]
    return Declaration.guess(task, columns, list(metrics.values()))


def words(name: str, declaration: Declaration | None = None) -> str:
    """A metric's or a column's name, for people."""
    declared: list[Metric | Dimension] = [*declaration.metrics, *declaration.dimensions] if declaration else []
    label = next((entry.label for entry in declared + list(COMMON) if entry.name == name), "")
    return label or _WORDS.get(name) or name.replace("_", " ").capitalize().replace("f1", "F1")


def headline_metrics(results: pd.DataFrame, declaration: Declaration) -> list[str]:
    """The metrics that a summary shows, the most telling first."""
    return declaration.headlines(list(results["metric"].unique()))


def named(rows: pd.DataFrame, declaration: Declaration | None = None) -> pd.DataFrame:
    """The same rows with names in place of codes. Codes stay wherever two would get one name."""
    dimensions = (*COMMON, *(declaration.dimensions if declaration else ()))
    holds = _HOLDS | {dimension.name: dimension.holds for dimension in dimensions}
    renamed = {}
    for column in rows:
        kind = holds.get(column) or column
        if kind in ("language", "model", *_VALUES):
            names = {code: name_of(kind, code) for code in rows[column].dropna().unique()}
            renamed[column] = rows[column].map(names | _told_apart(rows, column, names))
    for own in (own for own in dimensions if own.beside and own.holds and {own.name, own.beside} <= set(rows)):
        renamed[own.name] = renamed[own.name].mask(rows[own.name] == rows[own.beside], SAME)
    return rows.assign(**renamed)


def name_of(kind: str, code: str) -> str:
    """The name of a language, a model, a corpus or the like."""
    if kind == "language":
        return languages.display_name(code)
    return display_names.display_name(code) if kind == "model" else _VALUES.get(kind, {}).get(code, code)


def _told_apart(rows: pd.DataFrame, column: str, names: dict[str, str]) -> dict[str, str]:
    """`swa` and `swh_Latn` of two corpora are both Swahili; `zho_Hans` and `zho_Hant` of one are not."""
    if len(set(names.values())) == len(names):
        return {}
    scope = ["corpus"] if "corpus" in rows and column != "corpus" else []
    distinct = rows[[*scope, column]].drop_duplicates().dropna()
    clashing = distinct.assign(**{column: distinct[column].map(names)}).duplicated(keep=False)
    return {
        code: code if code.endswith(f"/{names[code]}") else f"{names[code]} ({code})"
        for code in distinct[column][clashing]
    }


def varying(rows: pd.DataFrame, columns: list[str]) -> list[str]:
    return [column for column in columns if column in rows and rows[column].nunique() > 1]


def ranges(numbers: Iterable[int], dash: str = "-", comma: str = ",") -> str:
    """Such as 0,4,8-12."""
    present = set(numbers)
    starts = sorted(number for number in present if number - 1 not in present)
    stops = sorted(number for number in present if number + 1 not in present)
    return comma.join(
        str(start) if start == stop else f"{start}{dash}{stop}" for start, stop in zip(starts, stops, strict=True)
    )


def with_values(texts: pd.Series, rows: pd.DataFrame, columns: list[str], declaration: Declaration) -> pd.Series:
    """`texts`, each followed by its row's value in those of `columns` that vary. A number comes with its name."""
    for column in varying(rows, columns):
        name = f"{words(column, declaration).lower()} " if pd.api.types.is_numeric_dtype(rows[column]) else ""
        texts = texts + f", {name}" + rows[column].astype(str)
    return texts


def with_fold_layers(rows: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Where folds were taken at different layers, all of those stand for the layer, as in 4/7."""
    if (column := prefix + FOLD_LAYERS) not in rows:
        return rows
    texts = as_text(rows[column]).map(lambda text: "/".join(sorted(set(text.split(",")) - {""}, key=int)))
    return rows.assign(**{f"{prefix}layer": texts.where(texts != "", as_text(rows[f"{prefix}layer"]))})


def filled(rows: pd.DataFrame, column: str) -> bool:
    return column in rows and bool((as_text(rows[column]) != "").any())


def joined(names: Iterable[str], word: str = "and") -> str:
    *rest, last = list(names) or [""]
    return f"{', '.join(rest)} {word} {last}" if rest else last


def in_a_sentence(heading: str) -> str:
    """Without its first capital, unless that is part of a name such as F1 or BiLSTM."""
    first = re.match(r"[^\s-]*", heading)
    return heading[:1].lower() + heading[1:] if first and first[0][1:].islower() else heading

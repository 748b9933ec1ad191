"""Display names for the codes, columns and metrics in a table of results, and small helpers for wording.

Results hold codes such as `swa` and `label_f1`. Every table and chart uses this module to show them as "Swahili" and
"Label F1". A *declaration* is an analysis's description of its own metrics and dimensions, which may give them labels.

A *dimension* is a column, such as the model or the layer, that tells results apart. Its `holds` says whether its values
are models, languages or tasks.
"""

import re
from collections.abc import Iterable

import pandas as pd

from probestore.common.spellings import metric_in_words
from probestore.common.text_columns import as_text
from probestore.core.resources import display_names, language_codes
from probestore.core.settings import registry
from probestore.core.tasks import probing_tasks
from probestore.declarations.declaration import Declaration, Metric
from probestore.declarations.dimensions import COMMON, Dimension
from probestore.store.query import DESCRIPTIVE, FOLD_LAYERS

# Shown for the second model or language of a pair, where it is the same as the first.
SAME = "Same"

# The headings of columns that are not a dimension of any analysis.
_COLUMN_LABELS = {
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
# The columns that hold models or languages, though no dimension may declare that.
_COLUMN_KINDS = {
    "other_model": "model",
    "series": "model",
    "cluster": "language",
    "neighbour_language": "language",
    "identified": "language",
}


def _group_name(code: str) -> str:
    """Return the display name of a built-in set of languages, which the column `group` of the results can name."""
    return code.replace("-d", " d").title().replace("Dialects", "dialects")


# For each of these columns, the display names of its values.
# "base-only" means that only the model that this one was adapted from was trained on the language. A "community" model
# was made for a particular set of languages.
_VALUE_NAMES = {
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
        "ntrex": "NTREX-128",
        "wikiann": "WikiANN",
        "ud": "Universal Dependencies",
    },
    "task": {task.name: task.title for task in probing_tasks.BUILT_IN},
    "group": {code: _group_name(code) for code in language_codes.LANGUAGE_GROUPS} | {"all": "All languages"},
}


def declaration_of(rows: pd.DataFrame) -> Declaration:
    """Find the declaration for results that come without their store, the folder where it is kept.

    That is the declaration of the installed analysis of the same name, or else a guess.
    """
    installed = registry.declarations()
    task = rows["task"].iloc[0] if "task" in rows and len(rows) else ""
    if task in installed:
        return installed[task]

    # A probing task that a user defines in a TOML file of settings has the same metrics as the built-in ones.
    metrics: dict[str, Metric] = {}
    for declaration in installed.values():
        for metric in declaration.metrics:
            metrics.setdefault(metric.name, metric)
    # `DESCRIPTIVE` lists the columns that only describe a score, such as `value`. A column that is blank in some rows
    # is a breakdown, such as by label, and not a dimension either.
    dimensions = [name for name in rows if name not in DESCRIPTIVE and rows[name].replace("", None).notna().all()]
    return Declaration.guess(task, dimensions, list(metrics.values()))


def label_for(name: str, declaration: Declaration | None = None) -> str:
    """Return the label to show for a metric or a column: the declared one, or else one made from its name."""
    declared: list[Metric | Dimension] = list(COMMON)
    if declaration:
        declared = [*declaration.metrics, *declaration.dimensions, *COMMON]
    label = next((entry.label for entry in declared if entry.name == name), "")
    return label or _COLUMN_LABELS.get(name) or upper_first_letter(metric_in_words(name))


def headline_metrics(results: pd.DataFrame, declaration: Declaration) -> list[str]:
    """List the metrics of these results that a summary shows, the most important first."""
    return declaration.headlines(list(results["metric"].unique()))


def with_display_names(rows: pd.DataFrame, declaration: Declaration | None = None) -> pd.DataFrame:
    """Return the rows with display names in place of the codes of languages, models, corpora and the like.

    Where two codes in one corpus would get the same name, each is shown as "Name (code)".
    """
    dimensions = list(COMMON)
    if declaration:
        dimensions += declaration.dimensions
    kinds = _COLUMN_KINDS | {dimension.name: dimension.holds for dimension in dimensions}

    renamed = {}
    for column in rows:
        kind = kinds.get(column) or column
        if kind in ("language", "model") or kind in _VALUE_NAMES:
            names = {code: display_name_of(kind, code) for code in rows[column].dropna().unique()}
            names |= _disambiguate(rows, column, names)
            # Given the dict itself, pandas would first build a Series from it, which is slower.
            renamed[column] = rows[column].map(names.get, na_action="ignore")

    for dimension in dimensions:
        # A dimension such as `other_model` is the second member of a pair, and `beside` names the first.
        first = dimension.beside
        second = dimension.name
        if first and dimension.holds and first in rows and second in rows:
            renamed[second] = renamed[second].mask(rows[second] == rows[first], SAME)
    return rows.assign(**renamed)


def display_name_of(kind: str, code: str) -> str:
    """Return the display name of one code. `kind` is "language", "model", or a column's name such as "corpus"."""
    if kind == "language":
        return language_codes.language_name(code)
    if kind == "model":
        return display_names.display_name(code)
    return _VALUE_NAMES.get(kind, {}).get(code, code)


def _disambiguate(rows: pd.DataFrame, column: str, names: dict[str, str]) -> dict[str, str]:
    """Return longer names for the codes that share a display name within one corpus.

    `swa` in one corpus and `swh_Latn` in another are both just Swahili. But `zho_Hans` and `zho_Hant` in the same
    corpus must be told apart. `names` maps each code in `column` to its display name.
    """
    if len(set(names.values())) == len(names):
        return {}
    columns = ["corpus", column] if "corpus" in rows and column != "corpus" else [column]
    distinct = rows[columns].drop_duplicates().dropna()
    is_ambiguous = distinct.assign(**{column: distinct[column].map(names)}).duplicated(keep=False)

    longer_names = {}
    for code in distinct[column][is_ambiguous]:
        if code.endswith(f"/{names[code]}"):  # Such as "owner/bert", which already holds the name "bert".
            longer_names[code] = code
        else:
            longer_names[code] = f"{names[code]} ({code})"
    return longer_names


def varying_columns(rows: pd.DataFrame, columns: list[str]) -> list[str]:
    """Keep those of `columns` that exist in the rows and have more than one value."""
    return [column for column in columns if column in rows and rows[column].nunique() > 1]


def has_values(rows: pd.DataFrame, column: str) -> bool:
    """Return whether a column exists, and has any value that is neither missing nor ""."""
    return column in rows and bool((as_text(rows[column]) != "").any())


def append_varying_values(
    texts: pd.Series, rows: pd.DataFrame, columns: list[str], declaration: Declaration
) -> pd.Series:
    """Append to each text its row's values in those of `columns` that vary, as in "Accuracy, mean".

    A number follows its column's label, as in "Accuracy, neighbours 5".
    """
    for column in varying_columns(rows, columns):
        separator = ", "
        if pd.api.types.is_numeric_dtype(rows[column]):
            separator += f"{label_for(column, declaration).lower()} "
        texts = texts + separator + rows[column].astype(str)
    return texts


def with_fold_layers(rows: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Return the rows with a layer such as "4/7" wherever the folds of a cross-validation chose different layers.

    The column `FOLD_LAYERS` lists each fold's layer, as in "7,4,7". `prefix` starts the names of the columns to use,
    such as "other_" for `other_layer`.
    """
    folds_column = prefix + FOLD_LAYERS
    layer_column = f"{prefix}layer"
    if folds_column not in rows:
        return rows
    fold_layers = as_text(rows[folds_column]).map(_join_distinct_layers)
    return rows.assign(**{layer_column: fold_layers.where(fold_layers != "", as_text(rows[layer_column]))})


def _join_distinct_layers(layer_of_each_fold: str) -> str:
    """Turn "7,4,7" into "4/7"."""
    layers = set(layer_of_each_fold.split(",")) - {""}
    return "/".join(sorted(layers, key=int))


def format_ranges(numbers: Iterable[int], dash: str = "-", comma: str = ",") -> str:
    """Write whole numbers in order, with each run of consecutive ones as a range, such as "0,4,8-12"."""
    present = set(numbers)
    starts = sorted(number for number in present if number - 1 not in present)
    stops = sorted(number for number in present if number + 1 not in present)
    runs = []
    for start, stop in zip(starts, stops, strict=True):
        runs.append(str(start) if start == stop else f"{start}{dash}{stop}")
    return comma.join(runs)


def join_with_conjunction(names: Iterable[str], word: str = "and") -> str:
    """Join names as in "a, b and c", with `word` before the last."""
    names = list(names)
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} {word} {names[-1]}"


def join_non_empty(separator: str, texts: Iterable[str]) -> str:
    """Join the texts that are not empty."""
    return separator.join(text for text in texts if text)


def upper_first_letter(text: str) -> str:
    """Start a text with a capital. Unlike `str.capitalize`, this leaves a name such as UUAS as it is."""
    return text[:1].upper() + text[1:]


def lower_first_word(heading: str) -> str:
    """Lower a heading's first letter for use inside a sentence, unless it starts with a name such as F1 or BiLSTM."""
    first_word = re.split(r"[\s-]", heading)[0]
    if first_word[1:].islower():
        return heading[:1].lower() + heading[1:]
    return heading

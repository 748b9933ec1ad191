"""Collect the warnings in a table of results, say where each applies, and group the similar ones.

Each row of results has its warnings as one text, in the column `warning`, and many rows repeat the same one. The
terminal and the report use this module to give each warning once, with the models and languages that it applies to,
and with the serious warnings first.

- A warning's *kind* (`CautionKind`) has a `weight` (serious, usual or minor) and a template for its messages, which is
  `kind.wording`. Anywhere else in this file, a *wording* is a message with its numbers taken out.
- An analysis's *declaration* lists its kinds of warning, and `declaration.kind_of` finds the kind of a message.
- A *place* is a text that says where a warning applies, such as "mBERT in Swahili". A comment marks any other use.
- A *group* is some warnings that are shown as one line. The results' column `group` is unrelated: it names a set of
  languages that were analysed together.
- A *series* is the checkpoints of one training run.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import pandas as pd

from probestore.common.errors import join_names
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FEATURE, OF, TRAIN_SAMPLE
from probestore.declarations.score_warnings import SEPARATOR, CautionKind, Weight
from probestore.reports.labels import (
    declaration_of,
    join_non_empty,
    join_with_conjunction,
    varying_columns,
    with_display_names,
    with_fold_layers,
)
from probestore.reports.warning_wording import NUMBER, merge_messages, without_remedy

# How many of each are named beside one warning.
_MAX_CHECKPOINTS = 5
_MAX_MODELS = 6
_MAX_PLACES = 4
_MAX_LAYERS = 6
_MAX_TASKS_OR_FEATURES = 8

_MAX_WORDINGS = 3  # A kind with more different wordings than this gets a single line, unless it is serious.
# Two columns: "of" holds the probing task that an analysis is about, as in "erasure of pos", and "feature" holds a
# morphological feature, such as Case.
_TASK_AND_FEATURE = [OF.name, FEATURE.name]
# The columns that a place is written from. `TRAIN_SAMPLE` gives the number of sentences if train was sampled.
_PLACE_COLUMNS = ["corpus", "model", "language", "pooling", "layer", TRAIN_SAMPLE.name, *_TASK_AND_FEATURE]


@dataclass(frozen=True)
class LocatedWarning:
    """A warning that is ready to show: its kind, its message, and where it applies, such as "mBERT in Swahili"."""

    kind: CautionKind
    text: str
    place: str = ""

    @property
    def is_serious(self) -> bool:
        """Whether the score may not mean what it seems to."""
        return self.kind.weight == "serious"

    @property
    def rank(self) -> int:
        """A key that sorts serious warnings first and minor ones last."""
        return get_args(Weight).index(self.kind.weight)

    @property
    def text_without_subject(self) -> str:
        """The message without a leading "name: ".

        In a row that involves several languages or models, a message starts with the one that it is about.
        """
        _, colon, rest = self.text.partition(": ")
        # `says` checks that `rest` still has all the fixed text of the template, so that what was cut off is a name.
        return rest if colon and self.kind.says(rest) else self.text

    @property
    def place_and_subject(self) -> str:
        """The place, followed by the name that the message starts with, if it has one."""
        subject = self.text.removesuffix(self.text_without_subject).removesuffix(": ")
        return join_non_empty(", for ", [self.place, subject])

    def __str__(self) -> str:
        return f"{self.place}: {self.text}." if self.place else f"{self.text}."


@dataclass(frozen=True)
class WarningGroup:
    """Warnings of one kind that are shown as a single line. Iterating over the group gives each of them."""

    warnings: Sequence[LocatedWarning]

    def __iter__(self) -> Iterator[LocatedWarning]:
        return iter(self.warnings)

    @property
    def kind(self) -> CautionKind:
        """The kind that all the warnings share."""
        return self.warnings[0].kind

    @property
    def text(self) -> str:
        """One message that is true of the whole group."""
        return merge_messages(self.kind.wording, [warning.text_without_subject for warning in self])

    @property
    def text_without_remedy(self) -> str:
        """That message without any command or flag, for a paper."""
        return without_remedy(self.kind.wording, self.text)

    @property
    def places(self) -> str:
        """The first warning's place, and how many more warnings there are."""
        first, *others = self.warnings
        return f"{first.place}, and {len(others)} more" if others else first.place

    def in_brief(self) -> str:
        """Return the first place, and then the group's message."""
        return self._with_places(1)

    def __str__(self) -> str:
        return self._with_places(_MAX_PLACES)

    def _with_places(self, most: int) -> str:
        """Return the first few places, and then the group's message."""
        if len(self.warnings) == 1:
            return str(self.warnings[0])
        places = list(dict.fromkeys(warning.place_and_subject for warning in self))
        where = "; ".join(places[:most])
        if len(places) > most:
            where += f"; and {len(places) - most} more"
        return f"{where}: {self.text}."


def group_warnings(warnings: Iterable[LocatedWarning]) -> list[WarningGroup]:
    """Group the warnings whose messages differ only in numbers, and put the most serious groups first.

    A kind that has many different wordings becomes a single group, unless it is serious.
    """
    by_kind: dict[str, dict[str, list[LocatedWarning]]] = {}  # By template, and then by message without its numbers.
    for warning in _most_serious_first(dict.fromkeys(warnings)):
        by_wording = by_kind.setdefault(warning.kind.wording, {})
        wording = NUMBER.sub("", warning.text_without_subject)
        by_wording.setdefault(wording, []).append(warning)

    groups = []
    for by_wording in by_kind.values():
        similar_lists = list(by_wording.values())
        if len(similar_lists) <= _MAX_WORDINGS or similar_lists[0][0].is_serious:
            groups += [WarningGroup(similar) for similar in similar_lists]
        else:
            merged = []
            for similar in similar_lists:
                merged += similar
            groups.append(WarningGroup(merged))
    return groups


def _most_serious_first(warnings: Iterable[LocatedWarning]) -> list[LocatedWarning]:
    return sorted(warnings, key=lambda warning: warning.rank)


def _one_row_per_warning(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(warning=rows["warning"].str.split(SEPARATOR)).explode("warning")


def list_row_warnings(rows: pd.DataFrame, declaration: Declaration) -> list[tuple[LocatedWarning, ...]]:
    """Return, for each row, the warnings that deserve a mark beside its score: all but the minor ones."""
    texts = rows["warning"].fillna("") if "warning" in rows else pd.Series("", rows.index)
    by_text = {}
    for text in texts.unique():
        warnings = [
            LocatedWarning(declaration.kind_of(message), message) for message in text.split(SEPARATOR) if message
        ]
        by_text[text] = tuple(warning for warning in warnings if warning.kind.weight != "minor")
    return [by_text[text] for text in texts]


def list_result_warnings(results: pd.DataFrame, declaration: Declaration | None = None) -> list[LocatedWarning]:
    """List each distinct warning in the results with where it applies, the most serious first."""
    if "warning" not in results:
        return []
    declaration = declaration or declaration_of(results)
    # Here `places` is a table of the distinct combinations of corpus, language, task and feature.
    places = results.reindex(columns=["corpus", "language", *_TASK_AND_FEATURE], fill_value="").drop_duplicates()
    values_by_language = with_display_names(places).groupby("language")[_TASK_AND_FEATURE].agg(set)
    has_several_layers = "layer" in results and results["layer"].nunique() > 1
    has_several_poolings = bool(varying_columns(results, ["pooling"]))

    warnings = []
    for kind, message, language, rows in _group_by_place(_select_warning_rows(results), declaration):
        place = join_non_empty(" in ", [_join_models(rows), language])
        # Name the tasks or features only if the warning concerns just some of those that the language has.
        for column in _TASK_AND_FEATURE:
            concerned = set(rows[column])
            if concerned != values_by_language[column].get(language, {""}):
                place += f", {join_names(sorted(concerned), _MAX_TASKS_OR_FEATURES)}"
        train_sizes = rows[TRAIN_SAMPLE.name]
        if "All" not in set(train_sizes):  # "All" is the display name for the whole train split.
            place += f", on {join_names(train_sizes)} sentences"
        poolings = [pooling for pooling in rows["pooling"].dropna().unique() if pooling]
        if poolings and has_several_poolings and _depends_on_pooling(kind):
            place += f", {join_with_conjunction(poolings)} pooling"
        if kind.per_layer and has_several_layers:
            place += f" (layer {join_names(sorted(rows['layer'], key=_layer_sort_key), _MAX_LAYERS)})"
        warnings.append(LocatedWarning(kind, message, place))
    return _most_serious_first(warnings)


def _select_warning_rows(results: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each single warning, with display names in the columns that say where it applies."""
    # Under cross-validation each fold chooses its own best layer, so one row may get a layer such as "4/7".
    rows = with_fold_layers(results[results["warning"] != ""])
    rows = rows.reindex(columns=[*_PLACE_COLUMNS, "series", "step", "warning"], fill_value="")
    has_language = rows["language"] != ""
    # Results with a column `group` are about sets of languages. The rows of a whole set have no language, and only
    # repeat the warnings of the set's single languages.
    if has_language.any() and "group" in results:
        rows = rows[has_language]
    return _one_row_per_warning(with_display_names(rows.drop_duplicates()))


def _group_by_place(
    rows: pd.DataFrame, declaration: Declaration
) -> Iterator[tuple[CautionKind, str, str, pd.DataFrame]]:
    """Yield a warning's kind, its message, a language, and the rows of that language that one place can describe.

    If the place will name the poolings or the layers, models share it only if they have the warning at the same ones.
    """
    for (language, message), of_language in rows.groupby(["language", "warning"], sort=False):
        kind = declaration.kind_of(str(message))
        places: dict[object, list[pd.DataFrame]] = {}  # The rows that each place will describe.
        keys = ["model", "pooling"] if kind.per_layer else ["model"]
        for _, of_model in of_language.groupby(keys, sort=False, dropna=False):
            poolings = frozenset(of_model["pooling"].dropna()) if _depends_on_pooling(kind) else None
            layers = frozenset(of_model["layer"]) if kind.per_layer else None
            places.setdefault((poolings, layers), []).append(of_model)
        for parts in places.values():
            yield kind, str(message), str(language), pd.concat(parts)


def _depends_on_pooling(kind: CautionKind) -> bool:
    """Return whether a warning's place names the pooling. Without it, a serious one would seem to be about the best."""
    return kind.per_layer or kind.weight == "serious"


def _layer_sort_key(layer: int | str) -> list[float]:
    """Sort layers by number, including "4/7", which means that some cross-validation folds chose 4 and others 7."""
    return [float(number) for number in str(layer).split("/") if number]


def _join_models(rows: pd.DataFrame) -> str:
    """Name the rows' models, as in "mBERT and XLM-R". Past the first few, they are only counted."""
    names = [name for name in dict.fromkeys(_name_models(rows)) if name]
    return join_names(names, _MAX_MODELS) if len(names) > _MAX_MODELS else join_with_conjunction(names)


def _name_models(rows: pd.DataFrame) -> Iterator[str]:
    """Yield the names of the rows' models. Several checkpoints of one series get a single name, with their steps."""
    for series, of_series in rows.groupby("series", sort=False):
        if series and of_series["step"].nunique() > 1:
            yield f"{series} (steps {join_names(sorted(of_series['step']), _MAX_CHECKPOINTS)})"
        else:
            yield from of_series["model"]


def list_comparison_warnings(rows: pd.DataFrame, declaration: Declaration) -> list[LocatedWarning]:
    """List each distinct warning in the table from `api.compare` with where it applies, the most serious first.

    That table has a row for each paired test. A message about one of the two models already starts with the
    model's name.
    """
    # `declaration.places` are not texts, but the columns that say where a model was scored, such as the language.
    place_columns = [dimension.name for dimension in declaration.places if dimension.name in rows]
    # The last of these, most often the language, is named even if it does not vary.
    place_columns = list(dict.fromkeys(varying_columns(rows, place_columns) + place_columns[-1:]))
    rows = _one_row_per_warning(with_display_names(rows[rows["warning"] != ""], declaration))
    distinct = rows[[*place_columns, "warning"]].drop_duplicates().astype("str")
    checkpoints = {*rows["model"], *rows["other_model"]} if "step" in rows else set()

    # The checkpoints of a series often share a warning, which is then given once for all of them.
    checkpoints_by_warning: dict[tuple[str, str], list[str]] = {}
    for *place_values, message in distinct.itertuples(index=False):
        place = join_names(place_values) or declaration.name
        model, _, rest = message.partition(": ")
        if model in checkpoints:
            checkpoints_by_warning.setdefault((place, rest), []).append(model)
        else:
            checkpoints_by_warning.setdefault((place, message), [])

    warnings = []
    for (place, message), models in checkpoints_by_warning.items():
        where = join_non_empty(": ", [place, join_names(models, _MAX_CHECKPOINTS)])
        warnings.append(LocatedWarning(declaration.kind_of(message), message, where))
    return _most_serious_first(warnings)

"""The warnings in results: where each applies, which are alike, and which matter most."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import pandas as pd

from probestore.common.errors import listing
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FEATURE, OF, TRAIN_SAMPLE
from probestore.declarations.score_warnings import SEPARATOR, CautionKind, Weight
from probestore.reports.labels import declaration_of, named, varying, with_fold_layers

_MOST_CHECKPOINTS = 5  # Named beside one warning.
_MOST_PLACES = 4  # Likewise.
_MOST_WORDINGS = 3
_NUMBER = re.compile(r"\b(\d+(?:,\d{3})*%?)")


@dataclass(frozen=True)
class Notice:
    kind: CautionKind
    text: str
    place: str = ""

    @property
    def is_serious(self) -> bool:
        return self.kind.weight == "serious"

    @property
    def rank(self) -> int:
        return get_args(Weight).index(self.kind.weight)

    def __str__(self) -> str:
        return f"{self.place}: {self.text}." if self.place else f"{self.text}."


@dataclass(frozen=True)
class Alike:
    """Warnings of one kind."""

    notices: Sequence[Notice]

    @property
    def kind(self) -> CautionKind:
        return self.notices[0].kind

    @property
    def text(self) -> str:
        """One wording for all: with the range of each number, or else with a gap for what varies."""
        pieces = [_NUMBER.split(text) for text in dict.fromkeys(_without_subject(own) for own in self.notices)]
        if len({tuple(own[::2]) for own in pieces}) > 1:
            return re.sub(r"\{.*?\}", "…", self.kind.wording)
        return "".join(_span(set(same)) for same in zip(*pieces, strict=True))

    @property
    def places(self) -> str:
        more = f", and {len(self.notices) - 1} more" if self.notices[1:] else ""
        return self.notices[0].place + more

    def __str__(self) -> str:
        """One line for all, after their first few places."""
        if len(self.notices) == 1:
            return str(self.notices[0])
        places = list(dict.fromkeys(map(_place_and_subject, self.notices)))
        more = f"; and {len(places) - _MOST_PLACES} more" if places[_MOST_PLACES:] else ""
        return f"{'; '.join(places[:_MOST_PLACES])}{more}: {self.text}."


def _place_and_subject(notice: Notice) -> str:
    subject = notice.text.removesuffix(_without_subject(notice)).removesuffix(": ")
    return ", in ".join(filter(None, [notice.place, subject]))


def _without_subject(notice: Notice) -> str:
    """In a row that sums up several languages, a warning starts with the one that it is about."""
    _, colon, rest = notice.text.partition(": ")
    return rest if colon and notice.kind.says(rest) else notice.text


def _span(numbers: set[str]) -> str:
    if len(numbers) == 1:
        return numbers.pop()
    least, *_, most = sorted(numbers, key=lambda text: int(re.sub(r"\D", "", text)))
    return f"{least} to {most}"


def grouped(notices: Iterable[Notice]) -> list[Alike]:
    """Those that differ only in their numbers, the weightiest first. A lesser kind with many wordings is one."""
    kinds: dict[str, dict[str, list[Notice]]] = {}
    for notice in sorted(dict.fromkeys(notices), key=lambda notice: notice.rank):
        wording = _NUMBER.sub("", _without_subject(notice))
        kinds.setdefault(notice.kind.wording, {}).setdefault(wording, []).append(notice)
    found = []
    for wordings in (list(own.values()) for own in kinds.values()):
        stay_apart = len(wordings) <= _MOST_WORDINGS or wordings[0][0].is_serious
        found += wordings if stay_apart else [[notice for own in wordings for notice in own]]
    return list(map(Alike, found))


def of_each_row(rows: pd.DataFrame, declaration: Declaration) -> list[tuple[Notice, ...]]:
    """Those that are worth a mark beside the row's score."""
    texts = rows["warning"].fillna("") if "warning" in rows else pd.Series("", rows.index)
    found = {}
    for text in texts.unique():
        every = (Notice(declaration.kind_of(own), own) for own in text.split(SEPARATOR) if own)
        found[text] = tuple(notice for notice in every if notice.kind.weight != "minor")
    return [found[text] for text in texts]


def in_results(results: pd.DataFrame, declaration: Declaration | None = None) -> list[Notice]:
    """Each distinct warning with where it applies, the weightiest first."""
    if "warning" not in results:
        return []
    declaration = declaration or declaration_of(results)
    subjects = [OF.name, FEATURE.name]  # Each is named where a warning concerns only some of a language's.
    columns = [
        "corpus",
        "model",
        "language",
        "pooling",
        "layer",
        TRAIN_SAMPLE.name,
        *subjects,
        "series",
        "step",
        "warning",
    ]
    places = named(results.reindex(columns=["corpus", "language", *subjects], fill_value="").drop_duplicates())
    every = places.groupby("language")[subjects].agg(set)
    rows = with_fold_layers(results[results["warning"] != ""]).reindex(columns=columns, fill_value="")
    if (rows["language"] != "").any() and "group" in results:  # A group's rows repeat its languages' warnings.
        rows = rows[rows["language"] != ""]
    rows = named(rows.drop_duplicates())
    rows = rows.assign(warning=rows["warning"].str.split(SEPARATOR)).explode("warning")
    several_layers = "layer" in results and results["layer"].nunique() > 1
    found = []
    for kind, warning, language, same in _by_place(rows, declaration):
        place = listing(filter(None, [*_models(same), language]))
        for subject in subjects:
            if (concerned := set(same[subject])) != every[subject].get(language, {""}):
                place += f", {listing(sorted(concerned), 8)}"
        if "All" not in set(sizes := same[TRAIN_SAMPLE.name]):
            place += f", on {listing(sizes)} sentences"
        if kind.per_layer and varying(results, ["pooling"]):
            place += f", {listing(same['pooling'])} pooling"
        if several_layers and kind.per_layer:
            place += f" (layer {listing(sorted(same['layer'], key=_layer_numbers), 6)})"
        found.append(Notice(kind, warning, place))
    return sorted(found, key=lambda notice: notice.rank)


def _by_place(rows: pd.DataFrame, declaration: Declaration) -> Iterator[tuple[CautionKind, str, str, pd.DataFrame]]:
    """Yield each warning's kind and text, a language, and the rows of that language that one place can name.

    For a warning of single layers, models share a place only if it holds at the same pooling and layers in each.
    """
    for (language, warning), same in rows.groupby(["language", "warning"], sort=False):
        kind = declaration.kind_of(str(warning))
        places: dict[object, list[pd.DataFrame]] = {}
        for (_, pooling), of_model in same.groupby(["model", "pooling"], sort=False, dropna=False):
            key = (pooling, frozenset(of_model["layer"])) if kind.per_layer else None
            places.setdefault(key, []).append(of_model)
        for parts in places.values():
            yield kind, str(warning), str(language), pd.concat(parts)


def _layer_numbers(layer: int | str) -> list[float]:
    return [float(number) for number in str(layer).split("/") if number]


def _models(rows: pd.DataFrame) -> Iterator[str]:
    """Several checkpoints of a series are named together."""
    for series, own in rows.groupby("series", sort=False):
        if series and own["step"].nunique() > 1:
            yield f"{series} (steps {listing(sorted(own['step']), _MOST_CHECKPOINTS)})"
        else:
            yield from own["model"]


def in_comparison(rows: pd.DataFrame, declaration: Declaration) -> list[Notice]:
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
    found = [
        Notice(declaration.kind_of(text), text, ": ".join(filter(None, [place, listing(models, _MOST_CHECKPOINTS)])))
        for (place, text), models in gathered.items()
    ]
    return sorted(found, key=lambda notice: notice.rank)

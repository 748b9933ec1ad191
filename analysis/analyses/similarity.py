"""Similarity of layers: between two models, within one, and between translations."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.engine.selection import Selection, by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context, sentences
from probestore.analysis.inputs.documents import document_fingerprints
from probestore.analysis.inputs.paired import PairedRows
from probestore.analysis.methods.cka import FEWEST_ROWS, RUNS_KEPT, Layers
from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.messages import say, warn
from probestore.core.resources.languages import display_name, resolve_language
from probestore.core.resources.model_pairs import model_pairs
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import ANY_UNIT, Needs
from probestore.core.settings.setting_groups import ALL_SETTINGS
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, POOLING, Dimension
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import LayerCurves, LayerPairs, Summary
from probestore.store.records import Group, Result, Slot

_MODELS, _OWN_LAYERS, _TRANSLATIONS = "models", "own layers", "translations"
_METRICS = ("cka", "standardised_cka")
_FLOOR = "untrained_"
_NO_SPREAD = CautionKind("no_spread", "all vectors of one side are the same, so there is no CKA", per_layer=True)
_OTHER_DEPTH = CautionKind(
    "other_depth", "the other model's layer at this depth, {wanted}, is not stored, so the nearest stands in", True
)


@dataclass(frozen=True)
class _Pairing:
    """Two sides, on one split."""

    between: str
    own: Group
    other: Group
    floor: tuple[Group, Group] | None  # The same, with the untrained twin in place of the other side or of both.

    @property
    def groups(self) -> list[Group]:
        return [self.own, self.other, *(self.floor or ())]

    def same_depth(self, layer: int) -> int:
        """The other side's layer at the same share of its depth."""
        share = layer / (self.own.depth - 1) if self.own.depth > 1 else 1
        return round(share * (self.other.depth - 1))

    def counterpart(self, layer: int) -> int | None:
        """Of the other side's stored layers, the nearest in depth or, within one model, the one before."""
        stored = self.other.known_layers
        if self.between == _OWN_LAYERS and len(stored) > 1:
            return max((other for other in stored if other < layer), default=None)
        return min(stored, key=lambda other: abs(other - self.same_depth(layer)))

    def settings(self, layer: int, others: Collection[int]) -> dict[str, Any]:
        """For a layer's cell. It is set beside the `others` and its counterpart."""
        counterpart = self.counterpart(layer)
        wanted = {layer} if self.between == _TRANSLATIONS else {*others, counterpart}
        # A twin may be stored for only some layers.
        floor = zip((layer, counterpart), self.floor or (), strict=False)
        return {
            "other_layers": [other for other in self.other.known_layers if other in wanted],
            "counterpart": counterpart,
            "has_floor": bool(self.floor) and all(own in side.known_layers for own, side in floor),
            "training": context.training_identity(self.own),
        }


@dataclass(frozen=True)
class Similarity(Analysis):
    """Linear CKA is 1 where two layers arrange the same words or sentences alike, up to rotation and scale, and about
    0 where they are unrelated. A few huge dimensions can decide it, so read it beside the standardised one, in which
    each dimension counts alike. It shows how much has changed, and not whether for the better. A series's curve
    against its first step starts at the second: at the first it is 1.
    """

    pivot: str = setting("pivot")

    name, title, version, position = "similarity", "Similarity of layers", 2, 35
    needs = Needs(ANY_UNIT)
    dimensions = (
        CORPUS,
        Dimension("between"),
        MODEL,
        Dimension("other_model", holds="model", beside="model"),
        LANGUAGE,
        Dimension("other_language", holds="language", beside="language"),
        Dimension("unit"),
        POOLING,
        LAYER,
        Dimension("other_layer", variant=False, sorts=False, beside="layer"),
    )
    metrics = (
        Metric("cka", "CKA", headline=True, baselines=("untrained_cka",)),
        Metric("standardised_cka", "Standardised CKA", True, ("untrained_standardised_cka",), with_interval=True),
        Metric("untrained_cka", "Twin's CKA", headline=True),
        Metric("untrained_standardised_cka", "Twin's standardised CKA", headline=True),
    )
    cautions = (_NO_SPREAD, _OTHER_DEPTH)
    main_rows = "corresponds"
    spans_models = languages_share_sentences = True
    views = (
        LayerCurves(
            caption="Each layer against the other side's at its depth or, in one model, the last stored before it.",
            metrics=_METRICS,
            mean=False,
        ),
        LayerPairs("Each layer against each layer of the other side. One whose vectors are all the same is blank."),
        Summary(),
    )
    finding = None
    warnings_in = "section"
    methods_text = (
        "Similarity is linear CKA (Kornblith et al. 2019) with the unbiased estimator of Song et al. (2012). Its "
        "intervals come from each sentence's influence on it, on Fisher's z."
    )

    def runs_by_default(self, selection: Selection) -> bool:
        versions = selection.repository.versions
        if not versions.has_series:
            return False
        series = {versions.lineage(group.model).series for group in selection.groups(self.name, _any_group)}
        return any(len(versions.members(name)) > 1 for name in series)

    def plan(self, selection: Selection) -> list[Work]:
        asked = selection.groups(self.name, _any_group)
        pairings = [
            *_between_models(selection, asked),
            *(_pairing(selection, _OWN_LAYERS, group, group) for group in asked),
            *self._between_languages(selection, asked),
        ]
        by_slot: dict[str, _Pairing] = {}
        for pairing in sorted(pairings, key=lambda pairing: ("test", "dev", "train").index(pairing.own.split)):
            by_slot.setdefault(_slot(pairing).digest, pairing)
        return [work for pairing in by_slot.values() for work in self._plan_pairing(selection, pairing)]

    def _between_languages(self, selection: Selection, asked: Sequence[Group]) -> Iterator[_Pairing]:
        keys = {group.key for group in asked}
        without_pivot: dict[str, list[str]] = {}
        for groups in by(selection.stored(partial(sentences.has_ids, selection)), "corpus", "model", "pooling"):
            languages = list(dict.fromkeys(group.language for group in groups))
            own = [group for group in groups if group.key in keys]
            try:
                pivot = resolve_language(self.pivot, languages)
            except UnknownNameError:
                without_pivot |= {group.corpus: languages for group in own if len(languages) > 1}
                continue
            pivots = {group.split: group for group in groups if group.language == pivot}
            for group in (group for group in own if group.language != pivot and group.split in pivots):
                yield _pairing(selection, _TRANSLATIONS, group, pivots[group.split])
        for corpus, languages in without_pivot.items():
            tell = say if self.pivot == ALL_SETTINGS["pivot"].default else selection.failures.append
            tell(sentences.lack_of_pivot(self.pivot, corpus, languages))

    def _plan_pairing(self, selection: Selection, pairing: _Pairing) -> Iterator[Work]:
        own, other, cells = pairing.own, pairing.other, []
        inputs = sentences.inputs(selection, pairing.groups[:2]) if pairing.between == _TRANSLATIONS else []
        inputs += document_fingerprints(selection.fingerprints(own))
        inputs = list(dict.fromkeys([*inputs, *(group.fingerprint for group in pairing.groups)]))
        asked = selection.layers(other.known_layers, other)
        for layer in selection.layers(own.known_layers, own):
            slot = _slot(pairing).at(layer=layer)
            # One cell holds all of the other side's layers, so it keeps those that it had.
            had = earlier.result.settings["other_layers"] if (earlier := selection.shown(self.name, slot)) else []
            if (settings := pairing.settings(layer, [*asked, *had]))["other_layers"]:
                cells.append(self.scores.cell(slot, inputs, settings))
        if cells:
            width = max(own.dim, other.dim)
            memory = 8 * width * (6 * width + (RUNS_KEPT + 4) * PairedRows.run_length(own, other))
            yield Work(tuple(cells), partial(self._measure, pairing), memory=memory)

    def _measure(self, pairing: _Pairing, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        own, other = pairing.own, pairing.other
        rows = PairedRows.of(root, own, other)
        if len(rows) < FEWEST_ROWS:
            raise ProbestoreError(
                f"{own.describe()} has {len(rows)} {own.unit}s to compare, and CKA needs {FEWEST_ROWS}."
            )
        groups = {group.fingerprint: group for group in pairing.groups}
        layers = Layers(lambda key, run: rows.read(groups[key[0]], key[1], run), rows.clusters)
        warnings = _of_both_sides(pairing, context.input_cautions(root, own), context.input_cautions(root, other))
        shared = {"split": own.split, "n": len(rows), "depth": own.depth - 1, **context.training_facts(own)}
        for cell in cells:
            of_layers = context.layer_cautions(root, own, cell.slot.layer or 0, by_distance=True)
            if pairing.between != _OWN_LAYERS:
                theirs = context.layer_cautions(root, other, cell.settings["counterpart"], by_distance=True)
                of_layers = _of_both_sides(pairing, of_layers, theirs)
            scores = pd.DataFrame(_rows(pairing, cell, layers, [*warnings, *of_layers]))
            yield self.output(cell, scores.assign(**shared))


def _of_both_sides(pairing: _Pairing, ours: list[ScoreWarning], theirs: list[ScoreWarning]) -> list[ScoreWarning]:
    about = display_name(pairing.other.language) if pairing.between == _TRANSLATIONS else pairing.other.model
    return score_warnings.of_two_sides(ours, theirs, about)


def _rows(pairing: _Pairing, cell: Result, layers: Layers, warnings: list[ScoreWarning]) -> Iterator[dict[str, Any]]:
    layer = cell.slot.layer or 0
    for other in cell.settings["other_layers"]:
        corresponds, sides = other == cell.settings["counterpart"], {"": (pairing.own, pairing.other)}
        if corresponds and pairing.floor and cell.settings["has_floor"]:
            sides[_FLOOR] = pairing.floor
        is_off = corresponds and pairing.between == _MODELS and other != pairing.same_depth(layer)
        own = [*warnings, _OTHER_DEPTH.of(wanted=pairing.same_depth(layer))] if is_off else warnings
        for prefix, (ours, theirs) in sides.items():
            measured = layers.cka((ours.fingerprint, layer), (theirs.fingerprint, other))
            is_expected = context.is_constant_by_design(ours, layer) or context.is_constant_by_design(theirs, other)
            for metric, found in zip(_METRICS, measured, strict=True):
                warning = score_warnings.encode(
                    [*own, _NO_SPREAD.of()] if np.isnan(found.value) and not is_expected else own
                )
                place = {"metric": prefix + metric, "other_layer": other, "corresponds": corresponds}
                yield place | asdict(found) | {"warning": warning}


def _any_group(group: Group) -> bool:
    return True


def _slot(pairing: _Pairing) -> Slot:
    own, other = pairing.own, pairing.other
    sides = {"other_model": other.model, "other_language": other.language}
    return context.slot_of(own).at(between=pairing.between, unit=own.unit, **sides)


def _pairing(selection: Selection, between: str, own: Group, other: Group) -> _Pairing:
    """Translations share names, numbers and lengths, which an untrained model shows too. So there both are twins."""
    ours, theirs = selection.twin_of(own) if between == _TRANSLATIONS else own, selection.twin_of(other)
    return _Pairing(between, own, other, (ours, theirs) if ours and theirs else None)


def _comparable(groups: Sequence[Group]) -> Iterator[list[Group]]:
    """Gather the groups of one text and pooling. A decoder's `last` words also meet the others' `first`."""
    for of_text in by(groups, "items"):
        have = {(group.model, group.pooling) for group in of_text}
        stand_ins = [
            group
            for group in of_text
            if group.provenance.model_info.decoder and group.pooling == "last" and (group.model, "first") not in have
        ]
        # Those that share a pooling come first, and so take the slot.
        yield from by(of_text, "pooling")
        if stand_ins and of_text[0].unit == "word":
            firsts = [group for group in of_text if group.pooling == "first" and (group.model, "last") not in have]
            yield [*firsts, *stand_ins]


def _between_models(selection: Selection, asked: Sequence[Group]) -> Iterator[_Pairing]:
    versions, keys = selection.repository.versions, {group.key for group in asked}
    named, met = selection.named_models(asked), set()
    for groups in _comparable(selection.stored(_any_group)):
        by_model = {group.model: group for group in groups}
        known = {model: versions.models.get(model, [group.weights])[0] for model, group in by_model.items()}
        chosen = [group.model for group in groups if group.key in keys]
        for model, other in model_pairs(chosen, named, known) if chosen else ():
            met |= {model, other}
            yield _pairing(selection, _MODELS, by_model[model], by_model[other])
    if alone := [model for models in named if len(named) > 1 and met.isdisjoint(models) for model in models]:
        warn(f"{listing(alone)} cannot be set beside the other models named: none has the same text, pooling and step.")

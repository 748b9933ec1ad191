"""Similarity of layers, by centred kernel alignment (CKA): between models, within a model, and between translations.

A *pairing* is two sets of stored vectors for the same sentences, or for their translations. Each result is for one
layer of the first set, and holds its CKA with layers of the other. The *counterpart* is the one of those layers that
the report's curves follow. The mathematics is in `methods/cka.py`.

- A `Group` is the store's unit of vectors: one model, corpus, language, split and pooling.
- A group's `known_layers` are those that it holds, or held before they were deleted to save space.
- A group's `depth` counts all the model's layers, with layer 0. A layer's *relative depth* runs from 0 to 1.
- A *result*, or `cell`, is a stored folder of tables. Its *slot* is its key.
- A *twin* is a model's copy with random weights.
- The *pivot* is the language that translations are compared with.
- A *series* is the checkpoints (*steps*) of one training run.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.engine.selection import Selection, group_by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import score_context, sentences
from probestore.analysis.inputs.documents import document_fingerprints
from probestore.analysis.inputs.paired import PairedRows
from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.cka import CACHED_CHUNKS, MIN_ROWS, LayerComparer
from probestore.analysis.supervised.score_rows import Row
from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.messages import say, warn
from probestore.core.resources.language_codes import language_name, resolve_language
from probestore.core.resources.model_pairs import find_model_pairs
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import ANY_UNIT, Needs
from probestore.core.settings.setting_groups import ALL_SETTINGS
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, POOLING, Dimension
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import LayerCurves, LayerPairs, Summary
from probestore.store.records import Group, Result, Slot

# The three values of the column `between`.
_MODELS = "models"
_OWN_LAYERS = "own layers"
_TRANSLATIONS = "translations"

_METRICS = ("cka", "standardised_cka")  # In the order in which `LayerComparer.cka` returns them.
_TWIN_PREFIX = "untrained_"
_SPLIT_PREFERENCE = ("test", "dev", "train")
_NO_SPREAD = CautionKind("no_spread", "all vectors of one side are the same, so there is no CKA", per_layer=True)
_OTHER_DEPTH = CautionKind(
    "other_depth", "the other model's layer at this depth, {wanted}, is not stored, so the nearest stands in", True
)


@dataclass(frozen=True)
class _Pairing:
    """Two groups of vectors to compare, on one split.

    Attributes
    ----------
    between
        What differs between them: `_MODELS`, `_OWN_LAYERS` (nothing, so they are one group) or `_TRANSLATIONS`.
    baseline
        The same pair with an untrained twin in place of `other`, or of both. None if that twin is not stored.
    """

    between: str
    group: Group
    other: Group
    baseline: tuple[Group, Group] | None

    @classmethod
    def with_twins(cls, selection: Selection, between: str, group: Group, other: Group) -> "_Pairing":
        """Return the pairing, with its baseline if the store has it."""
        # Translations share names, numbers and lengths, which an untrained model reflects too. So their baseline has
        # the twin on both sides.
        first = selection.twin_of(group) if between == _TRANSLATIONS else group
        second = selection.twin_of(other)
        baseline = (first, second) if first and second else None
        return cls(between, group, other, baseline)

    @property
    def all_groups(self) -> list[Group]:
        return [self.group, self.other, *(self.baseline or ())]

    @property
    def slot(self) -> Slot:
        """The key of its results, apart from the layer."""
        return score_context.slot_of(self.group).at(
            between=self.between,
            unit=self.group.unit,
            other_model=self.other.model,
            other_language=self.other.language,
        )

    def match_depth(self, layer: int) -> int:
        """Return the other model's layer at the same relative depth, whether or not it is stored."""
        relative_depth = layer / (self.group.depth - 1) if self.group.depth > 1 else 1
        return round(relative_depth * (self.other.depth - 1))

    def find_counterpart(self, layer: int) -> int | None:
        """Return the other group's stored layer nearest in relative depth or, within one model, the one before."""
        stored = self.other.known_layers
        if self.between == _OWN_LAYERS and len(stored) > 1:
            earlier = [other_layer for other_layer in stored if other_layer < layer]
            return max(earlier, default=None)
        return min(stored, key=lambda other_layer: abs(other_layer - self.match_depth(layer)))

    def make_settings(self, layer: int, other_layers: Collection[int]) -> dict[str, Any]:
        """Return the settings of a layer's result, which compares it with `other_layers` and with its counterpart.

        Translations are compared at the same layer only.
        """
        counterpart = self.find_counterpart(layer)
        compared = {layer} if self.between == _TRANSLATIONS else {*other_layers, counterpart}
        has_baseline = False
        if self.baseline:  # A twin may be stored for only some layers.
            first, second = self.baseline
            has_baseline = layer in first.known_layers and counterpart in second.known_layers
        return {
            "other_layers": [other_layer for other_layer in self.other.known_layers if other_layer in compared],
            "counterpart": counterpart,
            "has_floor": has_baseline,  # Whether the twin's CKA is measured too.
            "training": score_context.training_identity(self.group),
        }

    def merge_warnings(self, warnings: list[ScoreWarning], other_warnings: list[ScoreWarning]) -> list[ScoreWarning]:
        """Return the warnings of both groups. One that only `other` has is marked with that language or model."""
        other_name = language_name(self.other.language) if self.between == _TRANSLATIONS else self.other.model
        return score_warnings.merge_pair_warnings(warnings, other_warnings, other_name)


@dataclass(frozen=True)
class Similarity(Analysis):
    """Linear CKA is 1 where two layers arrange the same words or sentences alike, up to rotation and scale, and about
    0 where they are unrelated. A few huge dimensions can decide it, so read it beside the standardised one, in which
    each dimension counts alike. It shows how much has changed, and not whether for the better.
    """

    pivot: str = setting("pivot")

    name = "similarity"
    title = "Similarity of layers"
    version = 2  # The analysis's version. It rises when the scores change.
    position = 35  # The report's sections are sorted by this.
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
        Metric("untrained_cka", "Twin's CKA", headline=True, called="the untrained twin"),
        Metric("untrained_standardised_cka", "Twin's standardised CKA", headline=True),
    )
    cautions = (_NO_SPREAD, _OTHER_DEPTH)
    main_rows = "corresponds"  # `--best` and the curves keep the rows where this column is true: the counterpart's.
    spans_models = True
    languages_share_sentences = True
    views = (
        LayerCurves(
            caption="Each layer against the other side's at its depth or, in one model, the last stored before it.",
            metrics=_METRICS,
            mean=False,
        ),
        LayerPairs("Each layer against each layer of the other side. One whose vectors are all the same is blank."),
        Summary(),
    )
    finding = Finding(
        "CKA by layer.", ("cka",), ranks_models=False, question="How alike do two layers arrange the same text, by CKA?"
    )
    warnings_in = "section"
    methods_text = (
        "Similarity is linear CKA (Kornblith et al. 2019) with the unbiased estimator of Song et al. (2012). Its "
        "intervals come from each sentence's influence on it, on Fisher's z."
    )

    def runs_by_default(self, selection: Selection) -> bool:
        """Return whether a selected model belongs to a series of checkpoints that has two or more steps."""
        versions = selection.repository.versions  # The store's records of its models' weights and series.
        if not versions.has_series:
            return False
        series = {versions.lineage(group.model).series for group in selection.groups(self.name, _any_group)}
        return any(len(versions.members(name)) > 1 for name in series)

    def plan(self, selection: Selection) -> list[Work]:
        """Return the work for every pairing of the selected vectors, each on one split: test, or else dev or train."""
        selected = selection.groups(self.name, _any_group)
        pairings = list(_pair_models(selection, selected))
        pairings += [_Pairing.with_twins(selection, _OWN_LAYERS, group, group) for group in selected]
        pairings += self._pair_translations(selection, selected)
        pairings.sort(key=lambda pairing: _SPLIT_PREFERENCE.index(pairing.group.split))
        first_by_slot: dict[str, _Pairing] = {}
        for pairing in pairings:
            first_by_slot.setdefault(pairing.slot.digest, pairing)
        planned: list[Work] = []
        for pairing in first_by_slot.values():
            planned += self._plan_pairing(selection, pairing)
        return planned

    def _pair_translations(self, selection: Selection, selected: Sequence[Group]) -> Iterator[_Pairing]:
        """Yield a pairing of each selected language with the pivot, and report the corpora that lack the pivot."""
        selected_keys = {group.key for group in selected}
        without_pivot: dict[str, list[str]] = {}  # The languages of each such corpus.
        for groups in group_by(selection.stored(partial(sentences.has_ids, selection)), "corpus", "model", "pooling"):
            languages = list(dict.fromkeys(group.language for group in groups))
            selected_here = [group for group in groups if group.key in selected_keys]
            try:
                pivot = resolve_language(self.pivot, languages)
            except UnknownNameError:
                if selected_here and len(languages) > 1:
                    without_pivot[groups[0].corpus] = languages
                continue
            pivot_by_split = {group.split: group for group in groups if group.language == pivot}
            for group in selected_here:
                if group.language != pivot and group.split in pivot_by_split:
                    yield _Pairing.with_twins(selection, _TRANSLATIONS, group, pivot_by_split[group.split])

        for corpus, languages in without_pivot.items():
            message = sentences.missing_pivot_message(self.pivot, corpus, languages)
            if self.pivot == ALL_SETTINGS["pivot"].default:  # The user did not ask for it, so this is no failure.
                say(message)
            else:
                selection.failures.append(message)

    def _plan_pairing(self, selection: Selection, pairing: _Pairing) -> Iterator[Work]:
        """Yield one piece of work for all of a pairing's layers."""
        group = pairing.group
        other = pairing.other
        inputs = sentences.input_fingerprints(selection, [group, other]) if pairing.between == _TRANSLATIONS else []
        inputs += document_fingerprints(selection.fingerprints(group))
        inputs += [member.fingerprint for member in pairing.all_groups]
        inputs = list(dict.fromkeys(inputs))

        selected_other_layers = selection.layers(other.known_layers, other)
        results = []
        for layer in selection.layers(group.known_layers, group):
            slot = pairing.slot.at(layer=layer)
            # The new result replaces any earlier one, so it must also hold the layers that the earlier one had.
            other_layers = list(selected_other_layers)
            earlier = selection.shown(self.name, slot)  # The current result under this key, or None.
            if earlier:
                other_layers += earlier.result.settings["other_layers"]
            settings = pairing.make_settings(layer, other_layers)
            if settings["other_layers"]:
                results.append(self.scores.cell(slot, inputs, settings))
        if results:
            # In float64: six matrices of dimensions by dimensions, the cached chunks of rows, and four more chunks.
            width = max(group.dim, other.dim)
            memory = 8 * width * (6 * width + (CACHED_CHUNKS + 4) * PairedRows.rows_per_chunk(group, other))
            yield Work(tuple(results), partial(self._measure, pairing), memory=memory)

    def _measure(self, pairing: _Pairing, root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Yield the scores for the layer of each of `results`."""
        group = pairing.group
        other = pairing.other
        rows = PairedRows.align(root, group, other)
        if len(rows) < MIN_ROWS:
            raise ProbestoreError(
                f"{group.describe()} has {len(rows)} {group.unit}s to compare, and CKA needs {MIN_ROWS}."
            )
        group_by_fingerprint = {member.fingerprint: member for member in pairing.all_groups}

        def read_chunk(key: tuple[str, int], chunk: int) -> Features:
            fingerprint, layer = key
            return rows.read(group_by_fingerprint[fingerprint], layer, chunk)

        layers = LayerComparer(read_chunk, rows.clusters)
        input_warnings = pairing.merge_warnings(
            score_context.input_warnings(root, group), score_context.input_warnings(root, other)
        )
        columns = {
            "split": group.split,
            "n": len(rows),
            "depth": group.depth - 1,
            **score_context.training_facts(group),
        }
        for result in results:
            layer_warnings = score_context.layer_warnings(root, group, result.slot.layer or 0, by_distance=True)
            if pairing.between != _OWN_LAYERS:
                other_warnings = score_context.layer_warnings(
                    root, other, result.settings["counterpart"], by_distance=True
                )
                layer_warnings = pairing.merge_warnings(layer_warnings, other_warnings)
            scores = pd.DataFrame(_score_layer(pairing, result, layers, [*input_warnings, *layer_warnings]))
            yield self.output(result, scores.assign(**columns))


def _score_layer(
    pairing: _Pairing, result: Result, layers: LayerComparer, warnings: list[ScoreWarning]
) -> Iterator[Row]:
    """Yield the rows of one result. The twin's baseline is measured for the counterpart only."""
    layer = result.slot.layer or 0
    for other_layer in result.settings["other_layers"]:
        is_counterpart = other_layer == result.settings["counterpart"]
        pair_by_prefix = {"": (pairing.group, pairing.other)}
        if is_counterpart and pairing.baseline and result.settings["has_floor"]:
            pair_by_prefix[_TWIN_PREFIX] = pairing.baseline
        pair_warnings = list(warnings)
        if is_counterpart and pairing.between == _MODELS and other_layer != pairing.match_depth(layer):
            pair_warnings.append(_OTHER_DEPTH.of(wanted=pairing.match_depth(layer)))

        for prefix, (group, other) in pair_by_prefix.items():
            variants = layers.cka((group.fingerprint, layer), (other.fingerprint, other_layer))
            # Equal vectors are expected at layer 0 under a one-token pooling, such as the CLS token.
            nan_is_expected = score_context.is_constant_by_design(group, layer)
            nan_is_expected |= score_context.is_constant_by_design(other, other_layer)
            for metric, cka in zip(_METRICS, variants, strict=True):
                row_warnings = list(pair_warnings)
                if np.isnan(cka.value) and not nan_is_expected:
                    row_warnings.append(_NO_SPREAD.of())
                yield {
                    "metric": prefix + metric,
                    "other_layer": other_layer,
                    "corresponds": is_counterpart,
                    **asdict(cka),
                    "warning": score_warnings.encode(row_warnings),
                }


def _any_group(group: Group) -> bool:
    return True


def _pair_models(selection: Selection, selected: Sequence[Group]) -> Iterator[_Pairing]:
    """Yield the pairings of two models that `find_model_pairs` chooses, and warn of a named model that is in none.

    It pairs the models that the user named, and each model with its base model and its series's first checkpoint.
    """
    versions = selection.repository.versions
    selected_keys = {group.key for group in selected}
    models_by_name = selection.named_models(selected)  # One `--model` can mean several, such as a series's steps.
    paired_models = set()
    for groups in _gather_comparable(selection.stored(_any_group)):
        selected_models = [group.model for group in groups if group.key in selected_keys]
        if not selected_models:
            continue
        group_by_model = {group.model: group for group in groups}
        # `versions.models` lists the records of each model's weights, with the current one first.
        weights = {model: versions.models.get(model, [group.weights])[0] for model, group in group_by_model.items()}
        for model, other_model in find_model_pairs(selected_models, models_by_name, weights):
            paired_models |= {model, other_model}
            yield _Pairing.with_twins(selection, _MODELS, group_by_model[model], group_by_model[other_model])

    unpaired = []
    for models in models_by_name:
        if paired_models.isdisjoint(models):
            unpaired += models
    if unpaired and len(models_by_name) > 1:
        warn(
            f"{join_names(unpaired)} cannot be set beside the other models named: none has the same text, pooling and "
            "step."
        )


def _gather_comparable(groups: Sequence[Group]) -> Iterator[list[Group]]:
    """Yield lists of groups that can be compared: those of one text and pooling.

    A decoder's words are stored by their `last` subword, and an encoder's by their `first`, so those are compared too.
    """
    for same_text in group_by(groups, "items"):
        # Those that share a pooling come first, so that they are preferred where two pairings would share a result.
        yield from group_by(same_text, "pooling")
        stored = {(group.model, group.pooling) for group in same_text}
        first_only = []
        last_only = []
        for group in same_text:
            if group.pooling == "first" and (group.model, "last") not in stored:
                first_only.append(group)
            is_decoder = group.provenance.model_info.decoder
            if is_decoder and group.pooling == "last" and (group.model, "first") not in stored:
                last_only.append(group)
        if last_only and same_text[0].unit == "word":
            yield first_only + last_only

"""Retrieval: is a sentence's nearest neighbour in the pivot language its own translation?"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis import resamples
from probestore.analysis.base import Analysis
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.selection import Selection, by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context, sentences
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.inputs.layer import filled_rows
from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.neighbours import SIMILARITIES_AT_ONCE, retrieve
from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.core.resources.languages import display_name, resolve_language
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, POOLING, Dimension
from probestore.store.hashing import digest_frame
from probestore.store.records import Group, Notes, Result, shared_layers

Pair = tuple[Group, Group]  # One split of a language, and of the pivot.


@dataclass(frozen=True)
class Retrieval(Analysis):
    """How often a sentence's nearest neighbour in the pivot language is its own translation. The leading score first
    removes each language's mean vector, which would otherwise decide the cosines. MEXA asks for the match to hold both
    ways.
    """

    pivot: str = setting("pivot")

    name, title, version, position = "retrieval", "Translation retrieval", 3, 30
    needs = Needs("sentence")
    dimensions = (CORPUS, MODEL, LANGUAGE, POOLING, Dimension("pivot", holds="language", sorts=False), LAYER)
    metrics = (
        Metric("centred_accuracy", "Accuracy, centred", headline=True, compared=True),
        Metric("centred_mexa", "MEXA, centred", headline=True, share=True),
        Metric("accuracy", headline=True, compared=True),
        Metric("mexa", "MEXA", headline=True, share=True),
    )
    best = BestOnDev("centred_accuracy")
    finding = Finding(f"Centred accuracy at {best.wording}.", minor=True)
    languages_share_sentences = True

    def runs_by_default(self, selection: Selection) -> bool:
        for languages in sentences.translated_languages(selection):
            with suppress(ProbestoreError):
                return bool(resolve_language(self.pivot, languages))
        return False

    def plan(self, selection: Selection) -> list[Work]:
        has_ids = partial(sentences.has_ids, selection)
        if selection.stored(sentences.is_sentences) and not selection.stored(has_ids):
            raise ProbestoreError(
                "Retrieval needs translations, and no stored corpus has ids that link them. Extract parallel text."
            )
        asked = {group.key for group in selection.groups(self.name, has_ids)}
        planned: list[Work] = []
        for groups in by(selection.groups(self.name, has_ids, by_language=False), "corpus", "model", "pooling"):
            languages = list(dict.fromkeys(group.language for group in groups))
            try:
                pivot = resolve_language(self.pivot, languages)
            except UnknownNameError:
                selection.failures.append(sentences.lack_of_pivot(self.pivot, groups[0].corpus, languages))
                continue
            pivots = {group.split: group for group in groups if group.language == pivot}
            others = [g for g in groups if g.language != pivot and g.key in asked and g.split in pivots]
            for own in by(others, "language"):
                held_out = [group for group in own if group.split != "train"]
                planned += self._plan_language(selection, [(group, pivots[group.split]) for group in held_out or own])
        return planned

    def _plan_language(self, selection: Selection, pairs: list[Pair]) -> Iterator[Work]:
        groups = [group for pair in pairs for group in pair]
        own, pivot = pairs[0]
        slot = context.slot_of(own).at(pivot=pivot.language)
        inputs, settings = sentences.inputs(selection, groups), {"training": context.training_identity(own)}
        layers = selection.layers(shared_layers(groups), own)
        if cells := tuple(self.scores.cell(slot.at(layer=layer), inputs, settings) for layer in layers):
            memory = max(group.rows for group in groups) * own.dim * 8 * 7 + SIMILARITIES_AT_ONCE * 8
            yield Work(cells, partial(self._retrieve, pairs), memory=memory)

    def _retrieve(self, pairs: list[Pair], root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        aligned = {pair[0].split: (pair, sentences.aligned_rows(root, pair)) for pair in pairs}
        scored = "test" if "test" in aligned else pairs[0][0].split
        clusters = {own.split: Clusters.read(root, [own.items]) for own, _ in pairs}
        notes = Notes(labels=_fingerprint(root, *aligned[scored]), documents=clusters[scored].fingerprint)
        for cell in cells:
            rows, estimates = [], {}
            for split, (pair, places) in aligned.items():
                layer = cell.slot.layer or 0
                sides = [filled_rows(root, group, layer)[at] for group, at in zip(pair, places, strict=True)]
                numbers = np.delete(np.arange(pair[0].rows), pair[0].empty_rows)[places[0]]
                estimates[split] = _estimates(sides[0], sides[1], clusters[split].of(numbers))
                place = _place(root, pair, layer, sides[0], clusters[split])
                rows += [estimate.row(metric, **place) for metric, estimate in estimates[split].items()]
            scores = pd.DataFrame(rows).drop(columns="seed_sd").assign(depth=pairs[0][0].depth - 1)
            yield self.output(cell, scores, notes, **resamples.tables({scored: estimates[scored]}))


def _fingerprint(root: Path, pair: Pair, places: list[NDArray[np.intp]]) -> str:
    """Of the pairs of sentences that are scored."""
    sides = [sentences.sentence_table(root, group).iloc[at] for group, at in zip(pair, places, strict=True)]
    return digest_frame(pd.concat(sides, ignore_index=True))


def _place(root: Path, pair: Pair, layer: int, queries: Features, clusters: Clusters) -> dict[str, Any]:
    own, pivot = pair
    ours, theirs = (context.layer_cautions(root, group, layer, by_distance=True) for group in pair)
    warnings = context.input_cautions(root, own) + score_warnings.of_two_sides(
        ours, theirs, display_name(pivot.language)
    )
    warnings += clusters.cautions
    if not np.ptp(queries, axis=0).any() and not context.is_constant_by_design(own, layer):
        warnings.append(score_warnings.SAME_VECTORS.of())
    return {"split": own.split, "warning": score_warnings.encode(warnings), **context.training_facts(own)}


def _estimates(queries: Features, candidates: Features, clusters: NDArray[np.intp]) -> dict[str, Estimate]:
    found = {}
    for prefix, centred in (("centred_", True), ("", False)):
        retrieved = retrieve(queries, candidates, centred=centred)
        for name, hits in (("accuracy", retrieved.found), ("mexa", retrieved.mutual)):
            found[prefix + name] = metrics.share(clusters, hits)
    return found

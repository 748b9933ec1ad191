"""Translation retrieval: is a sentence's nearest neighbour in the pivot language its own translation?

- The *pivot* is the language that every other is matched against, English by default.
- The *queries* are the other language's sentences. Translations are linked by their `id`.
- *MEXA* counts a match only if the query is also its translation's nearest neighbour.
- A `Group` is the store's unit of vectors: one model, corpus, language, split and pooling.
- A *result*, or `cell`, is a stored folder of tables. Its *slot* is its key.

`resamples.as_tables` keeps the scores' bootstrap draws, so that `probestore compare` can test differences later.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.base import Analysis
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.selection import Selection, group_by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import score_context, sentences
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.inputs.layer import read_nonempty_rows
from probestore.analysis.methods.array_checks import Codes, Features
from probestore.analysis.methods.neighbours import SIMILARITIES_AT_ONCE, retrieve
from probestore.analysis.supervised.score_rows import to_rows
from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.core.resources.language_codes import language_name, resolve_language
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, POOLING, Dimension
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.hashing import digest_frame
from probestore.store.records import Group, GroupKey, Notes, Result, shared_layers

_FLOAT64_COPIES = 7  # How many copies of one language's vectors are in memory at the peak.


class _Pair(NamedTuple):
    """One split in two languages."""

    queries: Group
    pivot: Group


@dataclass(frozen=True)
class _AlignedSplit:
    """A pair, with the sentences that both of its languages have."""

    pair: _Pair
    # Where those sentences stand among each side's sentences that have a vector. Equal positions are translations.
    query_rows: Codes
    pivot_rows: Codes
    clusters: Clusters  # What the intervals resample: sentences or documents.

    @classmethod
    def read(cls, root: Path, pair: _Pair) -> "_AlignedSplit":
        query_rows, pivot_rows = sentences.aligned_rows(root, pair)
        return cls(pair, query_rows, pivot_rows, Clusters.read(root, [pair.queries.items]))

    def fingerprint(self, root: Path) -> str:
        """Return a hash of the sentences that are scored, in both languages."""
        queries = sentences.sentence_table(root, self.pair.queries).iloc[self.query_rows]
        translations = sentences.sentence_table(root, self.pair.pivot).iloc[self.pivot_rows]
        return digest_frame(pd.concat([queries, translations], ignore_index=True))

    def score(self, root: Path, layer: int) -> tuple[dict[str, Estimate], list[ScoreWarning]]:
        """Return the scores at one layer, by metric, and the warnings to stand beside them."""
        group = self.pair.queries
        queries = read_nonempty_rows(root, group, layer)[self.query_rows]
        candidates = read_nonempty_rows(root, self.pair.pivot, layer)[self.pivot_rows]
        # `empty_rows` are the sentences that gave no token, and so have no vector.
        sentence_numbers = np.delete(np.arange(group.rows), group.empty_rows)[self.query_rows]
        cluster_of_query = self.clusters.for_sentences(sentence_numbers)
        estimates = {}
        for prefix, centred in (("centred_", True), ("", False)):
            retrieved = retrieve(queries, candidates, centred=centred)
            estimates[f"{prefix}accuracy"] = metrics.share(cluster_of_query, retrieved.found)
            estimates[f"{prefix}mexa"] = metrics.share(cluster_of_query, retrieved.mutual)
        return estimates, self._check(root, layer, queries)

    def _check(self, root: Path, layer: int, queries: Features) -> list[ScoreWarning]:
        """Return warnings about the queries' text, and about both languages' vectors at this layer."""
        group, pivot = self.pair
        query_warnings = score_context.layer_warnings(root, group, layer, by_distance=True)
        pivot_warnings = score_context.layer_warnings(root, pivot, layer, by_distance=True)
        warnings = [
            *score_context.input_warnings(root, group),
            *score_warnings.merge_pair_warnings(query_warnings, pivot_warnings, language_name(pivot.language)),
            *self.clusters.warnings,
        ]
        are_all_same = not np.ptp(queries, axis=0).any()
        # Equal vectors are expected at layer 0 under a one-token pooling, such as the CLS token.
        if are_all_same and not score_context.is_constant_by_design(group, layer):
            warnings.append(score_warnings.SAME_VECTORS.of())
        return warnings


@dataclass(frozen=True)
class Retrieval(Analysis):
    """How often a sentence's nearest neighbour in the pivot language is its own translation. The leading score first
    removes each language's mean vector, which would otherwise decide the cosines. MEXA asks for the match to hold both
    ways.
    """

    pivot: str = setting("pivot")

    name = "retrieval"
    title = "Translation retrieval"
    version = 3  # It rises when the scores change.
    position = 30  # The report's sections are sorted by this.
    needs = Needs("sentence")
    methods_text = (
        "In retrieval, the pivot language's sentences were ranked by their cosine with each sentence. Accuracy is how "
        "often the translation came first, and MEXA how often it did so in both directions. Centred scores first "
        "subtract each language's mean. Centred accuracy on dev chose the layer, and without a dev split the last "
        "layer is shown."
    )
    dimensions = (CORPUS, MODEL, LANGUAGE, POOLING, Dimension("pivot", holds="language", sorts=False), LAYER)
    metrics = (
        Metric(
            "centred_accuracy",
            "Accuracy, centred",
            headline=True,
            compared=True,
            statement="{score} of sentences find their translation in {pivot}",
            chance="1/n",
        ),
        Metric("centred_mexa", "MEXA, centred", headline=True, share=True),
        Metric("accuracy", headline=True, compared=True),
        Metric("mexa", "MEXA", headline=True, share=True),
    )
    best = BestOnDev("centred_accuracy")
    finding = Finding(
        f"Centred accuracy at {best.wording}.",
        question="Is a sentence's nearest neighbour in the pivot language its own translation?",
    )
    languages_share_sentences = True  # So their errors do not average out in a mean over languages.

    def runs_by_default(self, selection: Selection) -> bool:
        """Return whether some corpus has translations into the pivot."""
        for languages in sentences.translated_languages(selection):
            with suppress(ProbestoreError):  # Raised if the pivot is not among this corpus's languages.
                return bool(resolve_language(self.pivot, languages))
        return False

    def plan(self, selection: Selection) -> list[Work]:
        """Return the work for each selected corpus, model, pooling and language."""
        has_ids = partial(sentences.has_ids, selection)
        if selection.stored(sentences.is_sentences) and not selection.stored(has_ids):
            raise ProbestoreError(
                "Retrieval needs translations, and no stored corpus has ids that link them. Extract parallel text."
            )
        selected_keys = {group.key for group in selection.groups(self.name, has_ids)}
        # The pivot need not be among the selected languages.
        in_any_language = selection.groups(self.name, has_ids, by_language=False)
        planned: list[Work] = []
        for groups in group_by(in_any_language, "corpus", "model", "pooling"):
            languages = list(dict.fromkeys(group.language for group in groups))
            try:
                pivot = resolve_language(self.pivot, languages)
            except UnknownNameError:
                selection.failures.append(sentences.missing_pivot_message(self.pivot, groups[0].corpus, languages))
                continue
            for pairs in _pair_with_pivot(groups, pivot, selected_keys):
                planned += self._plan_language(selection, pairs)
        return planned

    def _plan_language(self, selection: Selection, pairs: list[_Pair]) -> Iterator[Work]:
        """Yield one piece of work for all of a language's layers. `pairs` has its splits."""
        groups: list[Group] = []
        for pair in pairs:
            groups += pair
        queries, pivot = pairs[0]
        slot = score_context.slot_of(queries).at(pivot=pivot.language)
        inputs = sentences.input_fingerprints(selection, groups)
        # What is known of the model's training, such as its languages. The scores have columns about that.
        settings = {"training": score_context.training_identity(queries)}
        layers = selection.layers(shared_layers(groups), queries)
        results = tuple(self.scores.cell(slot.at(layer=layer), inputs, settings) for layer in layers)
        if results:
            n_floats = max(group.rows for group in groups) * queries.dim * _FLOAT64_COPIES + SIMILARITIES_AT_ONCE
            yield Work(results, partial(self._retrieve, pairs), memory=8 * n_floats)

    def _retrieve(self, pairs: list[_Pair], root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Yield the scores of every split, for the layer of each of `results`."""
        splits = {pair.queries.split: _AlignedSplit.read(root, pair) for pair in pairs}
        first = pairs[0].queries
        main_split = "test" if "test" in splits else first.split
        # Results can be compared in pairs only if they share these hashes: of the sentences, and of any documents.
        notes = Notes(labels=splits[main_split].fingerprint(root), documents=splits[main_split].clusters.fingerprint)
        for result in results:
            rows = []
            estimates = {}
            for split, aligned in splits.items():
                estimates[split], warnings = aligned.score(root, result.slot.layer or 0)
                facts = score_context.training_facts(aligned.pair.queries)
                rows += to_rows(estimates[split], split=split, warning=score_warnings.encode(warnings), **facts)
            scores = pd.DataFrame(rows).drop(columns="seed_sd").assign(depth=first.depth - 1)
            yield self.output(result, scores, notes, **resamples.as_tables({main_split: estimates[main_split]}))


def _pair_with_pivot(groups: Sequence[Group], pivot: str, selected_keys: set[GroupKey]) -> Iterator[list[_Pair]]:
    """Yield the splits that each selected language shares with the pivot. Train is used only if there is no other."""
    pivot_by_split = {group.split: group for group in groups if group.language == pivot}
    others = []
    for group in groups:
        if group.language != pivot and group.key in selected_keys and group.split in pivot_by_split:
            others.append(group)
    for splits in group_by(others, "language"):
        held_out = [group for group in splits if group.split != "train"]
        yield [_Pair(group, pivot_by_split[group.split]) for group in held_out or splits]

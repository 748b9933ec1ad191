"""What the analyses `likelihood` and `minimal-pairs` share: reading a model's stored bits, and the n-gram baseline.

`probestore likelihood` runs the model, in `extract/likelihood/`, and stores a *result* (a folder of tables) for each
*chunk* of a text. A result's *slot* is its key, and its *notes* are facts kept beside its tables. A *cluster* is a
sentence or a document: what the intervals resample. The *pivot* is the language that others are set beside.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis import resamples
from probestore.analysis.base import Analysis
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.methods.byte_ngram import ORDER, ByteNgram
from probestore.core.resources.display_names import display_name
from probestore.core.settings.registry import Needs
from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.scored_text import BITS_PER_HIDDEN_BYTE, CAUSAL, LIKELIHOOD, ModelFacts, ScoredText
from probestore.declarations.dimensions import Dimension
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.store.hashing import digest, digest_frame
from probestore.store.records import SECOND_TEXT, Notes, Result, Slot, StoredResult, SurprisalNotes, text_hash
from probestore.store.repository import Repository

SPLIT = Dimension("split")
_FOLDS = 5
_UNKNOWN_BYTES = CautionKind(
    "unknown_bytes",
    f"unknown tokens hide {{share:.1%}} of the bytes, which are charged {BITS_PER_HIDDEN_BYTE} bits each",
)
_DROPPED_BYTES = CautionKind(
    "dropped_bytes",
    f"the tokenizer drops marks or letters ({{share:.1%}} of the bytes), which are charged {BITS_PER_HIDDEN_BYTE} bits "
    "a byte",
)
_IGNORES_CASE = CautionKind("ignores_case", "the tokenizer ignores case, so the model pays nothing for capitals")
TOKENIZER_CAUTIONS = (_UNKNOWN_BYTES, _DROPPED_BYTES, _IGNORES_CASE)
_LEAST_SHARE_SHOWN = 0.001  # Of hidden bytes. Less is charged, but gets no warning.


class PreparedText:
    """A text, with what all models' scores on it share. Its arrays have a value for each row of its sentences."""

    def __init__(self, text: ScoredText) -> None:
        self.text = text
        self.clusters = Clusters.of_sentences(text.sentences, text.split)
        self.cluster_of_row = self.clusters.for_sentences(np.arange(len(text.sentences)))

    @cached_property
    def train_fingerprint(self) -> str:
        """A hash of the texts of train."""
        return digest_frame(pd.DataFrame({"text": self.text.train or []}, dtype="str"))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that its scores depend on, apart from the model's bits."""
        text = self.text
        tables = [text.sentences.filter(["sentence", "id", *text.categories])]
        if text.pivot:
            tables.append(text.pivot.sentences[["id"]])
        return digest([self.clusters.fingerprint, self.train_fingerprint, text.is_pivot, *map(digest_frame, tables)])

    @cached_property
    def ngram_bits(self) -> pd.DataFrame:
        """The byte n-gram's bits for `text` and any `second_text`, fitted on train or else on the other folds."""
        texts = self.text.sentences.filter(["text", SECOND_TEXT])
        bits = pd.DataFrame(0.0, texts.index, texts.columns)
        for train, is_scored in self._divide_for_ngram():
            ngram = ByteNgram(train)
            for column in texts:
                bits.loc[is_scored, column] = ngram.measure_bits(texts.loc[is_scored, column].tolist())
        return bits

    def _divide_for_ngram(self) -> Iterator[tuple[Sequence[str], NDArray[np.bool_]]]:
        """Yield texts to fit an n-gram on, each time with the rows that it scores."""
        texts = self.text.sentences["text"]
        if self.text.train:
            yield self.text.train, np.ones(len(texts), bool)
            return
        # A cluster stays in one fold, and a repeated text goes to the fold of its first copy.
        folds = pd.Series(self.cluster_of_row % _FOLDS).groupby(texts).transform("first").to_numpy()
        for fold in np.unique(folds):
            yield texts[folds != fold].tolist(), folds == fold


@dataclass(frozen=True)
class StoredBits:
    """One model's stored results on one text, with its chunks in order."""

    root: Path  # The store's folder.
    chunks: Sequence[Result]

    @cached_property
    def notes(self) -> list[SurprisalNotes]:
        return [chunk.read_stored(self.root).notes_as(SurprisalNotes) for chunk in self.chunks]

    @cached_property
    def sentences(self) -> pd.DataFrame:
        """A row for each sentence, with its `bits`, `tokens`, `unknown_bytes` and `dropped_bytes`."""
        return self.read("sentences")

    def read(self, table: str) -> pd.DataFrame:
        return pd.concat([chunk.read(self.root, table) for chunk in self.chunks], ignore_index=True)

    def check_tokenizer(self, total_bytes: int) -> Iterator[ScoreWarning]:
        """Yield a warning for each way in which the tokenizer hides some of the text."""
        for column, kind in (("unknown_bytes", _UNKNOWN_BYTES), ("dropped_bytes", _DROPPED_BYTES)):
            share = self.sentences[column].sum() / total_bytes
            if share >= _LEAST_SHARE_SHOWN:
                yield kind.of(share=share)
        if any(notes.ignores_case for notes in self.notes):
            yield _IGNORES_CASE.of()


@dataclass(frozen=True)
class Scored:
    """What an analysis makes of one model's bits on one text."""

    rows: pd.DataFrame  # The table of scores.
    estimates: Mapping[str, Estimate]  # Those that `compare` can test, by metric.
    tables: Mapping[str, pd.DataFrame]  # Further tables, by name.


class TextScoring(Analysis):
    """An analysis of the bits that `probestore likelihood` stored. A subclass writes `score`."""

    command = LIKELIHOOD
    fit_part = "bits"  # The stored name of the results that hold each chunk's bits.
    needs = Needs()

    def score(self, prepared: PreparedText, bits: StoredBits, pivot_bits: StoredBits | None) -> Scored:
        """Score one model on one text. `pivot_bits` are the same model's on the text's translations, if it has any."""
        raise NotImplementedError

    def plan_scores(
        self, repository: Repository, chunks: Sequence[Result], texts: Sequence[ScoredText], facts: ModelFacts
    ) -> list[Work]:
        """Return the work that scores exactly these chunks' results, for each model and each of `texts`."""
        chunks_by_text: dict[tuple[str, str, str], dict[str, list[Result]]] = {text.key: {} for text in texts}
        for chunk in chunks:
            slot = chunk.slot
            key = (slot.corpus, slot.language, str(slot.own[SPLIT.name]))
            chunks_by_text[key].setdefault(slot.model, []).append(chunk)

        planned = []
        for text in texts:
            if text.task != self.name:
                continue
            prepared = PreparedText(text)
            for model, own_chunks in chunks_by_text[text.key].items():
                pivot_chunks = chunks_by_text[text.pivot.key][model] if text.pivot else []
                key_of_scores = self._key_of_scores(own_chunks[0].read_stored(repository.path))
                own_facts = facts[model, text.language]
                # The pivot's chunks decide the address but are no inputs, so the scores stay whole without them, as in
                # a copy of one language.
                further = (_list_addresses(pivot_chunks), prepared.fingerprint, own_facts)
                result = self.cell(key_of_scores, _list_addresses(own_chunks), *further)
                compute = partial(self._make_output, prepared, own_chunks, pivot_chunks, own_facts)
                planned.append(Work((result,), compute))
        return planned

    def _key_of_scores(self, chunk: StoredResult) -> Slot:
        """Return the key of the scores that a chunk goes into."""
        return chunk.slot.without("chunk")

    def _make_output(
        self,
        prepared: PreparedText,
        chunks: Sequence[Result],
        pivot_chunks: Sequence[Result],
        facts: Mapping[str, str],
        root: Path,
        results: Sequence[Result],
    ) -> Iterator[Output]:
        text = prepared.text
        bits = StoredBits(root, chunks)
        scored = self.score(prepared, bits, StoredBits(root, pivot_chunks) if pivot_chunks else None)
        first_notes = bits.notes[0]
        # There are no seeds to give a standard deviation. `facts` are columns that describe the model.
        rows = scored.rows.drop(columns="seed_sd").assign(scoring=first_notes.scoring, **facts)
        # Two results can be compared in pairs only if their `labels` and `documents` are equal.
        fingerprint = text_hash(text.sentences)
        notes = Notes(
            labels=fingerprint,
            scored_on=fingerprint,
            documents=prepared.clusters.fingerprint,
            train=prepared.train_fingerprint,
            train_items=len(text.train or ()),  # The n-gram's. `train_sentences` would be shown as the model's.
            recipe={"precision": first_notes.precision},
        )
        draws = resamples.as_tables({text.split: scored.estimates})
        yield self.output(results[0], rows, notes, **scored.tables, **draws)

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Yield sentences for the report's methods, on how the model and the n-gram scored the text."""
        chunk = entry.read_dependency(entry.root, entry.result.source_addresses[0])
        notes = chunk.notes_as(SurprisalNotes)
        if notes.scoring == CAUSAL:
            template = Repository(entry.root).versions.template(entry.slot.model)
            start = "in its template" if template else "after a start token"
            method = f"{start}, in half-overlapping windows of up to {notes.window:,} tokens"
        else:
            method = "by pseudo-likelihood, masking each subword with the rest of its word (Kauf and Ivanova 2023)"
        name = display_name(entry.lineage.series or entry.slot.model)
        yield f"{name} scored each text alone at {notes.precision} precision, {method}."
        yield f"Each byte that a tokenizer hid was charged {BITS_PER_HIDDEN_BYTE} bits."
        fitted_on = "train" if entry.notes.train_items else f"the other {_FOLDS - 1} of {_FOLDS} folds"
        yield f"For {entry.slot.corpus}, the baseline is a Kneser-Ney {ORDER}-gram of bytes, fitted on {fitted_on}."


def _list_addresses(results: Sequence[Result]) -> list[str]:
    return [result.address for result in results]


def count_bytes(texts: pd.Series) -> NDArray[np.int64]:
    """Return each text's length in UTF-8."""
    return np.array([len(text.encode()) for text in texts], np.int64)

"""Score how well a model predicts a language's text: in bits, beside a byte n-gram, and against the pivot language.

`text_scoring.py` reads the bits that the model stored. The *pivot* is the language, English by default, whose
translations the others are set beside. A *cluster* is a sentence or a document: what the intervals resample.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probestore.analysis.analyses.text_scoring import (
    SPLIT,
    TOKENIZER_CAUTIONS,
    PreparedText,
    Scored,
    StoredBits,
    TextScoring,
    count_bytes,
)
from probestore.analysis.supervised.score_rows import tabulate_split, to_rows
from probestore.core.settings.analysis_settings import setting
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate, exact
from probestore.core.tasks.scored_text import LIKELIHOOD, MASKED, ScoredText
from probestore.core.tasks.translations import match_translations, seem_unrelated
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, MODEL, Dimension
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import BesideBaseline, Intervals, Summary
from probestore.store.records import Slot, StoredResult, SurprisalNotes

# "causal" or "masked". As a dimension, it keeps the two out of each other's rankings and tests.
_SCORING = Dimension("scoring")
_PIVOT = Dimension("pivot", holds="language", sorts=False)
_BEHIND_NGRAM = CautionKind("behind_ngram", "a byte n-gram predicts this text better than the model does")
_PSEUDO_LIKELIHOOD = CautionKind(
    "pseudo_likelihood",
    "a masked model sees both sides of each word, so its bits compare only with other masked models'",
    weight="minor",
)
_UNRELATED_TEXTS = CautionKind(
    "unrelated_texts",
    "its texts' lengths do not follow the pivot's, so they may be no translations, and parity may mean nothing",
    weight="serious",
)


@dataclass(frozen=True)
class Likelihood(TextScoring):
    """How many bits the model needs to predict the text, where fewer is better. Bits per byte compares models within a
    language, whatever their tokenizers, and the byte n-gram shows what mere counting reaches. Scripts differ in bytes,
    so only translations compare languages: a parity of 0.5 means twice the bits that the pivot language needs for the
    same content.
    """

    pivot: str = setting("pivot")

    name = LIKELIHOOD
    title = "Likelihood"
    position = 70  # The report's sections are sorted by this.
    methods_text = "Bits per byte are a text's negative log-probability, in bits, over its length in UTF-8."
    dimensions = (CORPUS, _SCORING, SPLIT, MODEL, LANGUAGE, _PIVOT)
    metrics = (
        Metric(
            "bits_per_byte",
            headline=True,
            compared=True,
            lower_is_better=True,
            baselines=("ngram_bits_per_byte",),
            terms=("bits_per_byte", "ngram_bits_per_byte"),
            statement="the text takes {score} bits per byte",
        ),
        Metric(
            "ngram_bits_per_byte",
            "Byte n-gram",
            headline=True,
            model_free=True,
            lower_is_better=True,
            called="a count of byte n-grams",
        ),
        Metric("bits_per_sentence", headline=True, lower_is_better=True),
        Metric("information_parity", "Parity", headline=True),
        Metric("token_ratio", headline=True, lower_is_better=True),
    )
    cautions = (*TOKENIZER_CAUTIONS, _BEHIND_NGRAM, _PSEUDO_LIKELIHOOD, _UNRELATED_TEXTS)
    views = (
        BesideBaseline(
            "Bits per byte",
            "Lower is better, and compares within a language.",
            "bits_per_byte",
        ),
        Intervals(
            "Parity by language",
            "Parity is the pivot's bits over the language's, on translations. The token ratio is the language's tokens "
            "over the pivot's. With 95% intervals.",
            ("information_parity", "token_ratio"),
        ),
        Summary("Scores"),
    )
    finding = Finding(
        "Bits per byte, where lower is better. They compare models within a language.",
        question="How well does the model predict text? Fewer bits are better, within one language.",
    )

    @property
    def place(self) -> dict[str, str | int | float]:
        """Nothing. The pivot is a column of the scores but no part of their key, so another pivot replaces them."""
        return {}

    def _key_of_scores(self, chunk: StoredResult) -> Slot:
        return super()._key_of_scores(chunk).at(scoring=chunk.notes_as(SurprisalNotes).scoring)

    def score(self, prepared: PreparedText, bits: StoredBits, pivot_bits: StoredBits | None) -> Scored:
        text = prepared.text
        sizes = count_bytes(text.sentences["text"])
        estimates = {
            "bits_per_byte": _ratio(prepared, bits.sentences["bits"], sizes),
            "ngram_bits_per_byte": _ratio(prepared, prepared.ngram_bits["text"], sizes),
            "bits_per_sentence": _ratio(prepared, bits.sentences["bits"], np.ones(len(sizes))),
        }
        is_masked = bits.notes[0].scoring == MASKED
        warnings = [*text.warnings, *prepared.clusters.warnings, *bits.check_tokenizer(sizes.sum())]
        least_excess, _ = (estimates["bits_per_byte"] - estimates["ngram_bits_per_byte"]).interval
        if least_excess > 0:
            warnings.append(_BEHIND_NGRAM.of())
        if is_masked:
            warnings.append(_PSEUDO_LIKELIHOOD.of())
        rows = tabulate_split(to_rows(estimates, pivot=""), text.split, warnings)
        if is_masked:  # The n-gram is causal. Losing to it says something, but beating it does not, so it gets no test.
            del estimates["ngram_bits_per_byte"]

        against_pivot = {}
        if text.pivot and pivot_bits:
            against_pivot = _compare_with_pivot(prepared, text.pivot, bits.sentences, pivot_bits.sentences)
            if seem_unrelated(text.sentences, text.pivot.sentences):
                warnings.append(_UNRELATED_TEXTS.of())
        elif text.is_pivot:
            against_pivot = dict.fromkeys(("information_parity", "token_ratio"), exact(1, len(sizes)))
        if against_pivot:
            pivot_rows = tabulate_split(to_rows(against_pivot), text.split, warnings)
            rows = pd.concat([rows, pivot_rows]).assign(pivot=(text.pivot or text).language)
        return Scored(rows, estimates | against_pivot, _make_tables(prepared, bits, sizes))


def _make_tables(prepared: PreparedText, bits: StoredBits, sizes: ArrayLike) -> dict[str, pd.DataFrame]:
    """Return the tables `words` and `sentences`, for users' own analyses. `sizes` has each sentence's bytes."""
    words = bits.read("words")
    words.insert(0, "row", np.arange(len(words)))
    sentences = prepared.text.sentences.filter(["sentence", "id", "text"]).merge(bits.sentences, on="sentence")
    sentences = sentences.assign(bytes=sizes, ngram_bits=prepared.ngram_bits["text"])
    return {"words": words, "sentences": sentences}


def _ratio(prepared: PreparedText, numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
    """Return the ratio of two sums over sentences. Its `n` counts the sentences that have a denominator."""
    clusters = prepared.cluster_of_row
    sentence_count = int(np.count_nonzero(denominators))
    return metrics.ratio(metrics.tally(clusters, numerators), metrics.tally(clusters, denominators), sentence_count)


def _compare_with_pivot(
    prepared: PreparedText, pivot: ScoredText, sentences: pd.DataFrame, pivot_sentences: pd.DataFrame
) -> dict[str, Estimate]:
    """Return the information parity and the token ratio, over the sentences that have a translation.

    The two tables have the `bits` and `tokens` of each sentence of the text, and of its pivot.
    """
    rows, pivot_rows = match_translations(prepared.text.sentences, pivot.sentences)
    translations = pivot_sentences.iloc[pivot_rows].set_axis(rows).reindex(sentences.index)
    is_counted = (translations["tokens"] > 0) & (sentences["bits"] > 0)
    parities = (translations["bits"] / sentences["bits"]).where(is_counted, 0)
    tokens = sentences["tokens"].where(is_counted, 0)
    pivot_tokens = translations["tokens"].where(is_counted, 0)
    return {
        "information_parity": _ratio(prepared, parities, is_counted),
        "token_ratio": _ratio(prepared, tokens, pivot_tokens),
    }

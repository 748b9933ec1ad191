"""Score how well a model predicts a language's text: in bits, beside a byte n-gram, and against the pivot language.

`text_scoring.py` reads the bits that the model stored. The *pivot* is the language, English by default, whose
translations the others are set beside. A *cluster* is a sentence or a document: what the intervals resample.
"""

import math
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
from probestore.core.tasks.translations import match_translations
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, MODEL, Dimension
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import BesideBaseline, Intervals, Summary
from probestore.store.records import Slot, StoredResult, SurprisalNotes

# "causal" or "masked". As a dimension, it keeps the two out of each other's rankings and tests.
_SCORING = Dimension("scoring")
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
# The lengths of real translations have a rank correlation of 0.8 or more, and those of unrelated texts one of 0.
_LEAST_LENGTH_CORRELATION = 0.5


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
    dimensions = (CORPUS, _SCORING, SPLIT, MODEL, LANGUAGE)
    metrics = (
        Metric(
            "bits_per_byte",
            headline=True,
            compared=True,
            lower_is_better=True,
            baselines=("ngram_bits_per_byte",),
            terms=("bits_per_byte", "ngram_bits_per_byte"),
        ),
        Metric("ngram_bits_per_byte", "Byte n-gram", headline=True, model_free=True, lower_is_better=True),
        Metric("bits_per_sentence", headline=True, lower_is_better=True),
        Metric("information_parity", "Parity", headline=True),
        Metric("token_ratio", headline=True, lower_is_better=True),
    )
    cautions = (*TOKENIZER_CAUTIONS, _BEHIND_NGRAM, _PSEUDO_LIKELIHOOD, _UNRELATED_TEXTS)
    views = (
        BesideBaseline("Bits per byte", "Lower is better. Compare within a language, and not across.", "bits_per_byte"),
        Intervals(
            "Parity by language",
            "Parity is the pivot's bits over the language's, on translations. The token ratio is the language's tokens "
            "over the pivot's. With 95% intervals.",
            ("information_parity", "token_ratio"),
        ),
        Summary("Scores"),
    )
    finding = Finding("Bits per byte, where lower is better. They compare models within a language.")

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
        warnings = [*text.warnings, *prepared.clusters.warnings, *bits.check_tokenizer(sizes.sum())]
        least_excess, _ = (estimates["bits_per_byte"] - estimates["ngram_bits_per_byte"]).interval
        if least_excess > 0:
            warnings.append(_BEHIND_NGRAM.of())
        if bits.notes[0].scoring == MASKED:
            warnings.append(_PSEUDO_LIKELIHOOD.of())
        tables = [tabulate_split(to_rows(estimates), text.split, warnings)]

        against_pivot = {}
        if text.pivot and pivot_bits:
            against_pivot = _compare_with_pivot(prepared, text.pivot, bits.sentences, pivot_bits.sentences)
            warnings += _check_translations(text, text.pivot)
        elif text.is_pivot:
            against_pivot = dict.fromkeys(("information_parity", "token_ratio"), exact(1, len(sizes)))
        if against_pivot:
            rows = to_rows(against_pivot, pivot=(text.pivot or text).language)
            tables.append(tabulate_split(rows, text.split, warnings))

        words = bits.read("words")
        words.insert(0, "row", np.arange(len(words)))
        sentences = text.sentences.filter(["sentence", "id", "text"]).merge(bits.sentences, on="sentence")
        sentences = sentences.assign(bytes=sizes, ngram_bits=prepared.ngram_bits["text"])
        return Scored(pd.concat(tables), estimates | against_pivot, {"words": words, "sentences": sentences})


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


def _check_translations(text: ScoredText, pivot: ScoredText) -> list[ScoreWarning]:
    """Return a warning if texts seem to share ids only by chance, as those of any two files of 1,000 lines do."""
    rows, pivot_rows = match_translations(text.sentences, pivot.sentences)
    lengths = {
        "own": text.sentences["text"].str.len().to_numpy()[rows],
        "pivot": pivot.sentences["text"].str.len().to_numpy()[pivot_rows],
    }
    correlation = pd.DataFrame(lengths).corr("spearman").loc["own", "pivot"]
    standard_error = 1 / math.sqrt(max(1, len(rows) - 1))
    return [_UNRELATED_TEXTS.of()] if correlation + 2 * standard_error < _LEAST_LENGTH_CORRELATION else []

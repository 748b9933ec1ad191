"""Score minimal pairs: how often a model finds the good sentence of a pair more probable than the bad one.

`text_scoring.py` reads the bits that the model stored. A *cluster* is what the intervals resample: the pairs that share
their good sentence, or a document.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from probestore.analysis.analyses.text_scoring import (
    SPLIT,
    TOKENIZER_CAUTIONS,
    PreparedText,
    Scored,
    StoredBits,
    TextScoring,
    count_bytes,
)
from probestore.analysis.supervised.score_rows import Row, tabulate_split, to_rows
from probestore.core.tasks import metrics
from probestore.core.tasks.scored_text import MINIMAL_PAIRS
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, MODEL
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import BesideBaseline, Categories, Summary
from probestore.store.records import SECOND_TEXT

_TIES = CautionKind("ties", "in {share:.0%} of the pairs both sentences are equally probable, which counts as wrong")
_LIKE_CHANCE = CautionKind("like_chance", "the accuracy is not clearly above the 50% of a guess")
_LEAST_SHARE_OF_TIES = 0.01  # Fewer get no warning.
_CHANCE = 0.5


@dataclass(frozen=True)
class MinimalPairs(TextScoring):
    """The share of pairs in which the model finds the good sentence strictly more probable than the bad one. A guess
    gets half. The byte n-gram has learnt only from other good sentences, so where it does well, spelling or length
    gives the answer away.
    """

    name = MINIMAL_PAIRS
    title = "Minimal pairs"
    position = 71  # The report's sections are sorted by this.
    methods_text = (
        "A minimal pair counts as right if its good sentence is the more probable, and a tie counts as wrong."
    )
    dimensions = (CORPUS, SPLIT, MODEL, LANGUAGE)
    metrics = (
        Metric(
            "accuracy",
            headline=True,
            compared=True,
            baselines=("ngram_accuracy",),
            terms=("accuracy", "ngram_accuracy"),
            statement="the grammatical sentence wins in {score} of pairs",
            chance=0.5,
        ),
        Metric("ngram_accuracy", "Byte n-gram", headline=True, model_free=True, called="a count of byte n-grams"),
        Metric("category_accuracy", "Accuracy", baselines=("category_ngram_accuracy",)),
        Metric("category_ngram_accuracy", "Byte n-gram", model_free=True),
    )
    cautions = (*TOKENIZER_CAUTIONS, _TIES, _LIKE_CHANCE)
    views = (
        BesideBaseline("Accuracy", "A guess gets 50%.", "accuracy"),
        Categories("By category", "A category with under five good sentences gets no interval.", "category_accuracy"),
        Summary("Scores"),
    )
    finding = Finding(
        "The share of pairs in which the good sentence is the more probable.",
        question="Does the model prefer the grammatical sentence of a minimal pair?",
    )

    def score(self, prepared: PreparedText, bits: StoredBits, pivot_bits: StoredBits | None) -> Scored:
        text = prepared.text
        is_good = bits.sentences["is_good"]
        pairs = pd.DataFrame(
            {
                "sentence": text.sentences["sentence"],
                "good": text.sentences["text"],
                "bad": text.sentences[SECOND_TEXT],
                "good_bits": bits.sentences["bits"][is_good].to_numpy(),
                "bad_bits": bits.sentences["bits"][~is_good].to_numpy(),
                "is_ngram_right": prepared.ngram_bits["text"] < prepared.ngram_bits[SECOND_TEXT],
            }
        )
        pairs["is_right"] = pairs["good_bits"] < pairs["bad_bits"]
        estimates = {
            "accuracy": metrics.share(prepared.cluster_of_row, pairs["is_right"]),
            "ngram_accuracy": metrics.share(prepared.cluster_of_row, pairs["is_ngram_right"]),
        }

        total_bytes = count_bytes(pairs["good"]).sum() + count_bytes(pairs["bad"]).sum()
        warnings = [*text.warnings, *prepared.clusters.warnings, *bits.check_tokenizer(total_bytes)]
        tied_share = (pairs["good_bits"] == pairs["bad_bits"]).mean()
        if tied_share >= _LEAST_SHARE_OF_TIES:
            warnings.append(_TIES.of(share=tied_share))
        tables = []
        category_rows = list(_break_down(prepared, pairs))
        if category_rows:
            tables.append(tabulate_split(category_rows, text.split, warnings))
        lowest_accuracy, _ = estimates["accuracy"].interval
        if lowest_accuracy <= _CHANCE:  # This is about the whole, and not about a category.
            warnings.append(_LIKE_CHANCE.of())
        tables.insert(0, tabulate_split(to_rows(estimates), text.split, warnings))
        return Scored(pd.concat(tables), estimates, {"pairs": pairs, "words": bits.read("words")})


def _break_down(prepared: PreparedText, pairs: pd.DataFrame) -> Iterator[Row]:
    """Yield the model's and the n-gram's accuracy for each value of each column of categories."""
    for column in prepared.text.categories:
        for category, members in pairs.groupby(prepared.text.sentences[column].replace("", None)):
            clusters = prepared.cluster_of_row[members.index]
            for metric, outcome in (("category_accuracy", "is_right"), ("category_ngram_accuracy", "is_ngram_right")):
                yield metrics.share(clusters, members[outcome]).row(metric, column=column, category=category)

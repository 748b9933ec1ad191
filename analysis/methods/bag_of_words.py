"""The bag-of-words baseline: a model that predicts a text's label from its words alone, with no language model."""

import sys
import unicodedata
import warnings
from collections.abc import Iterable
from functools import cache
from typing import Any

from probestore.analysis.methods.targets import are_indicators

Texts = str | tuple[str, str]  # One text, or a pair.


def fit_bag_of_words(texts: Iterable[Texts], labels: Any, is_numeric: bool = False) -> Any:
    """Fit a linear SVM on TF-IDF or, for numbers, a ridge regression, and return a pipeline that predicts from texts.

    If `labels` is a matrix of 0 and 1, each of its columns gets an SVM. Nothing is tuned.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    estimator = Ridge() if is_numeric else LinearSVC(random_state=0)
    if are_indicators(labels):
        estimator = OneVsRestClassifier(estimator)
    pipeline = make_pipeline(TfidfVectorizer(analyzer=_list_terms, sublinear_tf=True), estimator)
    # This hides scikit-learn's warnings that the SVM did not converge, or that there are very many classes.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return pipeline.fit(texts, labels)


def _list_terms(texts: Texts) -> list[str]:
    """Return a text's words. Those of a pair's second text are marked, so that the two texts have separate weights."""
    if isinstance(texts, str):
        return _split_words(texts)
    first, second = texts
    return _split_words(first) + [f"second {word}" for word in _split_words(second)]


def _split_words(text: str) -> list[str]:
    """Split at spaces and punctuation. scikit-learn's own pattern would cut words at tone marks and vowel signs."""
    folded = unicodedata.normalize("NFC", text).casefold()
    words = folded.translate(_map_punctuation_to_spaces()).split()
    return words or [""]  # So that the vocabulary is never empty.


@cache
def _map_punctuation_to_spaces() -> dict[int, str]:
    """Return a table for `str.translate` that turns every Unicode punctuation mark into a space."""
    return {code: " " for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code))[0] == "P"}

"""A model of texts that knows only which words they hold."""

import sys
import unicodedata
import warnings
from collections.abc import Iterable
from functools import cache
from typing import Any


@cache
def _punctuation_to_spaces() -> dict[int, str]:
    return {code: " " for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code))[0] == "P"}


def _words(text: str) -> list[str]:
    """scikit-learn's own pattern would cut words at tone marks and vowel signs."""
    return unicodedata.normalize("NFC", text).casefold().translate(_punctuation_to_spaces()).split() or [""]


def fit_bag_of_words(texts: Iterable[str], labels: Any, is_numeric: bool = False) -> Any:
    """A linear SVM on TF-IDF or, for numbers, a ridge regression, with nothing tuned. Its `predict` takes texts."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    estimator = Ridge() if is_numeric else LinearSVC(random_state=0)
    pipeline = make_pipeline(TfidfVectorizer(analyzer=_words, sublinear_tf=True), estimator)
    # Of not converging, and of many classes, which the task's own warnings tell of.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return pipeline.fit(texts, labels)

"""Turn the audit's statistics of tokenizers and corpora into rows of the results table, and into warnings.

The audit is the task that reports on a tokenizer and a corpus. A "figure" here is one of its statistics, such as the
proportion of unknown tokens, and never a picture. The section "Audit" of docs/methods.md defines each. Extraction
stores a tokenizer's raw counts with the vectors, and a corpus's figures with its text. No analysis stores them as
results.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from probestore.declarations import score_warnings as kinds
from probestore.declarations.score_warnings import ScoreWarning

# Each figure of a tokenizer is one count divided by another: (numerator, denominator).
_RATIOS = {
    "fertility": ("subwords", "words"),
    "split_rate": ("split_words", "words"),
    "unknown_rate": ("unknown", "subwords"),
    "bare_rate": ("bare_words", "words"),  # Words whose first subword is only a word-boundary marker.
    "empty_rate": ("empty_words", "words"),  # Words that give no token.
    "shared_rate": ("sharing_words", "words"),  # Words that have no subword of their own.
    "merged_rate": ("merged_words", "words"),  # Words that are tokenised like a commoner word.
    "over_limit_rate": ("over_limit", "texts"),  # Texts that are over the model's length limit.
}
# (figure, limit, warning): above the limit, the figure makes scores mislead. A figure's gravest warning comes first.
_LIMITS = (
    ("unknown_rate", 0.5, kinds.MOSTLY_UNKNOWN),
    ("unknown_rate", 0.05, kinds.UNKNOWN_TOKENS),
    ("bare_rate", 0.15, kinds.BARE_MARKERS),
    ("empty_rate", 0.01, kinds.EMPTY_WORDS),
    ("shared_rate", 0.1, kinds.SHARED_SUBWORDS),
    ("merged_rate", 0.01, kinds.MERGED_WORDS),
    ("over_limit_rate", 0.05, kinds.OVER_LIMIT),
    ("train_overlap", 0.25, kinds.TRAIN_OVERLAP),  # The share of sentences that are in train too.
    ("label_shift", 0.2, kinds.LABEL_SHIFT),  # Total variation distance from train's labels, from 0 to 1.
    ("non_nfc_rate", 0.05, kinds.NOT_NFC),  # Text that is not in Unicode's normal form NFC.
    ("ill_formed_rate", 0.05, kinds.ILL_FORMED),  # Entities that break the tagging scheme.
)
# These figures harm word vectors, and not sentence vectors.
_HARM_ONLY_WORD_VECTORS = ("bare_rate", "empty_rate", "shared_rate")

Figures = Mapping[str, Sequence[float]]  # Each figure by name, as (value, the number of things it was measured on).


def token_figures(counts: Mapping[str, int]) -> dict[str, tuple[float, int]]:
    """Compute each figure that a tokenizer's `counts` allow, as (value, denominator)."""
    figures = {}
    for name, (numerator, denominator) in _RATIOS.items():
        if numerator in counts and counts.get(denominator):
            figures[name] = (counts[numerator] / counts[denominator], counts[denominator])
    return figures


def figure_rows(task: str, columns: Mapping[str, str], figures: Figures) -> list[dict[str, Any]]:
    """Return a row of the results table for each figure. `columns` say what was measured, and must include `unit`."""
    rows = []
    for name, (value, count) in figures.items():
        warning = kinds.format_warnings(_warnings_for_figure(name, figures, columns["unit"]))
        rows.append({"task": task, **columns, "warning": warning, "metric": name, "value": value, "n": count})
    return rows


def figure_warnings(figures: Figures, unit: str) -> list[ScoreWarning]:
    """Return a warning for each figure that is above its limit. `unit` is "word" or "sentence"."""
    warnings = []
    for name in figures:
        warnings += _warnings_for_figure(name, figures, unit)
    return warnings


def _warnings_for_figure(name: str, figures: Figures, unit: str) -> list[ScoreWarning]:
    """Return one figure's gravest warning in a list, or an empty list if it is harmless or no more than chance."""
    value, _ = figures[name]
    # `label_shift` comes with a second figure: the value that chance alone exceeds once in a hundred times.
    by_chance, _ = figures.get(f"{name}_by_chance", (0, 0))
    if value <= by_chance or (unit != "word" and name in _HARM_ONLY_WORD_VECTORS):
        return []
    for figure, limit, kind in _LIMITS:
        if figure == name and value > limit:
            return [kind.of(share=value)]  # `of` makes a warning of this kind, with the value for its message.
    return []


def vector_warnings(counts: Mapping[str, int], unit: str, pooling: str) -> list[ScoreWarning]:
    """Return the warnings that a tokenizer's `counts` call for, on vectors of this unit and pooling."""
    figures = token_figures(counts)
    if pooling != "first":  # A bare word-boundary marker harms only the pooling that takes it for the word.
        figures.pop("bare_rate", None)
    return figure_warnings(figures, unit)

"""Figures about tokenizers and corpora, kept with groups and items, as rows of the results table."""

from collections.abc import Mapping, Sequence
from typing import Any

from probestore.declarations import score_warnings as kinds
from probestore.declarations.score_warnings import ScoreWarning

# Each figure is one of a group's counts over another.
_RATIOS = {
    "fertility": ("subwords", "words"),
    "split_rate": ("split_words", "words"),
    "unknown_rate": ("unknown", "subwords"),
    "bare_rate": ("bare_words", "words"),
    "empty_rate": ("empty_words", "words"),
    "shared_rate": ("sharing_words", "words"),
    "merged_rate": ("merged_words", "words"),
    "over_limit_rate": ("over_limit", "texts"),
}
# Past these values a figure makes scores mislead. The gravest comes first.
_LIMITS = (
    ("unknown_rate", 0.5, kinds.MOSTLY_UNKNOWN),
    ("unknown_rate", 0.05, kinds.UNKNOWN_TOKENS),
    ("bare_rate", 0.15, kinds.BARE_MARKERS),
    ("empty_rate", 0.01, kinds.EMPTY_WORDS),
    ("shared_rate", 0.1, kinds.SHARED_SUBWORDS),
    ("merged_rate", 0.01, kinds.MERGED_WORDS),
    ("over_limit_rate", 0.05, kinds.OVER_LIMIT),
    ("train_overlap", 0.25, kinds.TRAIN_OVERLAP),
    ("label_shift", 0.2, kinds.LABEL_SHIFT),
    ("non_nfc_rate", 0.05, kinds.NOT_NFC),
    ("ill_formed_rate", 0.05, kinds.ILL_FORMED),
)
_HARM_ONLY_WORD_VECTORS = ("bare_rate", "empty_rate", "shared_rate")

Figures = Mapping[str, Sequence[float]]  # Each is (value, n).


def token_figures(counts: Mapping[str, int]) -> dict[str, tuple[float, int]]:
    """Each figure that `counts` supports, as (value, n)."""
    return {
        metric: (counts[part] / counts[whole], counts[whole])
        for metric, (part, whole) in _RATIOS.items()
        if part in counts and counts.get(whole)
    }


def figure_rows(task: str, place: Mapping[str, str], figures: Figures) -> list[dict[str, Any]]:
    return [
        {
            "task": task,
            **place,
            "warning": kinds.in_words(_cautions_of(name, figures, place["unit"])),
            "metric": name,
            "value": value,
            "n": n,
        }
        for name, (value, n) in figures.items()
    ]


def figure_cautions(figures: Figures, unit: str) -> list[ScoreWarning]:
    """A warning for each figure that is not harmless."""
    return [caution for metric in figures for caution in _cautions_of(metric, figures, unit)]


def _cautions_of(metric: str, figures: Figures, unit: str) -> list[ScoreWarning]:
    value, _ = figures[metric]
    by_chance, _ = figures.get(f"{metric}_by_chance", (0, 0))
    if value <= by_chance or (unit != "word" and metric in _HARM_ONLY_WORD_VECTORS):
        return []
    return [kind.of(share=value) for name, limit, kind in _LIMITS if name == metric and value > limit][:1]


def vector_cautions(counts: Mapping[str, int], unit: str, pooling: str) -> list[ScoreWarning]:
    """What would mislead about a group's vectors."""
    figures = token_figures(counts)
    if pooling != "first":
        figures.pop("bare_rate", None)
    return figure_cautions(figures, unit)

"""Figures about tokenizers and corpora, kept with groups and items, as rows of the results table."""

from collections.abc import Mapping, Sequence
from typing import Any

# Each figure is one of a group's counts over another.
_RATIOS = {
    "fertility": ("subwords", "words"),
    "split_rate": ("split_words", "words"),
    "unknown_rate": ("unknown", "subwords"),
    "bare_rate": ("bare_words", "words"),
    "empty_rate": ("empty_words", "words"),
    "over_limit_rate": ("over_limit", "texts"),
}


def ratios(counts: Mapping[str, int]) -> dict[str, tuple[float, int]]:
    """Each figure that `counts` supports, as (value, n)."""
    return {
        metric: (counts[part] / counts[whole], counts[whole])
        for metric, (part, whole) in _RATIOS.items()
        if part in counts and counts.get(whole)
    }


def rows(place: Mapping[str, str], figures: Mapping[str, Sequence[float]]) -> list[dict[str, Any]]:
    return [
        {
            "task": "audit",
            **place,
            "warning": caution(name, value, place["unit"]),
            "metric": name,
            "value": value,
            "n": n,
        }
        for name, (value, n) in figures.items()
    ]


# Past these values a figure makes scores mislead.
_CAUTIONS = {
    "unknown_rate": (0.05, "{:.0%} of subwords are unknown tokens"),
    "bare_rate": (0.15, "{:.0%} of words start with a bare marker, which `first` pooling takes for the word"),
    "empty_rate": (0.01, "{:.0%} of words yield no token"),
    "over_limit_rate": (0.05, "{:.0%} of texts are over the model's length limit"),
    "train_overlap": (0.05, "{:.0%} of the texts scored also occur in train"),
    "label_shift": (0.2, "the labels' distribution differs from train's by {:.0%}"),
    "non_nfc_rate": (0.05, "{:.0%} of the text is not in Unicode NFC"),
    "ill_formed_rate": (0.05, "{:.0%} of entities have ill-formed tags"),
}


def caution(metric: str, value: float, unit: str) -> str:
    """A warning in words, or "" if the figure is harmless."""
    if unit != "word" and metric in ("bare_rate", "empty_rate"):
        return ""
    threshold, wording = _CAUTIONS.get(metric, (float("inf"), ""))
    mostly = "the text is mostly unknown tokens ({:.0%})" if metric == "unknown_rate" and value > 0.5 else wording
    return mostly.format(value) if value > threshold else ""


def cautions(counts: Mapping[str, int], unit: str, pooling: str) -> list[str]:
    """What would mislead about a group's vectors."""
    figures = ratios(counts)
    if pooling != "first":
        figures.pop("bare_rate", None)
    return [text for metric, (value, _) in figures.items() if (text := caution(metric, value, unit))]

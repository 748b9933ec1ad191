"""Notes: what a result records beside its tables. An analysis that records more extends `Notes` in its own file."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Notes:
    split: str = ""  # The split whose rows stand for the result.
    rank: float = 0  # Among results that differ only in layer and pooling, the highest is the best.
    fits: list[str] = field(default_factory=list)  # The addresses of the predictions that were scored.
    labels: str = ""  # A fingerprint of the test labels: only results that share it can be compared in pairs.
    documents: str = ""  # One of the documents that its intervals resample, which they must share too.
    label_parts: list[str] = field(default_factory=list)  # Each column's, where `labels` stands for several.
    credit: str = ""  # For data that the store holds no items of.
    dev: dict[str, float] = field(default_factory=dict)  # Scores that may choose the layer, in place of the rank.
    if_chosen: str = ""  # Warnings, encoded, that hold if the rank makes this layer the best.
    # For results that were cross-validated: each fold's dev score in the metrics that may choose its layer.
    dev_by_fold: dict[str, list[float]] = field(default_factory=dict)
    ranked_by: str = ""  # The one of those that its rank is by.
    is_last_resort: bool = False  # Whether it is chosen as the best only if there is no other.
    # How it was trained. Results that meet and differ in these get a warning.
    seeds: int | None = None
    train: str = ""  # A fingerprint of the training text and labels.
    scored_on: str = ""  # One of dev and test, where the store need not hold dev and so cannot see it change.
    train_sentences: int | None = None
    train_items: int | None = None
    recipe: dict[str, Any] = field(default_factory=dict)  # Settings, by the names that the warning gives them.

    @property
    def test_columns(self) -> list[str]:
        """The fingerprints that the table of test has for those labels."""
        return self.label_parts or [self.labels]


# Extraction writes these, and analyses score them.


@dataclass(frozen=True, kw_only=True)
class TaggerNotes(Notes):
    """Beside a fine-tuned model's predictions."""

    metric: str
    facts: dict[str, str]  # The columns that stand beside the model's scores.


@dataclass(frozen=True, kw_only=True)
class SampleNotes(Notes):
    """Beside the continuations of one prompt."""

    sampling: dict[str, Any]
    facts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LossNotes(Notes):
    """Beside a language model's losses under the erasers of one layer."""

    facts: dict[str, str]
    sentences: dict[str, int]  # How many each split has.
    warnings: dict[str, str]  # By split, encoded.
    is_causal: bool
    depth: int
    width: int
    vocabulary: int
    precision: str
    erased_rank: int

"""Notes: the small facts that a stored result records beside its tables, so that a query need not open those.

A result is a folder of an analysis's tables. Its notes are kept in the result's `cell.json` under the names of these
fields, so renaming a field changes the format. An analysis that records more extends `Notes` in its own file. A
fingerprint is a hash of a column of labels or of vectors, and an address is a result's path within a store.
"""

from dataclasses import dataclass, field
from typing import Any

# Starts `Notes.documents` if what is resampled together is pairs with one first text, or target words of one sentence.
BY_SHARED_TEXT = "text-"


@dataclass(frozen=True, kw_only=True)
class Notes:
    """The notes that any result can have. They serve to choose the best layer, and to tell what can be compared."""

    split: str = ""  # The split whose rows are the result's main scores.
    # Not a position, but usually a score on dev. Among results that differ only in layer and pooling, the highest wins.
    rank: float = 0
    fits: list[str] = field(default_factory=list)  # The addresses of the predictions that were scored.
    labels: str = ""  # A fingerprint of the test labels. Only results that share it can be compared in pairs.
    documents: str = ""  # A fingerprint of the documents that its bootstrap resamples. A pair must share it too.
    label_parts: list[str] = field(default_factory=list)  # Each column's fingerprint, if `labels` covers several.
    credit: str = ""  # Whom to cite, for data of which the store holds no text.
    # Scores on dev, by metric. Any of them can choose the best layer in place of `rank`.
    dev: dict[str, float] = field(default_factory=dict)
    if_chosen: str = ""  # Warnings, as JSON, that apply only if `rank` makes this layer the best.
    # For a result that was cross-validated: each fold's score on dev, by the metrics that can choose its layer.
    dev_by_fold: dict[str, list[float]] = field(default_factory=dict)
    ranked_by: str = ""  # The metric that `rank` comes from.
    is_last_resort: bool = False  # Whether it is chosen as the best only if there is no other result.
    # How it was trained. Results that are shown side by side and differ in these get a warning.
    seeds: int | None = None  # The number of seeds that its scores are averaged over.
    train: str = ""  # A fingerprint of the training text and labels.
    # A fingerprint of dev and test, for fine-tuning and for erasure (removing a concept from a layer). Their dev need
    # not be in the store, so only this shows that two such results were scored on different data.
    scored_on: str = ""
    train_sentences: int | None = None
    train_items: int | None = None  # The number of training examples, such as words.
    recipe: dict[str, Any] = field(default_factory=dict)  # Training settings, under the names that users see.

    @property
    def test_columns(self) -> list[str]:
        """The fingerprints of the test split's label columns that the result was scored on."""
        return self.label_parts or [self.labels]


# Commands that run a model write the notes below, and analyses read them to score the model's output.


@dataclass(frozen=True, kw_only=True)
class TaggerNotes(Notes):
    """The notes of a fine-tuned model's predictions."""

    metric: str  # The name of the task's metric.
    facts: dict[str, str]  # Columns that describe the model, to be put beside its scores.


@dataclass(frozen=True, kw_only=True)
class SampleNotes(Notes):
    """The notes of the texts that a model generated from one prompt."""

    sampling: dict[str, Any]  # The settings of the sampling.
    facts: dict[str, str] = field(default_factory=dict)  # Columns that describe the model.


@dataclass(frozen=True, kw_only=True)
class LossNotes(Notes):
    """The notes of a language model's losses when a concept is erased from one layer."""

    facts: dict[str, str]  # Columns that describe the model.
    sentences: dict[str, int]  # The number of sentences, by split.
    warnings: dict[str, str]  # Warnings as JSON, by split.
    is_causal: bool  # Whether the model predicts the next token, rather than a masked one.
    depth: int  # The model's number of layers, counting the embedding output.
    width: int  # The size of its hidden states.
    vocabulary: int  # The size of its vocabulary.
    precision: str  # The floating-point type that the model ran in.
    erased_rank: int  # The number of directions that were erased.


@dataclass(frozen=True, kw_only=True)
class SurprisalNotes(Notes):
    """The notes of the bits that a language model gave one chunk of a text."""

    scoring: str  # "causal" or "masked".
    precision: str  # The floating-point type that the model ran in.
    window: int  # The most tokens of text in one input.
    ignores_case: bool  # Whether its tokenizer reads this text's capitals as small letters.

"""Notes: what a cell records beside its tables. An analysis that records more extends `Notes` in its own file."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Notes:
    split: str = ""  # The split whose rows stand for the cell.
    rank: float = 0  # Among cells that differ only in layer, the highest is the best.
    fits: list[str] = field(default_factory=list)  # The addresses of the predictions that were scored.
    labels: str = ""  # A fingerprint of the test labels: only cells that share it can be compared in pairs.
    credit: str = ""  # For data that the store holds no items of.


# Extraction writes these two, and analyses score them.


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

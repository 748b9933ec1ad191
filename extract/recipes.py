"""The settings that `finetune`, `generate` and `erase` need in order to run a model, as protocols.

Each of these commands has its settings as the fields of an analysis in `analysis/analyses/`, and `api/` hands that
analysis to the command. `extract` may not import `analysis`, so these protocols say which fields it reads.
"""

from dataclasses import dataclass, fields
from typing import Any, Protocol

from probestore.store.records import Part

TOP_K = 50  # A checkpoint's next token is drawn from this many of the likeliest.


class Recipe(Protocol):
    """An analysis whose results are computed from what a model gives."""

    @property
    def fits(self) -> Part:
        """The part of the store that holds what the model gives, before that is scored."""


@dataclass(frozen=True, match_args=False)
class Tuning(Recipe, Protocol):
    """How a model is fine-tuned."""

    epochs: float
    learning_rate: float
    batch_size: int
    freeze_embeddings: bool


@dataclass(frozen=True, match_args=False)
class Sampling(Recipe, Protocol):
    """How prompts are continued."""

    samples: int  # The number of continuations of each prompt.
    max_new_tokens: int
    chat: bool  # Whether each prompt is put in the model's chat template.


@dataclass(frozen=True, match_args=False)
class Erasing(Recipe, Protocol):
    """How a label is erased."""

    seeds: int  # The number of times that the masks and the baseline erasers are drawn.


def settings_of(analysis: Recipe, protocol: Any) -> dict[str, Any]:
    """Return an analysis's value for each field of one of these protocols.

    They are hashed into the address of what the model gives. The analysis's other settings affect only the scoring.
    """
    return {field.name: getattr(analysis, field.name) for field in fields(protocol)}

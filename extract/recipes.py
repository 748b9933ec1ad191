"""The settings that `finetune`, `generate`, `steer` and `erase` need in order to run a model, as protocols.

Each of these commands has its settings as the fields of an analysis in `analysis/analyses/`, and `api/` hands that
analysis to the command. `extract` may not import `analysis`, so these protocols say which fields it reads.

An *analysis* is a class that scores results. The *store* is the folder that results are kept in.
"""

from dataclasses import dataclass, fields
from typing import Any, Protocol

from probestore.store.records import Part

TOP_K = 50  # In `generate` and `steer`, a model that runs locally draws each token from this many of the likeliest.


class Recipe(Protocol):
    """An analysis that scores a model's stored outputs: its predictions, generated text or losses."""

    @property
    def fits(self) -> Part:
        """The kind of stored result that holds those outputs, before scoring. It holds no fitted model."""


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
class Steering(Recipe, Protocol):
    """How a model is steered into other languages."""

    to: list[str]
    strengths: list[float]  # Multiples of the difference between two languages' vectors.
    prompts: str | None  # A file, or None for the opening words of the corpus's sentences.
    max_new_tokens: int


@dataclass(frozen=True, match_args=False)
class Erasing(Recipe, Protocol):
    """How a word label is erased from a layer's hidden states."""

    seeds: int  # How many times the words to mask, and the random erasers that serve as baselines, are drawn.


def settings_of(analysis: Recipe, protocol: Any) -> dict[str, Any]:
    """Return an analysis's value for each field of one of these protocols.

    A command hashes these values into the path of the model's stored outputs, so that other values give a new result.
    The analysis's other settings affect only the scoring.
    """
    return {field.name: getattr(analysis, field.name) for field in fields(protocol)}

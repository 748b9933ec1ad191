"""Tasks, as declarations."""

from dataclasses import dataclass

POOLINGS = {"word": ("first", "last", "mean", "first-piece"), "sentence": ("first", "last", "mean")}


@dataclass(frozen=True)
class Task:
    """What a probe predicts, from what, and against which baseline."""

    name: str
    unit: str  # word, span or sentence; "" until a corpus shows where the column is.
    column: str
    metric: str = "accuracy"  # Or f1, over entities.

    @property
    def stored_unit(self) -> str:
        return "word" if self.unit == "span" else self.unit

    @property
    def baseline(self) -> str:
        """A control relabels word types, which suits neither sentences nor entity tags."""
        if self.unit == "sentence":
            return "bilstm"
        return "twin" if self.metric == "f1" else "control"


PROBING = {
    task.name: task
    for task in (
        Task("pos", "word", "pos"),
        Task("ner", "word", "ner", metric="f1"),
        Task("topic", "sentence", "topic"),
        Task("entity-type", "span", "ner"),
    )
}
# Analyses of sentence vectors that need no labels.
PARALLEL = ("language", "retrieval")
# Analyses of the probing task that `of` names.
DERIVED = ("transfer", "mdl", "pooling")
# Tasks that have a command of their own.
COMMANDS = {"finetune": "finetune", "generation": "generate", "coverage": "coverage", "audit": "audit"}
BUILT_IN = (*PROBING, *PARALLEL, *DERIVED, *COMMANDS)

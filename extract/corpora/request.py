"""What a command asks of the readers."""

from dataclasses import dataclass

from probestore.core.settings.schema import CorpusSettings


@dataclass(frozen=True)
class Request:
    """A reader stops over a doubtful column only if a task would use it."""

    settings: CorpusSettings
    unit: str | None = None  # `word` or `sentence`, if the tasks all need that one.
    parallel: bool = False  # Whether an analysis compares languages.
    labels: frozenset[str] | None = None  # The columns of the tasks that are named; None if no task is.

    def names(self, label: str) -> bool:
        """Whether a task that was asked for by name reads `label`, with no other column in its place."""
        return self.labels is not None and label in self.labels and not self.settings.label_column

    def may_use(self, label: str) -> bool:
        return self.names(label) or (self.labels is None and not self.settings.label_column)

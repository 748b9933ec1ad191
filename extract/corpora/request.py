"""`ReadRequest`, which tells the corpus readers the user's settings and which labels the command will use."""

from dataclasses import dataclass

from probestore.core.settings.schema import CorpusSettings


@dataclass(frozen=True)
class ReadRequest:
    """What a command asks of the readers.

    A reader uses it to choose between readings of a file, and to raise over an unclear column only if a task would use
    that column.

    Attributes
    ----------
    settings
        The user's settings for this corpus, such as `--columns` and `--encoding`.
    unit
        "word" or "sentence", if every task needs that same unit. Otherwise None.
    compares_languages
        Whether an analysis compares languages, and so needs sentences but no labels.
    label_columns
        The columns that the tasks read, if the user named tasks. None if the default tasks are to be tried.
    """

    settings: CorpusSettings
    unit: str | None = None
    compares_languages: bool = False
    label_columns: frozenset[str] | None = None

    def requires(self, column: str) -> bool:
        """Return whether a task that the user named reads `column`, with no `--label-column` in its place."""
        if self.settings.label_column or self.label_columns is None:
            return False
        return column in self.label_columns

    def may_use(self, column: str) -> bool:
        """Return whether `column` is required, or could be read by a default task because the user named none."""
        if self.settings.label_column:
            return False
        return self.label_columns is None or column in self.label_columns

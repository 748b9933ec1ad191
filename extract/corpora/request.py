"""`ReadRequest`, which tells the corpus readers the user's settings and which labels the command will use.

A *reader* parses one file format. A *task* is a probing task such as `pos`, which needs a column of labels.
"""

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
        "word" or "sentence", if the command needs vectors for only that one of the two. Otherwise None.
    compares_languages
        Whether an analysis needs sentences but no labels, as those that compare languages do.
    label_columns
        The columns that the tasks read, if the user named tasks. None if the default tasks are to be tried.
    scores_text
        Whether a language model will score the text. Only then are minimal pairs read, and may files of plain text
        differ in their numbers of lines.
    has_minimal_pairs
        Whether the user has said that a pair's first text is a good sentence and its second a bad one.
    is_new_text
        Whether the text is to be labelled by `predict`. Its words then need no labels, and reading a folder only lists
        its files, which `file_parts.py` then reads a part at a time.
    """

    settings: CorpusSettings
    unit: str | None = None
    compares_languages: bool = False
    label_columns: frozenset[str] | None = None
    scores_text: bool = False
    has_minimal_pairs: bool = False
    is_new_text: bool = False

    def requires(self, column: str) -> bool:
        """Return whether a task that the user named reads `column`, with no `--label-column` in its place."""
        if self.settings.label_column or self.label_columns is None:
            return False
        return column in self.label_columns

    def may_use(self, column: str) -> bool:
        """Return whether `column` is required, or could be read by a default task because the user named none.

        It is False for every column once `--label-column` is given.
        """
        if self.settings.label_column:
            return False
        return self.label_columns is None or column in self.label_columns

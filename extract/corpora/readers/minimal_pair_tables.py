"""Recognise and parse a table of minimal pairs: a good and a bad sentence on each row, as in BLiMP.

The good sentence is stored as `text` and the bad one as `second_text`. The other columns are categories of the pairs,
and never labels for a probe. `origin` is the file or data set to name in messages.
"""

import re
from dataclasses import replace

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns, Table
from probestore.extract.corpora.detection import headers, text_choice
from probestore.extract.corpora.parsed_text import ParsedText
from probestore.extract.corpora.readers.text_rows import parse_text_rows
from probestore.extract.corpora.request import ReadRequest

_JUDGEMENT = re.compile(r"^[?#]+")  # For a doubtful or an odd sentence. An ungrammatical one has a star anywhere.


def find_minimal_pair_columns(table: Table, origin: object, request: ReadRequest) -> list[str]:
    """Return the columns of the good and the bad sentence, or none if the table is to be read in another way."""
    named = _find_by_name(table.columns)
    if not request.scores_text:
        if named and not text_choice.find_text_columns(table, origin, request):
            raise ProbestoreError(
                f"{origin} holds minimal pairs. Score them with `probestore likelihood`, or with `run` and --task "
                "minimal-pairs. To read one of its columns as text, name it with --text-column."
            )
        return []
    if named and not request.settings.text_column:
        return named
    chosen = text_choice.find_text_columns(table, origin, request)
    if set(chosen) == set(named):  # The names say which is good, in whichever order they were typed.
        return named
    # To a language model, two columns that the user names are minimal pairs, unless their names say otherwise.
    is_named_by_user = request.settings.text_column and request.label_columns is None and not _is_other_pair(chosen)
    return chosen if len(chosen) == 2 and (request.has_minimal_pairs or is_named_by_user) else []


def _find_by_name(columns: Columns) -> list[str]:
    for good_header, bad_header in headers.MINIMAL_PAIRS:
        good = find_column(columns, good_header)
        bad = find_column(columns, bad_header)
        # Beside a column of text, ordinary words such as `good` and `bad` name its labels.
        are_labels = bad_header not in headers.MINIMAL_PAIR_HEADERS and find_column(columns, *headers.TEXT)
        if good and bad and not are_labels and text_choice.holds_words(columns[good]):
            return [good, bad]
    return []


def _is_other_pair(names: list[str]) -> bool:
    """Return whether columns are named like a premise and its hypothesis, or like a question and its answer."""
    return bool(find_column(names, "premise", "hypothesis", "question"))


def _remove_judgement(good: str, bad: str) -> str:
    """Return a bad sentence without the mark that linguists put on it, which would give the answer away."""
    if "*" not in good:
        bad = bad.replace("*", "")
    if not _JUDGEMENT.match(good):
        bad = _JUDGEMENT.sub("", bad)
    return bad.strip()


def parse_minimal_pairs(columns: Columns, good_and_bad: list[str], origin: object, request: ReadRequest) -> ParsedText:
    """Parse a table whose columns `good_and_bad` hold the two sentences."""
    good, bad = good_and_bad
    without_tasks = replace(request, label_columns=frozenset())
    unmarked = list(map(_remove_judgement, columns[good], columns[bad]))
    marked_count = sum(text != typed.strip() for text, typed in zip(unmarked, columns[bad], strict=True))
    parsed = parse_text_rows(columns | {bad: unmarked}, good_and_bad, origin, without_tasks)
    sentences = parsed.sentences
    if not find_column(columns, "topic"):  # Then `topic` is only a copy, for probes, of a column such as `category`.
        sentences = sentences.drop(columns="topic", errors="ignore")
    layout = f"a minimal pair on each row: {good!r} is the good sentence, and {bad!r} the bad one"
    tally = {"bad sentences whose mark, such as *, is removed": marked_count}
    return replace(parsed, sentences=sentences, layout=layout, tally=tally, has_minimal_pairs=True)

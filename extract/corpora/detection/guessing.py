"""Telling the columns of a file without a header by their content, where only one reading is plausible."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, listing
from probestore.core.resources.names import SKIP, SPLIT_VALUES
from probestore.extract.corpora.detection import column_kinds as kinds
from probestore.extract.corpora.detection.column_kinds import Column
from probestore.extract.corpora.detection.tag_sets import holds_entity_tags, no_entity_tag, odd_entity_tags
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.text_files import malformed, shown

_ROWS_SHOWN = 4


@dataclass(frozen=True)
class Grid:
    """A file's cells, by column."""

    origin: object
    columns: Sequence[Column]
    lines: Sequence[int]  # Each row's, in the file.
    starts: NDArray[np.bool_]  # The rows that come first, or after an empty one.
    header: Mapping[str, int] = field(default_factory=dict)  # Where a header puts `pos` and `ner`.

    @classmethod
    def of_rows(cls, origin: object, rows: Sequence[Sequence[str]], starts: NDArray[np.bool_]) -> "Grid":
        """Of rows that are only to be shown, and may differ in length."""
        width = max(map(len, rows))
        return cls(origin, [[row[at] if at < len(row) else "" for row in rows] for at in range(width)], [], starts)

    def unclear(self, cause: str, otherwise: str = "") -> ProbestoreError:
        """An error that shows the first rows, and flags that would read them."""
        return ProbestoreError(
            f"{self.origin}: {cause} It starts:\n{self.first_rows()}\n"
            f"Name its columns, such as {self.suggestion()} (`{SKIP}` skips one){otherwise}."
        )

    def suggestion(self) -> str:
        return f"--columns {shlex.quote(','.join(suggested_names(self)))}"

    def first_rows(self) -> str:
        rows = zip(*(column[:_ROWS_SHOWN] for column in self.columns), strict=True)
        return "\n".join("  " + shown(" | ".join(shown(cell, 40) for cell in row), 160) for row in rows)


def guess_names(grid: Grid, request: Request) -> list[str]:
    """For a word on each row: `word`, `sentence`, `index`, `pos`, `ner`, or SKIP for each column."""
    columns, names = grid.columns, [SKIP] * len(grid.columns)
    if len(names) > 2 and kinds.is_numbers(columns[0]):
        names[0] = _numbering(grid)
    word = names.index(SKIP)
    if not _holds_the_words(grid, word):
        raise grid.unclear(f"column {word + 1} does not seem to hold the words.")
    names[word] = "word"
    labels = [at for at in range(word + 1, len(names)) if not kinds.is_placeholder(columns[at])]
    if word + 2 == len(names) and not kinds.is_blank(columns[-1]):
        labels = [word + 1]  # The only column of labels may be sparse.
    spans = [at for at in labels if holds_entity_tags(grid.columns[at], request.settings.outside_tag)]
    others = [at for at in labels if at not in spans]
    if (ner := _entity_column(grid, spans, request)) is not None:
        names[ner] = "ner"
    if (pos := _pos_column(grid, word, others, len(labels) == 1, request)) is not None:
        names[pos] = "pos"
    return names


def _holds_the_words(grid: Grid, word: int) -> bool:
    column, later = grid.columns[word], grid.columns[word + 1 :]
    is_numbering = len(later) > 1 and (kinds.is_mostly_numbers(column) or kinds.repeats(column, grid.starts))
    is_tags = len(column) > 4 and kinds.is_known_tags(column) and not any(map(kinds.is_known_tags, later))
    return not (is_numbering or is_tags or any(kinds.is_more_like_words(other, column) for other in later))


def _numbering(grid: Grid) -> str:
    """Whether the first column numbers the words of each sentence, or the sentences."""
    numbers = np.array(grid.columns[0], np.int64)
    inside = ~grid.starts[1:]
    stays = (np.diff(numbers) == 0) & inside
    if 2 * stays.sum() > inside.sum():
        return "sentence"
    # An index stands still only from one sentence of a single word to the next.
    if (numbers[1:][stays] > 1).any():
        raise grid.unclear("column 1 could number its words or its sentences.")
    return "index"


def _entity_column(grid: Grid, spans: list[int], request: Request) -> int | None:
    entities = [at for at in spans if not kinds.is_chunks(grid.columns[at])]
    if grid.header.get("ner") in spans:
        entities = [grid.header["ner"]]
    elif not entities and request.names("ner"):
        entities = spans
    tagged = {at: np.array([tag[1:2] in ("-", "_") for tag in grid.columns[at]]) for at in entities}
    rivals = [at for at in entities if tagged[at].any()] or entities[:1]
    if not rivals:
        return None
    outer, column = rivals[0], grid.columns[rivals[0]]
    # Nested entities lie within those of the first column, and are fewer.
    is_outer = all((tagged[at] <= tagged[outer]).all() and (tagged[at] < tagged[outer]).any() for at in rivals[1:])
    if not is_outer and any(grid.columns[at] != column for at in rivals[1:]):
        if request.may_use("ner"):
            raise grid.unclear(f"columns {listing(at + 1 for at in rivals)} could each be the entity tags.")
        return None
    if odd := odd_entity_tags(column, request.settings.outside_tag):
        if request.may_use("ner"):
            as_classes = f", or probe them as plain classes with --label-column {outer + 1}"
            problem = f"{no_entity_tag(column, odd, as_classes)} The file starts:\n{grid.first_rows()}"
            raise malformed(grid.origin, grid.lines[column.index(odd[0])], problem)
        return None
    return outer


def _pos_column(grid: Grid, word: int, others: list[int], is_only_label: bool, request: Request) -> int | None:
    columns = grid.columns
    if grid.header.get("pos") in others:
        return grid.header["pos"]
    if universal := [at for at in others if kinds.upos_share(columns[at]) > 0.5]:
        return max(universal, key=lambda at: kinds.upos_share(columns[at]))
    lemmas = [at for at in others if kinds.resembles(columns[at], columns[word])]
    if is_only_label and others and not lemmas:
        return others[0]
    tags = [at for at in others if not kinds.is_grammar(columns[at])]
    # Beside other labels, a column has to look like parts of speech, unless the user says that there are some.
    likely = [at for at in tags if at not in lemmas and (request.names("pos") or kinds.is_like_pos(columns[at]))]
    if len(likely) == 1 and likely[0] == tags[0]:
        return likely[0]
    has_entities = any(holds_entity_tags(column, request.settings.outside_tag) for column in columns[word + 1 :])
    if tags and (likely or not has_entities) and request.may_use("pos"):
        candidates = " or ".join(f"column {at + 1}" for at in tags)
        raise grid.unclear(f"it is unclear which column, if any, holds parts of speech ({candidates}).")
    return None


def suggested_names(grid: Grid) -> list[str]:
    """The likeliest reading, to offer in a message. It is never acted on."""
    columns, names = [column[: kinds.ROWS_TO_JUDGE] for column in grid.columns], [SKIP] * len(grid.columns)
    free = [at for at, column in enumerate(columns) if not kinds.is_placeholder(column)] or [0]

    def give(name: str, candidates: Sequence[int]) -> None:
        if candidates:
            names[candidates[0]] = name
            free.remove(candidates[0])

    if len(free) > 1:
        give("split", [at for at in free if {cell.lower() for cell in columns[at]} <= set(SPLIT_VALUES)])
    if texts := [at for at in free if kinds.is_texts(columns[at])]:
        give("text", sorted(texts, key=lambda at: -sum(map(len, columns[at]))))
        classes = [at for at in free if at not in texts]
        give("label", sorted(classes, key=lambda at: (len(set(columns[at])) == 1, len(set(columns[at])))))
        return names
    candidates = [at for at in free if not kinds.is_known_tags(columns[at])] or free
    most = max(kinds.variety(columns[at]) for at in candidates)
    give("word", [at for at in candidates if kinds.variety(columns[at]) >= 0.8 * most])
    word, starts = names.index("word"), grid.starts[: len(columns[0])]
    before = [at for at in free if at < word and not kinds.is_known_tags(columns[at])]
    before = [at for at in before if kinds.repeats(columns[at], starts)]
    if starts[1:].any():
        give("document", [at for at in before if not kinds.is_numbers(columns[at])])
    else:
        give("sentence", before[::-1])
        give("index", [at for at in free if at < word and not before and kinds.is_numbers(columns[at])])
    rest = [at for at in free if at not in before and not kinds.resembles(columns[at], columns[word])]
    give("ner", [at for at in rest if holds_entity_tags(columns[at]) and not kinds.is_chunks(columns[at])])
    tags = [at for at in rest if not (kinds.is_grammar(columns[at]) or holds_entity_tags(columns[at]))]
    tags = [at for at in tags if kinds.is_like_pos(columns[at]) and len(set(columns[at])) < len(columns[at])] or [
        at for at in tags if at > word
    ]
    give("pos", sorted(tags, key=lambda at: (kinds.upos_share(columns[at]) <= 0.5, at < word)))
    return names

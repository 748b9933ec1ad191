"""Telling the columns of a file without a header by their content, where only one reading is plausible."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from probestore.errors import ProbestoreError, listing
from probestore.extract.corpora.labels import UPOS, holds_entity_tags, no_entity_tag, odd_entity_tags
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.text import malformed, shown
from probestore.studies.names import SKIP, SPLIT_VALUES

Column = Sequence[str]
_ROWS_TO_JUDGE = 2000
_ROWS_SHOWN = 4
_PLACEHOLDERS = {"", "_", "-", "--", "*", "-X-"}
_CHUNKS = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}
_NUMBER = re.compile(r"\d{1,18}", re.ASCII)


@dataclass(frozen=True)
class Grid:
    """A file's cells, by column."""

    origin: object
    columns: Sequence[Column]
    lines: Sequence[int]  # Each row's, in the file.
    starts: NDArray[np.bool_]  # The rows that come first, or after an empty one.
    header: Mapping[str, int] = field(default_factory=dict)  # Where a header puts `pos` and `ner`.

    def unclear(self, cause: str, names: Sequence[str] | None = None, otherwise: str = "") -> ProbestoreError:
        """An error that shows the first rows, and flags that would read them."""
        flag = shlex.quote(",".join(names or suggested_names(self)))
        return ProbestoreError(
            f"{self.origin}: {cause} It starts:\n{self.first_rows()}\n"
            f"Name its columns, such as --columns {flag} (`{SKIP}` skips one){otherwise}."
        )

    def first_rows(self) -> str:
        rows = zip(*(column[:_ROWS_SHOWN] for column in self.columns), strict=True)
        return "\n".join("  " + shown(" | ".join(shown(cell, 40) for cell in row), 160) for row in rows)


def guess_names(grid: Grid, request: Request) -> list[str]:
    """For a word on each row: `word`, `sentence`, `index`, `pos`, `ner`, or SKIP for each column."""
    names = [SKIP] * len(grid.columns)
    if len(names) > 2 and _is_numbers(grid.columns[0]):
        names[0] = _numbering(grid)
    word = names.index(SKIP)
    is_numbering = _share(grid.columns[word], _NUMBER) > 0.5 or _repeats(grid.columns[word], grid.starts)
    if is_numbering and len(names) - word > 2:
        raise grid.unclear(f"column {word + 1} does not hold words, so it is unclear which does.")
    names[word] = "word"
    labels = [at for at in range(word + 1, len(names)) if not _is_placeholder(grid.columns[at])]
    if word + 2 == len(names) and not set(grid.columns[-1]) <= _PLACEHOLDERS:
        labels = [word + 1]  # The only column of labels may be sparse.
    spans = [at for at in labels if holds_entity_tags(grid.columns[at], request.settings.outside_tag)]
    others = [at for at in labels if at not in spans]
    if (ner := _entity_column(grid, spans, request)) is not None:
        names[ner] = "ner"
    if (pos := _pos_column(grid, word, others, len(labels) == 1, request)) is not None:
        names[pos] = "pos"
    return names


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
    entities = [at for at in spans if not _is_chunks(grid.columns[at])]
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
            problem = f"{no_entity_tag(column, odd)} The file starts:\n{grid.first_rows()}"
            raise malformed(grid.origin, grid.lines[column.index(odd[0])], problem)
        return None
    return outer


def _pos_column(grid: Grid, word: int, others: list[int], is_only_label: bool, request: Request) -> int | None:
    columns = grid.columns
    if grid.header.get("pos") in others:
        return grid.header["pos"]
    if universal := [at for at in others if _upos_share(columns[at]) > 0.5]:
        return max(universal, key=lambda at: _upos_share(columns[at]))
    lemmas = [at for at in others if _resembles(columns[at], columns[word])]
    if is_only_label and others and not lemmas:
        return others[0]
    tags = [at for at in others if not _is_numbers(columns[at]) and not _is_features(columns[at])]
    # Beside other labels, a column has to look like parts of speech, unless the user says that there are some.
    likely = [at for at in tags if at not in lemmas and (request.names("pos") or _has_nouns_and_verbs(columns[at]))]
    if len(likely) == 1 and likely[0] == tags[0]:
        return likely[0]
    no_other_labels = len(others) == sum(not _is_placeholder(column) for column in columns[word + 1 :])
    if tags and (likely or no_other_labels) and request.may_use("pos"):
        raise grid.unclear(f"it is unclear which column, if any, holds parts of speech ({_numbered(tags)}).")
    return None


def _numbered(positions: Sequence[int]) -> str:
    return " or ".join(f"column {at + 1}" for at in positions)


def suggested_names(grid: Grid) -> list[str]:
    """The likeliest reading, to offer in a message. It is never acted on."""
    columns, names = [column[:_ROWS_TO_JUDGE] for column in grid.columns], [SKIP] * len(grid.columns)
    free = [at for at, column in enumerate(columns) if not _is_placeholder(column)] or [0]

    def give(name: str, candidates: Sequence[int]) -> None:
        if candidates:
            names[candidates[0]] = name
            free.remove(candidates[0])

    def variety(at: int) -> int:
        return len({cell for cell in columns[at] if any(map(str.isalpha, cell))})

    if len(free) > 1:
        give("split", [at for at in free if {cell.lower() for cell in columns[at]} <= set(SPLIT_VALUES)])
    if texts := [at for at in free if 2 * sum(" " in cell for cell in columns[at]) > len(columns[at])]:
        give("text", sorted(texts, key=lambda at: -sum(map(len, columns[at]))))
        give("label", sorted(free, key=lambda at: len(set(columns[at])) if len(set(columns[at])) > 1 else np.inf))
        return names
    most = max(map(variety, free))
    give("word", [at for at in free if variety(at) >= 0.8 * most])
    word, starts = names.index("word"), grid.starts[:_ROWS_TO_JUDGE]
    before = [at for at in free if at < word and _repeats(columns[at], starts)]
    give("document", [at for at in before if not _is_numbers(columns[at]) and starts[1:].any()])
    give("sentence", [at for at in before if at in free and not starts[1:].any()])
    give("ner", [at for at in free if at > word and holds_entity_tags(columns[at]) and not _is_chunks(columns[at])])
    tags = [at for at in free if at > word and not (_is_numbers(columns[at]) or holds_entity_tags(columns[at]))]
    tags = [at for at in tags if not _resembles(columns[at], columns[word])]
    give("pos", sorted(tags, key=lambda at: (-_upos_share(columns[at]), not _has_nouns_and_verbs(columns[at]))))
    return names


def _share(column: Column, test: "re.Pattern[str] | set[str]") -> float:
    counts = Counter(column[:_ROWS_TO_JUDGE])
    holds = test.__contains__ if isinstance(test, set) else test.fullmatch
    return sum(count for cell, count in counts.items() if holds(cell.upper())) / max(counts.total(), 1)


def _upos_share(column: Column) -> float:
    return _share(column, UPOS)


def _has_nouns_and_verbs(column: Column) -> bool:
    """Nearly every tag set starts their tags with N and V."""
    return _share(column, re.compile("[NV].*")) >= 0.1


def _is_features(column: Column) -> bool:
    return _share(column, re.compile(r"\w+=.*")) > 0.2


def _is_numbers(column: Column) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in set(column))


def _is_placeholder(column: Column) -> bool:
    return set(column) <= _PLACEHOLDERS or (_share(column, _PLACEHOLDERS) > 0.5 and not holds_entity_tags(column))


def _is_chunks(column: Column) -> bool:
    kinds = {tag[2:].upper() for tag in set(column) if tag[1:2] in ("-", "_")}
    return 2 * len(kinds & _CHUNKS) > len(kinds)


def _repeats(column: Column, starts: NDArray[np.bool_]) -> bool:
    """Whether most rows repeat the one above in their sentence, as the name of a document does."""
    inside = np.flatnonzero(~starts[:_ROWS_TO_JUDGE]).tolist()
    return len(inside) > 2 and sum(column[at] == column[at - 1] for at in inside) > 0.7 * len(inside)


def _resembles(column: Column, words: Column) -> bool:
    """Whether it holds forms of the words, such as their lemmas."""
    pairs = [(cell.casefold(), word.casefold()) for cell, word in zip(column[:_ROWS_TO_JUDGE], words, strict=False)]
    pairs = [(cell, word) for cell, word in pairs if len(word) > 1 and word.isalpha()]
    alike = sum(len(cell) > 1 and (cell in word or cell[:3] == word[:3]) for cell, word in pairs)
    return 2 * alike > len(pairs)

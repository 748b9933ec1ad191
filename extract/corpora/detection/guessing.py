"""Guess what each column holds, in a file that has a word on each row and no header.

A guess is made only where a single reading is plausible. Otherwise the error asks the user for `--columns`, unless no
task would use the unclear column. Columns are given by their index from 0 here, and numbered from 1 in messages.

A *task* is a probing task such as `pos`. `request.requires("pos")` says that the user named a task that reads that
column. `request.may_use("pos")` is also true if the user named no task. `--label-column` makes both false.
"""

from collections.abc import Sequence

import numpy as np

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.names import SKIP_COLUMN
from probestore.extract.corpora.detection import column_kinds as kinds
from probestore.extract.corpora.detection.grid import Grid
from probestore.extract.corpora.detection.tag_sets import (
    explain_invalid_entity_tags,
    explain_lack_of_outside_tag,
    find_invalid_entity_tags,
    has_span_prefix,
    holds_entity_tags,
    lacks_outside_tag,
)
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import build_line_error

_MIN_ROWS_TO_RECOGNISE_TAGS = 5


def guess_column_names(grid: Grid, request: ReadRequest) -> list[str]:
    """Return a name for each column: `word`, `pos`, `ner`, `sentence` or `index` (the word's number), or else `_`."""
    names = [SKIP_COLUMN] * len(grid.columns)
    word_column = 0
    if len(names) > 2 and kinds.holds_integers(grid.columns[0]):
        names[0] = _guess_numbering(grid)
        word_column = 1
    if not _could_hold_words(grid, word_column):
        raise grid.build_error(f"column {word_column + 1} does not seem to hold the words.")
    names[word_column] = "word"

    label_columns = _find_label_columns(grid, word_column)
    outside_tag = request.settings.outside_tag  # The corpus's own spelling of the tag O, if the user gave one.
    span_columns = [index for index in label_columns if holds_entity_tags(grid.columns[index], outside_tag)]
    entity_column = _guess_entity_column(grid, span_columns, request)
    if entity_column is not None:
        names[entity_column] = "ner"

    other_columns = [index for index in label_columns if index not in span_columns]
    pos_column = _guess_pos_column(grid, word_column, other_columns, request, has_one_label=len(label_columns) == 1)
    if pos_column is not None:
        names[pos_column] = "pos"
    return names


def _guess_numbering(grid: Grid) -> str:
    """Return "sentence" if the first column numbers the sentences, or "index" if it numbers each sentence's words."""
    numbers = np.array(grid.columns[0], np.int64)
    continues_block = ~grid.block_starts[1:]  # For each row after the first: whether no empty row precedes it.
    repeats_number = (np.diff(numbers) == 0) & continues_block
    if 2 * repeats_number.sum() > continues_block.sum():
        return "sentence"
    # A word's index repeats only after a sentence of a single word, and is then 0 or 1.
    if (numbers[1:][repeats_number] > 1).any():
        raise grid.build_error("column 1 could number its words or its sentences.")
    return "index"


def _could_hold_words(grid: Grid, index: int) -> bool:
    """Return whether a column can be the words: it holds no ids or tags, and no later column is more like words."""
    column = grid.columns[index]
    later_columns = grid.columns[index + 1 :]
    if len(later_columns) > 1 and (
        kinds.is_mostly_numbers(column) or kinds.repeats_within_sentences(column, grid.block_starts)
    ):
        return False
    holds_tags = len(column) >= _MIN_ROWS_TO_RECOGNISE_TAGS and kinds.holds_known_tags(column)
    if holds_tags and not any(map(kinds.holds_known_tags, later_columns)):
        return False
    return not any(kinds.is_more_like_words(later, column) for later in later_columns)


def _find_label_columns(grid: Grid, word_column: int) -> list[int]:
    """Return the columns after the words that hold more than placeholders, and that label words and not sentences."""
    later = [index for index in range(word_column + 1, len(grid.columns)) if not labels_sentences(grid, index)]
    if len(later) == 1 and not kinds.is_all_placeholders(grid.columns[later[0]]):
        return later  # The only column of labels is kept even if most of its cells are placeholders.
    return [index for index in later if not kinds.is_mostly_placeholders(grid.columns[index])]


def labels_sentences(grid: Grid, index: int) -> bool:
    """Return whether a column repeats one label, such as an intent, through each sentence."""
    column = grid.columns[index]
    return kinds.is_constant_within_sentences(column, grid.block_starts) and not kinds.holds_known_tags(column)


def _guess_entity_column(grid: Grid, span_columns: Sequence[int], request: ReadRequest) -> int | None:
    """Return which of the columns with tags such as `B-X` holds the named entities, or None.

    Raise if that is unclear or the tags are invalid, but only if a task may use them.
    """
    candidates = _find_entity_candidates(grid, span_columns, request)
    if not candidates:
        return None
    if not _is_first_candidate_clear(grid, candidates):
        if request.may_use("ner"):
            numbers = join_names(index + 1 for index in candidates)
            raise grid.build_error(f"columns {numbers} could each be the entity tags.")
        return None

    tags = grid.columns[candidates[0]]
    is_declared = request.requires("ner") or grid.header_positions.get("ner") == candidates[0]
    if not is_declared and lacks_outside_tag(tags, request.settings.outside_tag):
        if request.may_use("ner"):
            raise ProbestoreError(f"{grid.origin}: {explain_lack_of_outside_tag(tags, str(candidates[0] + 1))}")
        return None
    invalid_tags = find_invalid_entity_tags(tags, request.settings.outside_tag)
    if not invalid_tags:
        return candidates[0]
    if request.may_use("ner"):
        other_remedy = f", or probe them as plain classes with --label-column {candidates[0] + 1}"
        problem = explain_invalid_entity_tags(tags, invalid_tags, other_remedy)
        line_number = grid.line_numbers[tags.index(invalid_tags[0])]
        raise build_line_error(grid.origin, line_number, f"{problem} The file starts:\n{grid.format_first_rows()}")
    return None


def _find_entity_candidates(grid: Grid, span_columns: Sequence[int], request: ReadRequest) -> list[int]:
    """Return the span columns that could hold the named entities."""
    if grid.header_positions.get("ner") in span_columns:  # A CoNLL file may have a line that names this column.
        return [grid.header_positions["ner"]]
    candidates = [index for index in span_columns if not kinds.holds_chunks(grid.columns[index])]
    if not candidates and request.requires("ner"):
        candidates = list(span_columns)  # The user asked for `ner`, so accept even phrase tags such as B-NP.
    # A column that is all O is chosen only if no candidate marks any entity.
    with_entities = [index for index in candidates if any(map(has_span_prefix, grid.columns[index]))]
    return with_entities or candidates[:1]


def _is_first_candidate_clear(grid: Grid, candidates: Sequence[int]) -> bool:
    """Return whether the later candidates all repeat the first one, or all hold entities nested in the first one's."""
    first, *others = (grid.columns[index] for index in candidates)
    if all(other == first for other in others):
        return True
    # Nested entities lie within those of the first column, and cover fewer words.
    in_first = np.array([has_span_prefix(tag) for tag in first])
    for other in others:
        in_other = np.array([has_span_prefix(tag) for tag in other])
        if (in_other & ~in_first).any() or in_other.sum() == in_first.sum():
            return False
    return True


def _guess_pos_column(
    grid: Grid, word_column: int, candidates: Sequence[int], request: ReadRequest, has_one_label: bool
) -> int | None:
    """Return which of the candidate columns holds the parts of speech, or None.

    Raise if that is unclear, but only if a task may use them. `has_one_label` says whether the file has only one
    column of labels, of any kind.
    """
    columns = grid.columns
    if grid.header_positions.get("pos") in candidates:
        return grid.header_positions["pos"]
    upos_columns = [index for index in candidates if kinds.holds_upos(columns[index])]
    if upos_columns:
        return max(upos_columns, key=lambda index: kinds.measure_upos_share(columns[index]))
    lemma_columns = [index for index in candidates if kinds.holds_forms_of(columns[index], columns[word_column])]
    if has_one_label and candidates and not lemma_columns:
        return candidates[0]

    # `holds_grammar` finds a treebank's heads, dependency relations and morphological features.
    tag_columns = [index for index in candidates if not kinds.holds_grammar(columns[index])]
    if not tag_columns:
        return None
    likely_columns = [index for index in tag_columns if index not in lemma_columns]
    # Beside other labels, a column has to look like parts of speech, unless the user asked for `pos`.
    if not request.requires("pos"):
        likely_columns = [index for index in likely_columns if kinds.looks_like_pos(columns[index])]
    if likely_columns == [tag_columns[0]]:
        return tag_columns[0]

    # A file with entity tags, and nothing like parts of speech, is simply a corpus of entities.
    outside_tag = request.settings.outside_tag
    has_entities = any(holds_entity_tags(column, outside_tag) for column in columns[word_column + 1 :])
    if (likely_columns or not has_entities) and request.may_use("pos"):
        choices = " or ".join(f"column {index + 1}" for index in tag_columns)
        raise grid.build_error(f"it is unclear which column, if any, holds parts of speech ({choices}).")
    return None

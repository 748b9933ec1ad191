"""Find a corpus's malformed dependency trees, while it is still known which file and sentence each is in.

A malformed tree is not an error at once, because only the tasks that need trees have to stop. The faults are recorded
with the text, and `loading.py` decides what to do about them.

A word's *head* is the number of its parent in the tree, or 0 for the root. A *piece* is what was read from one file for
one language and split, and its `parsed` holds the tables of sentences and words.
"""

from dataclasses import replace

import pandas as pd

from probestore.common.spellings import find_column
from probestore.core.tasks.grammar import HEAD, id_faults, tree_faults
from probestore.extract.corpora.parsed_text import ParsedText
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.text_files import format_excerpt
from probestore.store.records import stored_label_name

_FAULTS_SHOWN = 3


def with_tree_faults(piece: Piece) -> Piece:
    """Return the piece, with a message in `parsed.tree_faults` for each sentence whose heads do not form a tree."""
    parsed = piece.parsed
    if parsed.words is None or HEAD not in parsed.words:
        return piece
    faults = _find_faults(parsed.words) | dict(parsed.tree_faults)  # Parsing may have found some already.

    # These messages are saved with the results, which may be shared, so they give a file's name without its folder.
    file = piece.name if piece.paths else piece.origin
    id_column = find_column(parsed.sentences, "sent_id")
    messages = {}
    for number, fault in sorted(faults.items()):
        name = _name_sentence(parsed.sentences.iloc[number], id_column)
        messages[number] = f"{file}, sentence {number + 1} ({name}) is no tree: {fault}"
    return replace(piece, parsed=replace(parsed, tree_faults=messages))


def _find_faults(words: pd.DataFrame) -> dict[int, str]:
    """Return what is wrong with each sentence's heads, or with the word ids that they refer to, by sentence number."""
    faults = tree_faults(words)
    id_column = find_column(words, stored_label_name("id"))  # A word's own id is kept as `id_label`.
    if id_column:
        is_in_unparsed_sentence = words[HEAD].isin(["", "_"]).groupby(words["sentence"]).transform("all")
        parsed_words = words[~is_in_unparsed_sentence]
        faults |= id_faults(parsed_words["sentence"], parsed_words[id_column])
    return faults


def _name_sentence(sentence: pd.Series, id_column: str | None) -> str:
    """Return a sentence's id or, if it has none, the start of its text."""
    if id_column and sentence[id_column]:
        return format_excerpt(sentence[id_column], 80)
    return f"“{format_excerpt(sentence['text'], 50)}”"


def describe_tree_faults(parsed: ParsedText) -> str:
    """Return one message that gives a text's first few malformed trees, or "" if it has none."""
    faults = list(parsed.tree_faults.values())
    if not faults:
        return ""
    message = ". ".join(faults[:_FAULTS_SHOWN]) + "."
    if len(faults) > _FAULTS_SHOWN:
        message += f" There are {len(faults) - _FAULTS_SHOWN:,} more."
    return f"{message} Correct the file, and extract it again."

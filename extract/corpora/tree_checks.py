"""Finding the malformed trees of a corpus, while it is still known which file they are in."""

from dataclasses import replace
from pathlib import Path

from probestore.common.spellings import find_column
from probestore.core.tasks.grammar import HEAD, id_faults, tree_faults
from probestore.extract.corpora.document import Document
from probestore.extract.corpora.sources import Piece
from probestore.extract.corpora.text_files import shown
from probestore.store.records import label_name


def with_trees_checked(piece: Piece) -> Piece:
    """The piece, with each fault of its trees in words that say where it is."""
    document = piece.document
    if document.words is None or HEAD not in document.words:
        return piece
    words, faults = document.words, tree_faults(document.words)
    if word_ids := find_column(words, label_name("id")):
        labelled = words[~words[HEAD].isin(["", "_"]).groupby(words["sentence"]).transform("all")]
        faults |= id_faults(labelled["sentence"], labelled[word_ids])
    faults = dict(sorted((faults | dict(document.tree_faults)).items()))
    ids = find_column(document.sentences, "sent_id")
    # A store keeps this, and is shared, so it names no folder.
    file = piece.name if Path(piece.origin).is_file() else piece.origin
    for number, fault in faults.items():
        sentence = document.sentences.iloc[number]
        named = shown(sentence[ids], 80) if ids and sentence[ids] else f"“{shown(sentence['text'], 50)}”"
        faults[number] = f"{file}, sentence {number + 1} ({named}) is no tree: {fault}"
    return replace(piece, document=replace(document, tree_faults=faults))


def tree_fault(document: Document) -> str:
    """Its first few faults as a message, or "" if it has none."""
    faults = list(document.tree_faults.values())
    more = f" There are {len(faults) - 3:,} more." if faults[3:] else ""
    return f"{'. '.join(faults[:3])}.{more} Correct the file, and extract it again." if faults else ""

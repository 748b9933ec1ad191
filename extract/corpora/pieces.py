"""Checking the pieces that a source gives, and parting them into one for each language and split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import warn
from probestore.core.resources.names import SPLIT_VALUES, SPLITS
from probestore.extract.corpora.document import Document
from probestore.extract.corpora.sources import Piece
from probestore.extract.corpora.text_files import MOST_TEXT_CHARACTERS, shown

_LONGEST_LIKELY_SENTENCE = 1000  # In words.
_FEWEST_TO_JUDGE = 6
_NUMBER = r"[\d.,: -]*\d[\d.,: -]*"


def numbered(pieces: Sequence[Piece]) -> list[Piece]:
    """With each row's position, counted through train, dev and test."""
    order = [None, *SPLITS]
    counted: Counter[str] = Counter()
    found = list(pieces)
    for at, piece in sorted(enumerate(pieces), key=lambda entry: order.index(entry[1].split)):
        positions = {unit: counted[unit] + np.arange(size) for unit, size in piece.document.sizes.items()}
        found[at] = replace(piece, document=replace(piece.document, positions=positions))
        counted.update(piece.document.sizes)
    return found


def divided(pieces: Sequence[Piece], check: bool) -> list[Piece]:
    return [part for piece in _aligned(pieces) for part in _divide(_checked(piece) if check else piece)]


def require_language(piece: Piece, runs_words: bool) -> None:
    """Refuse text that cannot be language, which a wrong column or a corpus shipped without its text gives."""
    words = piece.document.words
    if words is not None and not runs_words and _has_own_text(piece.document):
        words = None
    texts = (piece.document.sentences if words is None else words)["text"]
    if reason := _why_no_language(texts, "sentence" if words is None else "word"):
        raise ProbestoreError(
            f"{piece.origin} holds no language: {reason}. It was read as {piece.document.layout}, and starts: "
            f"{shown(' '.join(texts[:12]))}. Name the column that holds the text with --columns or --text-column, or "
            "restore the text if the corpus came without it."
        )
    if words is None:
        return
    sentences = (words["text"] == "_").groupby(words["sentence"]).agg(["all", "size"])
    if blank := (sentences["all"] & (sentences["size"] > 1)).sum():
        warn(f"{piece.origin}: {blank} of its sentences have only `_` for words. Restore their text, or remove them.")
    if (longest := sentences["size"].max()) > _LONGEST_LIKELY_SENTENCE:
        warn(f"{piece.origin}: one sentence has {longest:,} words. Check that a blank line ends each.")


def _has_own_text(document: Document) -> bool:
    """Whether its sentences hold more than its words do, as a treebank's `# text` may."""
    letters = [set("".join(table["text"][:200])) - {" "} for table in document.tables()]
    return len(letters[0]) > len(letters[1])


def _checked(piece: Piece) -> Piece:
    lengths = piece.document.sentences["text"].str.len()
    if not lengths.any():
        raise ProbestoreError(f"{piece.origin} is empty: it holds no sentences. Fill it, or remove it.")
    if not (lengths.all() or piece.document.by_line):
        warn(
            f"{piece.origin}: {(lengths == 0).sum()} of its texts are empty, and count as wrong where they are scored."
        )
    if lengths.max() > MOST_TEXT_CHARACTERS:
        raise ProbestoreError(
            f"{piece.origin}: text {lengths.argmax() + 1} has {lengths.max():,} characters, over the limit of "
            f"{MOST_TEXT_CHARACTERS:,}. Divide it; in a CoNLL file, put a blank line after each sentence."
        )
    return piece


def _aligned(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Number the lines of line-aligned files, so that translations share an id."""
    yield from (piece for piece in pieces if not piece.document.by_line)
    for split in dict.fromkeys(piece.split for piece in pieces if piece.document.by_line):
        files = [piece for piece in pieces if piece.document.by_line and piece.split == split]
        filled = [(piece.document.sentences["text"] != "").to_numpy() for piece in files]
        if len({int(lines.sum()) for lines in filled}) == 1 and len({len(lines) for lines in filled}) > 1:
            files = [
                replace(piece, document=piece.document.select(keep)) for piece, keep in zip(files, filled, strict=True)
            ]
            filled = [lines[lines] for lines in filled]
        if len({len(lines) for lines in filled}) > 1:
            counts = listing(f"{piece.origin} has {len(lines)}" for piece, lines in zip(files, filled, strict=True))
            raise ProbestoreError(f"Line-aligned files need equally many lines, but {counts}.")
        # A line that is blank in one file alone is a missing translation.
        ids = [f"{split or 'line'}-{number}" for number in np.cumsum(np.any(filled, axis=0))]
        for piece, keep in zip(files, filled, strict=True):
            numbered = replace(piece.document, sentences=piece.document.sentences.assign(id=ids))
            yield replace(piece, document=numbered.select(keep))


def _divide(piece: Piece) -> Iterator[Piece]:
    """Part a table by its own language and split columns."""
    sentences = piece.document.sentences
    if "language" not in sentences and "split" not in sentences:
        yield piece
        return
    languages = sentences.get("language", pd.Series(piece.language, sentences.index))
    if (languages == "").any():
        raise ProbestoreError(f"{piece.origin}: row {(languages == '').argmax() + 1} has no language. Fill it in.")
    languages = languages.groupby(languages.str.casefold()).transform("first")
    splits = pd.Series(piece.split or "", sentences.index)
    if "split" in sentences and not piece.split:
        splits = sentences["split"].str.lower().map(SPLIT_VALUES)
        if splits.isna().any():
            odd = sentences["split"][splits.isna()].iloc[0]
            raise ProbestoreError(f"{piece.origin}: the split '{odd}' is unknown. Use train, dev or test.")
    plain = replace(piece.document, sentences=sentences.drop(columns=["language", "split"], errors="ignore"))
    for language, split in dict.fromkeys(zip(languages, splits, strict=True)):
        keep = ((languages == language) & (splits == split)).to_numpy()
        yield replace(piece, language=language, split=split or None, document=plain.select(keep))


def _why_no_language(texts: pd.Series, unit: str) -> str:
    """Why words or sentences cannot be language; "" if they can."""
    counts = texts.value_counts().drop("", errors="ignore")
    spellings, total = counts.index.astype("str"), counts.sum()
    if unit == "word" and len(broken := spellings[spellings.str.contains("[\t\n]")]):
        return f"the word {broken[0][:40]!r} has a tab or a line end in it"
    if total > 1 and 2 * counts[spellings.str.fullmatch("[_ ]+")].sum() > total:
        return f"its {unit}s are `_`"
    if total < _FEWEST_TO_JUDGE:
        return ""
    if counts[spellings.str.fullmatch(_NUMBER)].sum() > 0.9 * total:
        return f"its {unit}s are numbers"
    return f"every {unit} is {spellings[0][:40]!r}" if len(counts) == 1 and " " not in spellings[0] else ""

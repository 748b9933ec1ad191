"""Check that what was read from a file is usable text, and not empty, enormous, or a column of ids or placeholders.

A file that was read in the wrong way often still gives a table. These checks stop it before a model runs on it.

Each check takes a *piece*: what was read from one file. Its `origin` names the file, and its `parsed` holds a table of
sentences and perhaps one of words. A *placeholder* is the `_` that stands where a corpus's text was removed.
"""

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, warn
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.text_files import MAX_TEXT_CHARACTERS, format_excerpt
from probestore.store.records import SECOND_TEXT, has_target_words

_MAX_LIKELY_SENTENCE_WORDS = 1000
_MIN_TEXTS_TO_JUDGE = 6
_MAX_SHARE_OF_NUMBERS = 0.9  # A column with a greater proportion of numbers is not text.
_NUMBER = r"[\d.,: -]*\d[\d.,: -]*"  # Dates and times match too.
_TEXTS_SHOWN = 12
_ROWS_TO_COMPARE = 200


def check_text_lengths(piece: Piece) -> None:
    """Raise if a file holds no text, or a text that is too long. Warn if some of its texts are empty."""
    sentences = piece.parsed.sentences
    if sentences.empty or (piece.parsed.is_plain_text and (sentences["text"] == "").all()):
        raise ProbestoreError(f"{piece.origin} is empty: it holds no sentences. Fill it, or remove it.")
    for column in ("text", SECOND_TEXT):
        if column in sentences:
            _check_lengths(piece, sentences[column].str.len(), column.replace("_", " "))
    refuse_long_texts(piece)


def _check_lengths(piece: Piece, lengths: pd.Series, what: str) -> None:
    """Check the lengths of one column's texts. `what` is "text" or "second text"."""
    if not lengths.any():
        raise ProbestoreError(
            f"{piece.origin} has {counted(len(lengths), 'row')}, but its column of {what} is empty. It was read as "
            f"{piece.parsed.layout}. Name another with --text-column, or restore the text."
        )
    if not lengths.all() and not piece.parsed.is_plain_text:
        empty_count = (lengths == 0).sum()
        warn(f"{piece.origin}: {empty_count} of its {what}s are empty, and count as wrong where they are scored.")


def refuse_long_texts(piece: Piece) -> None:
    """Raise if a text, or the second text of a pair, is over the limit."""
    for column, texts in piece.parsed.sentences.filter(["text", SECOND_TEXT]).items():
        lengths = texts.str.len()
        if lengths.max() > MAX_TEXT_CHARACTERS:
            raise ProbestoreError(
                f"{piece.origin}: {str(column).replace('_', ' ')} {lengths.argmax() + 1} has {lengths.max():,} "
                f"characters, over the limit of {MAX_TEXT_CHARACTERS:,}. Divide it; in a CoNLL file, put a blank line "
                "after each sentence."
            )


def check_is_language(piece: Piece, runs_words: bool) -> None:
    """Raise if a piece's text cannot be natural language, and warn of sentences that look wrong.

    This happens when the wrong column was read, or when a corpus is distributed without its text. `runs_words` says
    whether the model will be given the words. The words are checked if there are any, with one exception: the model
    will be given the sentences, and those hold text that the words lack, as in a treebank whose words are all `_`.
    Target words are judged by their sentences, since they may all be one word.
    """
    sentences = piece.parsed.sentences
    words = piece.parsed.words
    if SECOND_TEXT in sentences:
        _raise_unless_language(piece, sentences[SECOND_TEXT], "second text")
    if words is None or has_target_words(words) or (not runs_words and _have_text_beyond_words(sentences, words)):
        _raise_unless_language(piece, sentences["text"], "sentence")
    else:
        _raise_unless_language(piece, words["text"], "word")
        _warn_of_odd_sentences(piece.origin, words)


def _have_text_beyond_words(sentences: pd.DataFrame, words: pd.DataFrame) -> bool:
    """Return whether the sentences hold text that the words lack, as a treebank's `# text` lines may."""
    return _count_distinct_characters(sentences) > _count_distinct_characters(words)


def _count_distinct_characters(table: pd.DataFrame) -> int:
    """Count the distinct characters, apart from the space, in the text of a table's first rows."""
    return len(set("".join(table["text"][:_ROWS_TO_COMPARE])) - {" "})


def _raise_unless_language(piece: Piece, texts: pd.Series, unit: str) -> None:
    """Raise if `texts`, which are the piece's words or its sentences, cannot be natural language."""
    reason = _explain_why_not_language(texts, unit)
    if reason:
        raise ProbestoreError(
            f"{piece.origin} holds no language: {reason}. It was read as {piece.parsed.layout}, and starts: "
            f"{format_excerpt(' '.join(texts[:_TEXTS_SHOWN]))}. Name the column that holds the text with --columns or "
            "--text-column, or restore the text if the corpus came without it."
        )


def _explain_why_not_language(texts: pd.Series, unit: str) -> str:
    """Return why these words or sentences cannot be natural language, or "" if they can be."""
    counts = texts.value_counts().drop("", errors="ignore")
    distinct = counts.index.astype("str")
    total = counts.sum()
    if unit == "word":
        broken_words = distinct[distinct.str.contains("[\t\n]")]
        if len(broken_words):
            return f"the word {broken_words[0][:40]!r} has a tab or a line end in it"
    placeholder_count = counts[distinct.str.fullmatch("[_ ]+")].sum()
    if total > 1 and 2 * placeholder_count > total:
        return f"its {unit}s are `_`"
    if total < _MIN_TEXTS_TO_JUDGE:
        return ""
    if counts[distinct.str.fullmatch(_NUMBER)].sum() > _MAX_SHARE_OF_NUMBERS * total:
        return f"its {unit}s are numbers"
    if len(distinct) == 1 and " " not in distinct[0]:
        return f"every {unit} is {distinct[0][:40]!r}"
    return ""


def _warn_of_odd_sentences(origin: str, words: pd.DataFrame) -> None:
    """Warn of sentences whose words are all `_`, and of a sentence so long that blank lines are probably missing."""
    is_placeholder_by_sentence = (words["text"] == "_").groupby(words["sentence"])
    lengths = is_placeholder_by_sentence.size()
    blank_count = (is_placeholder_by_sentence.all() & (lengths > 1)).sum()
    if blank_count:
        warn(f"{origin}: {blank_count} of its sentences have only `_` for words. Restore their text, or remove them.")
    if lengths.max() > _MAX_LIKELY_SENTENCE_WORDS:
        warn(f"{origin}: one sentence has {lengths.max():,} words. Check that a blank line ends each.")

"""Divide plain sentences into words, as the corpus that a probe was trained on has them."""

import re
import unicodedata
from collections.abc import Container, Iterable
from dataclasses import replace

from probestore.extract.corpora.parsed_text import ParsedText, build_parsed_text
from probestore.store.records import AS_WRITTEN

_AT_WORDSPACE = re.compile(r"(?<=[^፡]፡)(?=\w)")  # Ge'ez script may have this mark in place of a space.
# Unicode counts these as punctuation, but they start or end words: Hausa's 'yan, Igbo's n', a hashtag or a handle.
_PARTS_OF_WORDS = "'‘’#@"


def list_punctuated_words(words: Iterable[str]) -> set[str]:
    """Return those of a corpus's words that start or end in punctuation, such as the abbreviation `Dkt.`."""
    return {word for word in words if word and (_is_punctuation(word[0]) or _is_punctuation(word[-1]))}


def add_words(parsed: ParsedText, whole_words: Container[str], keeps_spacing: bool) -> ParsedText:
    """Return the text with a table of words: what spaces separate, with the punctuation at its edges set apart.

    `whole_words` keep their punctuation. With `keeps_spacing` the model reads each sentence as it is written, and
    otherwise with a space after every word. An empty sentence gets one empty word, so that it still has a row.
    """
    numbers: list[int] = []
    words: list[str] = []
    as_written: list[str] = []
    for number, text in enumerate(parsed.sentences["text"]):
        for piece in text.split() or [""]:
            parts = []
            for word in _AT_WORDSPACE.split(piece):
                parts += _split_off_punctuation(word, whole_words)
            numbers += [number] * len(parts)
            words += parts
            as_written += [*parts[:-1], parts[-1] + " "]
    columns = {"sentence": numbers, "text": words} | ({AS_WRITTEN: as_written} if keeps_spacing else {})
    return replace(parsed, words=build_parsed_text({}, columns).words)


def _split_off_punctuation(piece: str, whole_words: Container[str]) -> list[str]:
    """Return a word and each mark around it. A run of one mark, such as `...`, stays together."""
    before: list[str] = []
    after: list[str] = []
    while len(set(piece)) > 1 and piece not in whole_words:
        if _is_punctuation(piece[0]):
            rest = piece.lstrip(piece[0])
            before.append(piece.removesuffix(rest))
        elif _is_punctuation(piece[-1]):
            rest = piece.rstrip(piece[-1])
            after.append(piece.removeprefix(rest))
        else:
            break
        piece = rest
    return [*before, piece, *reversed(after)]


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P") and character not in _PARTS_OF_WORDS

"""Count the bytes of a text that a tokenizer hides from its model, which then need not predict them.

An unknown token hides the characters that it stands for. A tokenizer may also drop characters, or strip their accents
and tone marks. If that cost nothing, the tokenizer that destroyed the most text would get the fewest bits.
"""

import unicodedata
from dataclasses import dataclass

import numpy as np

from probestore.extract.likelihood.tokenised import TokenisedTexts
from probestore.extract.models.tokenizers.alignment import Indices, is_visible
from probestore.extract.models.tokenizers.subwords import Subwords


@dataclass(frozen=True)
class HiddenText:
    """What a tokenizer hides of some texts. The arrays have a count of UTF-8 bytes for each word."""

    unknown_bytes: Indices
    dropped_bytes: Indices
    ignores_case: bool


def find_hidden_text(tokenised: TokenisedTexts) -> HiddenText:
    """Count each word's bytes under unknown tokens, and those that are dropped. No byte counts as both."""
    subwords = tokenised.subwords
    alignment = tokenised.alignment
    characters = set("".join(text.text for text in tokenised.texts))
    bytes_dropped_from = {char: _count_dropped_bytes(char, subwords) for char in characters if is_visible(char)}
    damaged_characters = {char for char, count in bytes_dropped_from.items() if count}
    unknown_tokens = tokenised.split_by_text(alignment.ids == subwords.tokenizer.unk_token_id)

    unknown_bytes = np.zeros(len(alignment.start), np.int64)
    dropped_bytes = np.zeros(len(alignment.start), np.int64)
    for number, text in enumerate(tokenised.texts):
        tokens = alignment.sentence_edges[number] + np.flatnonzero(unknown_tokens[number])
        if not len(tokens) and damaged_characters.isdisjoint(text.text):
            continue
        is_unknown = np.zeros(len(text.text), bool)
        for token in tokens:
            span = _locate_token(tokenised, token)
            is_unknown[span] = text.text[span].strip() != subwords.tokenizer.unk_token  # Spelt out, it hides nothing.
        # A part is a word, or a multiword token, whose bytes then go to its first word.
        parts = np.searchsorted(text.ends, np.arange(len(text.text)), "right").clip(max=len(text.parts) - 1)
        words = alignment.word_edges[number] + np.searchsorted(text.part_of_word, parts)
        sizes = np.array([0 if char.isspace() else len(char.encode()) for char in text.text])
        dropped_sizes = np.array([bytes_dropped_from.get(char, 0) for char in text.text])
        np.add.at(unknown_bytes, words, sizes * is_unknown)
        np.add.at(dropped_bytes, words, dropped_sizes * ~is_unknown)

    capitals = [char for char in characters if char != char.lower()]
    ignores_case = any(_look_alike(char, char.lower(), subwords) for char in capitals)
    return HiddenText(unknown_bytes, dropped_bytes, ignores_case)


def _locate_token(tokenised: TokenisedTexts, token: int) -> slice:
    """Return the characters of its text that a token covers. If the tokenizer does not tell, they are its word's."""
    alignment = tokenised.alignment
    if alignment.offsets is not None:
        return slice(*alignment.offsets[token])
    number = tokenised.text_of_token[token]
    text = tokenised.texts[number]
    part = text.part_of_word[tokenised.word_of_token[token] - alignment.word_edges[number]]
    return slice(text.ends[part] - len(text.parts[part]), text.ends[part])


def _count_dropped_bytes(char: str, subwords: Subwords) -> int:
    """Return how many of a character's bytes never reach the model: all, those of its marks, or none.

    Tokenizers drop text in many ways, so this goes by the ids that they give, and not by their settings.
    """
    size = len(char.encode())
    if _look_alike(char, char * 2, subwords):
        return size
    letters = [part for part in unicodedata.normalize("NFD", char) if not unicodedata.category(part).startswith("M")]
    without_marks = unicodedata.normalize("NFC", "".join(letters))
    has_marks = without_marks not in ("", unicodedata.normalize("NFC", char))
    if has_marks and _look_alike(char, without_marks, subwords):
        return max(1, size - len(without_marks.encode()))
    return 0


def _look_alike(one: str, other: str, subwords: Subwords) -> bool:
    """Return whether two strings get the same tokens, none of which is the unknown one."""
    ids, other_ids = subwords.encode_words([one, other])
    return list(ids) == list(other_ids) and subwords.tokenizer.unk_token_id not in ids

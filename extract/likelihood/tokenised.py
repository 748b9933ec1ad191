"""`TokenisedTexts`: the tokens of some texts, and which word each token belongs to.

The tokens of all the texts stand end to end in an `Alignment`, and so do the words. A word is one of the corpus's if it
is divided into words, and otherwise what stands between spaces.
"""

from functools import cached_property

import numpy as np

from probestore.extract.models.encoder import Block
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.spans import locate_words
from probestore.extract.models.tokenizers.subwords import Subwords


class TokenisedTexts:
    """A block of texts, tokenised whole and without special tokens."""

    def __init__(self, block: Block, subwords: Subwords) -> None:
        self.subwords = subwords
        self.texts = locate_words(block)
        self.alignment = subwords.align(block)
        self._block = block

    @property
    def words(self) -> list[str]:
        """The words of all the texts."""
        words_by_text = self._block.sentences if self._block.unit == "word" else [text.parts for text in self.texts]
        return [word for words in words_by_text for word in words]

    @cached_property
    def text_of_token(self) -> Indices:
        return np.repeat(np.arange(len(self.texts)), np.diff(self.alignment.sentence_edges))

    @cached_property
    def text_of_word(self) -> Indices:
        return np.repeat(np.arange(len(self.texts)), np.diff(self.alignment.word_edges))

    @cached_property
    def word_of_token(self) -> Indices:
        """Each token's word. One that words share goes to the first, and one after a text's last word to that word."""
        alignment = self.alignment
        words = np.searchsorted(np.maximum.accumulate(alignment.stop), np.arange(len(alignment.ids)), "right")
        last_word_of_text = alignment.word_edges[1:] - 1
        return np.minimum(words, last_word_of_text[self.text_of_token])

    def split_by_text(self, values_by_token: Indices) -> list[Indices]:
        """Return each text's share of an array that has a value for each token."""
        return np.split(values_by_token, self.alignment.sentence_edges[1:-1])

    def find_word_starts(self) -> list[Indices]:
        """Return, for each text, the positions of the tokens that start a word for masking.

        As in Kauf and Ivanova (2023), those words are the tokenizer's own, so BERT's end at punctuation. They also end
        at every space, since some tokenizers take a whole text for one word. The corpus's words play no part.
        """
        ids_by_text = self.split_by_text(self.alignment.ids)
        words_by_text = self.split_by_text(self.word_of_token - self.alignment.word_edges[self.text_of_token])
        starts_by_text = []
        for text, ids, words in zip(self.texts, ids_by_text, words_by_text, strict=True):
            spaces_before_part = np.concatenate([[0], np.cumsum(~text.joins_next)])
            follows_space = np.diff(spaces_before_part[text.part_of_word[words]], prepend=-1) != 0
            starts_own_word = np.diff(self._number_tokenizer_words(text.text, ids), prepend=-1) != 0
            starts_by_text.append(np.flatnonzero(follows_space | starts_own_word))
        return starts_by_text

    def _number_tokenizer_words(self, text: str, ids: Indices) -> Indices:
        """Return the number of the tokenizer's own word for each of a text's `ids`, or zeros if it does not tell."""
        tokenizer = self.subwords.tokenizer
        if tokenizer.is_fast:
            for as_read in (text, f" {text}"):  # A template may end with a space.
                encoding = tokenizer(as_read, add_special_tokens=False)
                if encoding["input_ids"] == ids.tolist():  # They differ if a SentencePiece file gave the ids.
                    return np.array(encoding.word_ids(), np.int64)
        return np.zeros(len(ids), np.int64)

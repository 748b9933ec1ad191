"""Build a language model's inputs, so that each token of a text is predicted exactly once.

- A causal model reads the text after its start token, and predicts each token from those before it.
- A masked model reads the text once for each token. That token and the rest of its word are masked, so that a word's
  later subwords do not give its earlier ones away (Kauf and Ivanova 2023).

A *window* is as much of a long text as fits in one input.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from probestore.core.tasks.scored_text import CAUSAL
from probestore.extract.likelihood.tokenised import TokenisedTexts
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.subwords import Subwords


@dataclass(frozen=True)
class Input:
    """One input of the model, and what it is to predict."""

    ids: Indices
    positions: Indices  # Where in `ids` the predictions are made.
    tokens: Indices  # What is predicted at each position, as an index among the tokens of all the texts.


class Inputs:
    """The inputs that score some texts. Iterating builds them one by one, since a masked model needs very many.

    Texts with the same tokens are run once, so that they get exactly the same bits.

    Attributes
    ----------
    source_of_token
        For each token, the one that is predicted in its place: itself, or its like in an earlier text.
    """

    def __init__(self, tokenised: TokenisedTexts, scoring: str) -> None:
        self._subwords = tokenised.subwords
        self._scoring = scoring
        self._distinct_texts: list[tuple[int, Indices, Indices]] = []  # Each one's first token, ids and word starts.
        alignment = tokenised.alignment
        self.source_of_token = np.arange(len(alignment.ids))

        ids_by_text = tokenised.split_by_text(alignment.ids)
        no_word_starts = [np.zeros(0, np.int64)] * len(ids_by_text)
        word_starts_by_text = no_word_starts if scoring == CAUSAL else tokenised.find_word_starts()
        first_token_by_content: dict[tuple[bytes, bytes], int] = {}
        for first, ids, word_starts in zip(alignment.sentence_edges, ids_by_text, word_starts_by_text, strict=False):
            content = (ids.tobytes(), word_starts.tobytes())
            if content not in first_token_by_content:
                first_token_by_content[content] = first
                self._distinct_texts.append((first, ids, word_starts))
            self.source_of_token[first : first + len(ids)] = first_token_by_content[content] + np.arange(len(ids))

    @property
    def prediction_count(self) -> int:
        return sum(len(ids) for _, ids, _ in self._distinct_texts)

    def __iter__(self) -> Iterator[Input]:
        for first, ids, word_starts in self._distinct_texts:
            if self._scoring == CAUSAL:
                yield from _make_causal_inputs(ids, first, self._subwords)
            else:
                yield from _make_masked_inputs(ids, first, word_starts, self._subwords)


def _make_causal_inputs(ids: Indices, first_token: int, subwords: Subwords) -> Iterator[Input]:
    """Yield a text's windows. Each starts halfway through the one before, and predicts only its new tokens."""
    window = subwords.max_text_tokens
    start = 0
    predicted = 0  # How many tokens the earlier windows have predicted.
    while predicted < len(ids):
        stop = min(start + window, len(ids))
        targets = np.arange(predicted, stop)
        # A token is predicted at the position before its own, so the last need not be read.
        window_ids = np.concatenate([subwords.prefix, ids[start : stop - 1]])
        yield Input(window_ids, targets - start + len(subwords.prefix) - 1, first_token + targets)
        predicted = stop
        start += max(1, window // 2)


def _make_masked_inputs(ids: Indices, first_token: int, word_starts: Indices, subwords: Subwords) -> Iterator[Input]:
    """Yield an input for each token. In a long text, the window is centred on that token as far as the text allows."""
    window = min(subwords.max_text_tokens, len(ids))
    prefix = np.array(subwords.prefix, np.int64)
    suffix = np.array(subwords.suffix, np.int64)
    mask_id = subwords.tokenizer.mask_token_id
    word_stops = np.append(word_starts[1:], len(ids))
    for word_start, word_stop in zip(word_starts, word_stops, strict=False):
        for target in range(word_start, word_stop):
            start = min(max(0, target - window // 2), len(ids) - window)
            masked = ids[start : start + window].copy()
            masked[target - start : word_stop - start] = mask_id
            position = len(prefix) + target - start
            yield Input(
                np.concatenate([prefix, masked, suffix]), np.array([position]), np.array([first_token + target])
            )

"""Build a language model's inputs, so that each token of a text is predicted exactly once.

- A causal model reads the text after its start token, and predicts each token from those before it.
- A masked model reads the text once for each token. That token and the rest of its word are masked, so that a word's
  later subwords do not give its earlier ones away (Kauf and Ivanova 2023).

A *window* is as much of a long text as fits in one input. Any template stands around each window, and is not predicted.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from probestore.core.tasks.scored_text import CAUSAL
from probestore.extract.likelihood.tokenised import TokenisedTexts
from probestore.extract.models.tokenizers.alignment import Frame, Indices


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
        self._tokenised = tokenised
        self._scoring = scoring
        self._distinct_texts: list[tuple[int, Indices, Indices]] = []  # Each one's number, ids and word starts.
        alignment = tokenised.alignment
        self.source_of_token = np.arange(len(alignment.ids))

        ids_by_text = tokenised.split_by_text(alignment.ids)
        no_word_starts = [np.zeros(0, np.int64)] * len(ids_by_text)
        word_starts_by_text = no_word_starts if scoring == CAUSAL else tokenised.find_word_starts()
        first_token_by_content: dict[tuple[bytes, bytes, Frame], int] = {}
        for text, (ids, word_starts) in enumerate(zip(ids_by_text, word_starts_by_text, strict=True)):
            first = alignment.sentence_edges[text]
            frame = tokenised.subwords.find_frame(alignment, text, first, first + len(ids))
            content = (ids.tobytes(), word_starts.tobytes(), frame)
            if content not in first_token_by_content:
                first_token_by_content[content] = first
                self._distinct_texts.append((text, ids, word_starts))
            self.source_of_token[first : first + len(ids)] = first_token_by_content[content] + np.arange(len(ids))

    @property
    def prediction_count(self) -> int:
        return sum(len(ids) for _, ids, _ in self._distinct_texts)

    def __iter__(self) -> Iterator[Input]:
        for text, ids, word_starts in self._distinct_texts:
            if self._scoring == CAUSAL:
                yield from _make_causal_inputs(self._tokenised, text, ids)
            else:
                yield from _make_masked_inputs(self._tokenised, text, ids, word_starts)


def _make_causal_inputs(tokenised: TokenisedTexts, text: int, ids: Indices) -> Iterator[Input]:
    """Yield a text's windows. Each starts halfway through the one before, and predicts only its new tokens."""
    subwords, alignment = tokenised.subwords, tokenised.alignment
    first_token = alignment.sentence_edges[text]
    window = subwords.find_room(alignment, text)
    start = 0
    predicted = 0  # How many tokens the earlier windows have predicted.
    while predicted < len(ids):
        stop = min(start + window, len(ids))
        prefix = subwords.find_frame(alignment, text, first_token + start, first_token + stop).prefix
        targets = np.arange(predicted, stop)
        # A token is predicted at the position before its own, so the last need not be read.
        window_ids = np.concatenate([prefix, ids[start : stop - 1]])
        yield Input(window_ids, targets - start + len(prefix) - 1, first_token + targets)
        predicted = stop
        start += max(1, window // 2)


def _make_masked_inputs(tokenised: TokenisedTexts, text: int, ids: Indices, word_starts: Indices) -> Iterator[Input]:
    """Yield an input for each token. In a long text, the window is centred on that token as far as the text allows."""
    subwords, alignment = tokenised.subwords, tokenised.alignment
    first_token = alignment.sentence_edges[text]
    window = min(subwords.find_room(alignment, text), len(ids))
    mask_id = subwords.tokenizer.mask_token_id
    word_stops = np.append(word_starts[1:], len(ids))
    for word_start, word_stop in zip(word_starts, word_stops, strict=False):
        for target in range(word_start, word_stop):
            start = min(max(0, target - window // 2), len(ids) - window)
            masked = ids[start : start + window].copy()
            masked[target - start : word_stop - start] = mask_id
            frame = subwords.find_frame(alignment, text, first_token + start, first_token + start + window)
            window_ids = np.concatenate([np.array(frame.prefix, np.int64), masked, np.array(frame.suffix, np.int64)])
            position = len(frame.prefix) + target - start
            yield Input(window_ids, np.array([position]), np.array([first_token + target]))

"""Tokenises whole sentences, and finds which subwords belong to each word.

Sentences are tokenised as running text, as the model saw text in training. Tokenising each word by itself would lose
the spaces, and so give other subwords. The price is that one subword may cover several words, which then share it.

Both `align_` functions first align a sentence's *parts*. A part is a word, or a whole multiword token that its words do
not spell, such as French "du" for "de" and "le". `SentenceSpans` gives each part's `ends` in characters, and in
`joins_next` whether the next part follows with no space.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from probestore.extract.models.tokenizers.spans import SentenceSpans

Indices = NDArray[np.int64]
_GAP_BETWEEN_TEXTS = 2  # In characters, when texts are laid end to end, so that no offset falls in the next text.


@dataclass(frozen=True)
class Frame:
    """The tokens that stand before a text in a model's input, and those after it."""

    prefix: tuple[int, ...]
    suffix: tuple[int, ...]


@dataclass(frozen=True)
class Segments:
    """Some tokenised texts: for each, its subwords' ids, and the (start, end) of the characters that each covers."""

    ids: Sequence[Sequence[int]]
    offsets: Sequence[Sequence[tuple[int, int]]]
    frames: Sequence[Frame] = ()  # One for each text, if the texts are in a template.


Segmenter = Callable[[Sequence[str]], Segments]  # Tokenises texts, without special tokens.


@dataclass(frozen=True)
class Alignment:
    """The subwords of several sentences, end to end, and which of them each word has."""

    ids: Indices
    sentence_edges: Indices  # Sentence s has the subwords `ids[sentence_edges[s]:sentence_edges[s + 1]]`.
    word_edges: Indices  # Sentence s has the words numbered `word_edges[s]:word_edges[s + 1]`.
    start: Indices  # Word w has the subwords `ids[start[w]:stop[w]]`, which it may share with its neighbours.
    stop: Indices
    # Of shape (subword, 2): the characters of its sentence that each covers. None if the tokenizer does not tell.
    offsets: Indices | None = None
    frames: Sequence[Frame] = ()  # One for each sentence, if the sentences are in a template.


def cumulative_edges(lengths: Sequence[int] | Indices) -> Indices:
    """Return 0 followed by the running totals of `lengths`, so that item i covers `edges[i]:edges[i + 1]`."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def align_by_offsets(sentences: Sequence[SentenceSpans], segment: Segmenter) -> Alignment:
    """Align words with a tokenizer that reports which characters each subword covers."""
    segments = segment([sentence.text for sentence in sentences])
    subword_counts = [len(ids) for ids in segments.ids]
    sentence_edges = cumulative_edges(subword_counts)
    part_edges = cumulative_edges([len(sentence.parts) for sentence in sentences])

    # Count characters as if the texts stood end to end, so that one search aligns them all.
    text_starts = cumulative_edges([len(sentence.text) + _GAP_BETWEEN_TEXTS for sentence in sentences])[:-1]
    offset_pairs = chain.from_iterable(segments.offsets)
    offsets_in_text = np.fromiter(chain.from_iterable(offset_pairs), np.int64).reshape(-1, 2)
    # In a template, a subword may reach past either end of its text.
    text_lengths = np.repeat([len(sentence.text) for sentence in sentences], subword_counts)
    offsets_in_text = offsets_in_text.clip(0, text_lengths[:, None])
    offsets = offsets_in_text + np.repeat(text_starts, subword_counts)[:, None]
    part_ends = np.concatenate([sentence.ends for sentence in sentences]) + np.repeat(text_starts, np.diff(part_edges))

    # A subword belongs to the part that it ends in. The space before a part counts as that part's.
    last_character = np.maximum(offsets[:, 1] - 1, offsets[:, 0])
    stop = np.searchsorted(np.maximum.accumulate(last_character), part_ends)
    previous_stop = np.concatenate([[0], stop])[:-1]
    sentence_start = np.repeat(sentence_edges[:-1], np.diff(part_edges))
    start = np.maximum(previous_stop, sentence_start)

    # A subword also belongs to a part that it starts in or before, if no space follows that part or if the part would
    # otherwise have none. That happens where a vocabulary has one token for ". . .".
    parts = list(chain.from_iterable(sentence.parts for sentence in sentences))
    joins_next = np.concatenate([sentence.joins_next for sentence in sentences])
    may_share_next = (joins_next | (start == stop)) & (stop < len(offsets))
    for part in np.flatnonzero(may_share_next):
        next_subword_start = offsets[stop[part], 0]
        if next_subword_start < part_ends[part] and is_visible(parts[part]):
            stop[part] += 1

    ids = np.fromiter(chain.from_iterable(segments.ids), np.int64)
    by_part = Alignment(ids, sentence_edges, part_edges, start, stop, offsets_in_text, segments.frames)
    return _parts_to_words(sentences, by_part)


def align_without_offsets(sentences: Sequence[SentenceSpans], encode: Callable[[str], list[int]]) -> Alignment:
    """Align words with a tokenizer that gives only ids, by tokenising each chunk of text between two spaces alone."""
    ids: list[int] = []
    starts: list[int] = []
    stops: list[int] = []
    sentence_edges = [0]
    for sentence in sentences:
        first_part = 0
        for last_part in np.flatnonzero(~sentence.joins_next).tolist():
            chunk = sentence.parts[first_part : last_part + 1]
            space = " " if first_part > 0 and chunk[0] else ""
            prefix_ids = [encode(space + "".join(chunk[: index + 1])) for index in range(len(chunk))]
            for start, stop in _find_spans_in_chunk(prefix_ids):
                starts.append(len(ids) + start)
                stops.append(len(ids) + stop)
            ids += prefix_ids[-1]
            first_part = last_part + 1
        sentence_edges.append(len(ids))
    by_part = Alignment(
        ids=np.array(ids, np.int64),
        sentence_edges=np.array(sentence_edges),
        word_edges=cumulative_edges([len(sentence.parts) for sentence in sentences]),
        start=np.array(starts, np.int64),
        stop=np.array(stops, np.int64),
    )
    return _parts_to_words(sentences, by_part)


def _find_spans_in_chunk(prefix_ids: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    """Yield the (start, stop) of each part's subwords in a chunk, given the ids of the chunk up to each of its parts.

    If the ids up to a part are not how the whole chunk's ids begin, a subword runs on into the next part, and both
    parts get it. With the parts "do" and "n't" and the subwords "don" and "'t", both parts get "don".
    """
    chunk_ids = prefix_ids[-1]
    start = 0
    stop = 0
    for ids in prefix_ids:
        agreeing = 0
        while agreeing < min(len(ids), len(chunk_ids)) and ids[agreeing] == chunk_ids[agreeing]:
            agreeing += 1
        reached = agreeing if agreeing == len(ids) else agreeing + 1
        stop = max(stop, min(reached, len(chunk_ids)))
        yield start, stop
        start = max(start, agreeing)


def _parts_to_words(sentences: Sequence[SentenceSpans], by_part: Alignment) -> Alignment:
    """Turn an alignment of parts into one of words. Each word gets all the subwords of its part."""
    word_counts = [len(sentence.part_of_word) for sentence in sentences]
    part_in_sentence = np.concatenate([sentence.part_of_word for sentence in sentences])
    part = part_in_sentence + np.repeat(by_part.word_edges[:-1], word_counts)
    word_edges = cumulative_edges(word_counts)
    return replace(by_part, word_edges=word_edges, start=by_part.start[part], stop=by_part.stop[part])


def is_visible(text: str) -> bool:
    """Return whether a text has any character other than spaces and control or format characters."""
    return any(unicodedata.category(character)[0] not in "CZ" for character in text)

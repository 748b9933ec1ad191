"""Finding each word's subwords in running text."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from probestore.extract.models.tokenizers.spans import Spelt

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Segments:
    """For each text, its subwords' ids and the characters that each covers."""

    ids: Sequence[Sequence[int]]
    offsets: Sequence[Sequence[tuple[int, int]]]


Segmenter = Callable[[Sequence[str]], Segments]


@dataclass(frozen=True)
class Alignment:
    """Several sentences' subwords, end to end. Word w has `ids[start[w]:stop[w]]`, which it may share with others."""

    ids: Indices
    sentence_edges: Indices  # Into `ids`.
    word_edges: Indices  # Sentence s has words `word_edges[s]:word_edges[s + 1]`.
    start: Indices
    stop: Indices


def edges_of(lengths: Sequence[int] | Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def by_offsets(sentences: Sequence[Spelt], segment: Segmenter) -> Alignment:
    """Tokenise the text as the model saw it in training: split words would lose their spaces."""
    segments = segment([own.text for own in sentences])
    counts = [len(ids) for ids in segments.ids]
    text_starts = edges_of([len(own.text) + 2 for own in sentences])[:-1]
    offsets = np.fromiter(chain.from_iterable(chain.from_iterable(segments.offsets)), np.int64)
    offsets = offsets.reshape(-1, 2) + np.repeat(text_starts, counts)[:, None]
    ends = np.concatenate([own.ends + at for own, at in zip(sentences, text_starts, strict=True)])
    # A subword belongs to the word that it ends in; the space before a word is that word's.
    last_character = np.maximum.accumulate(np.maximum(offsets[:, 1] - 1, offsets[:, 0]))
    stop = np.searchsorted(last_character, ends)
    sentence_edges, part_edges = edges_of(counts), edges_of([len(own.parts) for own in sentences])
    start = np.maximum(np.concatenate([[0], stop])[:-1], np.repeat(sentence_edges[:-1], np.diff(part_edges)))
    parts = list(chain.from_iterable(own.parts for own in sentences))
    glued = np.concatenate([own.glued for own in sentences])
    # It also belongs to each word that it runs out of with no space, and to each that would otherwise have none,
    # as where a vocabulary has one token for ". . .".
    for part in np.flatnonzero((glued | (start == stop)) & (stop < len(offsets))):
        if offsets[stop[part], 0] < ends[part] and is_visible(parts[part]):
            stop[part] += 1
    ids = np.fromiter(chain(*segments.ids), np.int64)
    return _of_words(sentences, Alignment(ids, sentence_edges, part_edges, start, stop))


def without_offsets(sentences: Sequence[Spelt], encode: Callable[[str], list[int]]) -> Alignment:
    """Tokenise each run of text between spaces by itself."""
    ids: list[int] = []
    spans: list[tuple[int, int]] = []
    sentence_edges = [0]
    for sentence in sentences:
        first = 0
        for last in np.flatnonzero(~sentence.glued).tolist():
            parts = sentence.parts[first : last + 1]
            lead = " " if first and parts[0] else ""
            so_far = [encode(lead + "".join(parts[: at + 1])) for at in range(len(parts))]
            spans += [(len(ids) + start, len(ids) + stop) for start, stop in _spans_in_run(so_far)]
            ids += so_far[-1]
            first = last + 1
        sentence_edges.append(len(ids))
    start, stop = np.array(spans, np.int64).reshape(-1, 2).T
    part_edges = edges_of([len(own.parts) for own in sentences])
    return _of_words(sentences, Alignment(np.array(ids, np.int64), np.array(sentence_edges), part_edges, start, stop))


def _spans_in_run(so_far: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    """From the ids of a run up to each of its words. Where those part from the whole run's, a subword is shared."""
    whole, start, stop = so_far[-1], 0, 0
    for ids in so_far:
        agreeing = 0
        while agreeing < min(len(ids), len(whole)) and ids[agreeing] == whole[agreeing]:
            agreeing += 1
        stop = max(stop, min(agreeing + (agreeing < len(ids)), len(whole)))
        yield start, stop
        start = max(start, agreeing)


def _of_words(sentences: Sequence[Spelt], parts: Alignment) -> Alignment:
    """From the alignment of the sentences' parts. A word that does not spell its token takes all of the token's."""
    part = np.concatenate([own.part_of_word + at for own, at in zip(sentences, parts.word_edges, strict=False)])
    word_edges = edges_of([len(own.part_of_word) for own in sentences])
    return Alignment(parts.ids, parts.sentence_edges, word_edges, parts.start[part], parts.stop[part])


def is_visible(word: str) -> bool:
    return any(unicodedata.category(character)[0] not in "CZ" for character in word)

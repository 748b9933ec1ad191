"""Reads the entities that tags such as B-LOC and I-LOC mark in a sequence of words."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Entity = tuple[int, int, str]  # The position of its first word, the position after its last, and its type.


def entities(tags: Iterable[str], sentences: Iterable[Any]) -> list[Entity]:
    """Return the entities that IOB1, IOB2, BIOES or BILOU tags mark, the way conlleval reads them.

    `sentences` gives each word's sentence, whose end no entity crosses. An inside tag that continues nothing starts an
    entity.
    """
    spans: list[Entity] = []
    open_type = None  # The type of the entity that the next word may continue.
    open_sentence = None
    for position, (tag, sentence) in enumerate(zip(tags, sentences, strict=True)):
        if tag in ("O", ""):
            open_type = None
            continue
        prefix = tag[0]
        entity_type = tag[2:]
        if prefix in "IEL" and entity_type == open_type and sentence == open_sentence:
            start = spans[-1][0]
            spans[-1] = (start, position + 1, entity_type)
        else:
            spans.append((position, position + 1, entity_type))
        open_type = entity_type if prefix in "BI" else None
        open_sentence = sentence
    return spans


def to_iob2(tags: Sequence[str], sentences: Iterable[Any]) -> list[str]:
    """Return IOB2 tags for the same entities. Unlabelled words, whose tag is "", stay unlabelled."""
    iob2_tags = ["O"] * len(tags)
    for position, tag in enumerate(tags):
        if not tag:
            iob2_tags[position] = ""
    for start, stop, entity_type in entities(tags, sentences):
        iob2_tags[start:stop] = [f"B-{entity_type}"] + [f"I-{entity_type}"] * (stop - start - 1)
    return iob2_tags


def entity_arrays(tags: Sequence[str], sentences: Iterable[Any]) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
    """Return for each word the type and the end of the entity that starts there, or "" and 0 if none does.

    In this form, two taggings can be compared as arrays.
    """
    types = np.full(len(tags), "", object)
    stops = np.zeros(len(tags), np.intp)
    for start, stop, entity_type in entities(tags, sentences):
        types[start] = entity_type
        stops[start] = stop
    return types, stops


def entity_f1(gold: set[Entity], predicted: set[Entity]) -> float:
    """Return the F1 of the predicted entities, with no interval."""
    return 2 * len(predicted & gold) / max(len(predicted) + len(gold), 1)

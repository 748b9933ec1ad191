"""The facts and warnings that go beside any score of a group: whether the model saw the language, and what may mislead.

A *group* is the stored hidden states of one model, for one corpus, language, split, unit (word or sentence) and
pooling. Its `provenance` describes that model, and its `empty_rows` are those whose text gave no token. `root` is the
folder that it is stored in.
"""

from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from probestore.analysis.methods.concentration import Concentration
from probestore.core.resources import models
from probestore.core.tasks.units import ALL_TOKEN_POOLINGS
from probestore.declarations.score_warnings import (
    DECODER_FIRST,
    HUGE_ROWS,
    NO_LANGUAGE_TAG,
    ONE_DIRECTION,
    ScoreWarning,
)
from probestore.store.query import figure_warnings, vector_warnings
from probestore.store.records import Group, Slot, Training
from probestore.store.repository import Repository

_ROWS_TO_CHECK = 1024  # A layer's variance is judged on its first rows only.
_MOST_SHARE_OF_VARIANCE = 0.5


def slot_of(group: Group) -> Slot:
    """Return the part of a result's key that a group decides."""
    return Slot(corpus=group.corpus, model=group.model, language=group.language, pooling=group.pooling)


def training_facts(group: Group) -> dict[str, str]:
    """Return the columns for the model's kind (`general` or `community`), and whether it saw the group's language."""
    return models.training_facts(group.provenance.training or Training(), group.language)


def training_identity(group: Group) -> list[Any]:
    """Return what is known of the model's training, for the hash that a result is stored under.

    So when a model's list of languages is corrected, its results are made again with the right `training_facts`.
    """
    training = group.provenance.training
    return list(astuple(training)) if training else [None, None, None]


def input_warnings(root: Path, group: Group) -> list[ScoreWarning]:
    """Return the warnings that follow from what extraction recorded about a group and its text."""
    warnings = vector_warnings(group.counts, group.unit, group.pooling)
    if group.provenance.model_info.decoder and group.pooling in ("first", "first-piece"):
        warnings.append(DECODER_FIRST.of(unit=group.unit))
    # Some models take a tag that names the input's language. This one has none for the language, so another's was used.
    if group.tokens.is_other_language:
        warnings.append(NO_LANGUAGE_TAG.of(tag=group.tokens.tag))
    # `figures` are statistics of the text, such as how many of its sentences are in train too.
    return warnings + figure_warnings(group.items.read_metadata(root).figures, group.unit)


def is_constant_by_design(group: Group, layer: int) -> bool:
    """Return whether every sentence may rightly have the same vector, as a special token has in the embedding layer."""
    # For imported vectors, which were made outside probestore, the pooling is only a name and tells nothing.
    is_one_token = group.pooling not in ALL_TOKEN_POOLINGS and group.provenance.kind.has_known_pooling
    return layer == 0 and group.unit == "sentence" and is_one_token


def layer_warnings(root: Path, group: Group, layer: int, by_distance: bool = False) -> list[ScoreWarning]:
    """Return a warning if a few rows hold most of a layer's variance or, with `by_distance`, if one direction does.

    Set `by_distance` for K-Means, cosines and CKA. One direction of large variance dominates their distances, whereas a
    probe can give that direction a small weight.
    """
    if layer not in group.layers:  # Its vectors are not stored, so there is nothing to measure.
        return []
    rows = np.setdiff1d(np.arange(min(group.rows, _ROWS_TO_CHECK)), group.empty_rows)
    shares = Concentration.measure(Repository(root).read_layer(group, layer, rows))
    if shares.in_huge_rows > _MOST_SHARE_OF_VARIANCE:
        return [HUGE_ROWS.of()]
    if by_distance and shares.in_one_direction > _MOST_SHARE_OF_VARIANCE:
        return [ONE_DIRECTION.of()]
    return []

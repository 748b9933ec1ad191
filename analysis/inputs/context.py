"""What belongs beside a score: whether the model saw the language, and what could mislead."""

from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from probestore.analysis.methods.concentration import Concentration
from probestore.core.resources import models
from probestore.declarations.score_warnings import (
    DECODER_FIRST,
    HUGE_ROWS,
    NO_LANGUAGE_TAG,
    ONE_DIRECTION,
    ScoreWarning,
)
from probestore.store.query import figure_cautions, vector_cautions
from probestore.store.records import Group, Slot, Training
from probestore.store.repository import Repository

_ROWS_TO_JUDGE = 1024
_MOST = 0.5


def slot_of(group: Group) -> Slot:
    return Slot(corpus=group.corpus, model=group.model, language=group.language, pooling=group.pooling)


def training_facts(group: Group) -> dict[str, str]:
    return models.training_facts(group.provenance.training or Training(), group.language)


def training_identity(group: Group) -> list[Any]:
    """For a cell's settings, so that a corrected list of languages reaches its rows."""
    training = group.provenance.training
    return list(astuple(training)) if training else [None, None, None]


def input_cautions(root: Path, group: Group) -> list[ScoreWarning]:
    """Warnings from the figures that extraction recorded for a group and its text."""
    of_vectors = vector_cautions(group.counts, group.unit, group.pooling)
    if group.provenance.model_info.decoder and group.pooling in ("first", "first-piece"):
        of_vectors.append(DECODER_FIRST.of(unit=group.unit))
    if group.tokens.is_other_language:
        of_vectors.append(NO_LANGUAGE_TAG.of(tag=group.tokens.tag))
    return of_vectors + figure_cautions(group.items.about(root).figures, group.unit)


def is_constant_by_design(group: Group, layer: int) -> bool:
    """Return whether every sentence may have one vector here, as a special token has before the first layer."""
    return layer == 0 and group.unit == "sentence" and group.pooling != "mean" and not group.provenance.is_imported


def layer_cautions(root: Path, group: Group, layer: int, by_distance: bool = False) -> list[ScoreWarning]:
    """Warn if a few rows hold most of a layer's variance or, for a score that is `by_distance`, one direction does.

    A probe can scale a direction down, where K-Means, cosines and CKA cannot.
    """
    if layer not in group.layers:
        return []
    rows = np.setdiff1d(np.arange(min(group.rows, _ROWS_TO_JUDGE)), group.empty_rows)
    shares = Concentration.of(Repository(root).read_layer(group, layer, rows))
    if shares.in_huge_rows > _MOST:
        return [HUGE_ROWS.of()]
    return [ONE_DIRECTION.of()] if by_distance and shares.in_one_direction > _MOST else []

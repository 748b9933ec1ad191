"""What belongs beside a score: whether the model saw the language, and what could mislead."""

from dataclasses import astuple
from pathlib import Path
from typing import Any

from probestore.declarations.cautions import DECODER_FIRST, NO_LANGUAGE_TAG, Caution
from probestore.store import figures
from probestore.store.groups import Group
from probestore.store.provenance import Training
from probestore.store.slots import Slot
from probestore.studies import models


def slot_of(group: Group) -> Slot:
    return Slot(corpus=group.corpus, model=group.model, language=group.language, pooling=group.pooling)


def training_facts(group: Group) -> dict[str, str]:
    return models.training_facts(group.provenance.training or Training(), group.language)


def training_identity(group: Group) -> list[Any]:
    """For a cell's settings, so that a corrected list of languages reaches its rows."""
    training = group.provenance.training
    return list(astuple(training)) if training else [None, None, None]


def input_cautions(root: Path, group: Group) -> list[Caution]:
    """Warnings from the figures that extraction recorded for a group and its text."""
    of_vectors = figures.vector_cautions(group.counts, group.unit, group.pooling)
    if group.provenance.blueprint.decoder and group.pooling in ("first", "first-piece"):
        of_vectors.append(DECODER_FIRST.of(unit=group.unit))
    if group.tokens.is_other_language:
        of_vectors.append(NO_LANGUAGE_TAG.of(tag=group.tokens.tag))
    return of_vectors + figures.cautions(group.items.about(root).figures, group.unit)

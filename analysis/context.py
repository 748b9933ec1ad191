"""What belongs beside a score: whether the model saw the language, and what could mislead."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from probestore.store.figures import caution, cautions
from probestore.store.groups import Group
from probestore.studies import models


def training_facts(group: Group) -> dict[str, str]:
    return models.training_facts(group.provenance, group.language)


def training_identity(group: Group) -> list[Any]:
    """For a cell's settings, so that a corrected list of languages reaches its rows."""
    return [group.provenance.get(name) for name in ("model_kind", "languages", "base_languages")]


def input_warnings(root: Path, group: Group) -> list[str]:
    """Warnings from the figures that extraction recorded for a group and its text."""
    figures = group.items.about(root)["figures"]
    corpus = [caution(metric, value, group.unit) for metric, (value, _) in figures.items()]
    return [*cautions(group.counts, group.unit, group.pooling), *filter(None, corpus)]


def joined(warnings: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, warnings)))

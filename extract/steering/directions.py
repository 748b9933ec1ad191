"""Store the sentence vectors that `steer` needs, and give the direction from one language to another.

A language's *vector* at a layer is the mean of its sentences' vectors, each of which is the mean of its tokens. A
*group* is one split's stored vectors, and a *study* is the command's settings.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from probestore.common.errors import ProbestoreError
from probestore.core.settings.study import Study
from probestore.extract.jobs import job_precisions
from probestore.extract.jobs.extraction import Extraction
from probestore.extract.jobs.planner import Planner
from probestore.extract.steering.parallel_text import LanguageText, ParallelText
from probestore.store.hashing import digest
from probestore.store.query import mean_vector
from probestore.store.records import Group
from probestore.store.repository import Repository

_POOLING = "mean"


@dataclass(frozen=True)
class _Sentences:
    """The stored sentences that one language's vector is the mean of."""

    group: Group
    rows: list[int]


@dataclass(frozen=True)
class Direction:
    """The way from the source language to a target, at any stored layer."""

    root: Path  # The store's folder.
    source: _Sentences
    target: _Sentences

    @property
    def fingerprint(self) -> str:
        """A hash of all that determines it."""
        return digest([[part.group.fingerprint, part.rows] for part in (self.source, self.target)])

    def read(self, layer: int) -> np.ndarray:
        """Return the target's vector minus the source's."""
        source, target = (mean_vector(self.root, part.group, layer, part.rows) for part in (self.source, self.target))
        return target - source


def require_same_text(repository: Repository, text: ParallelText) -> None:
    """Raise if storing the languages' vectors would set aside those that the user extracted, and so their probes."""
    extracted = {group.items for group in repository.groups() if not group.only_for_steering}
    for part in (text.source, *text.targets):
        items = part.vector_split.items
        if any((old.name, old.unit) == (items.name, items.unit) and old != items for old in extracted):
            raise ProbestoreError(
                f"The store has vectors of other text for {items.corpus} {items.language} {items.split}, such as a "
                "sample of it. Give the same --max-train-sentences, or another name with --corpus."
            )


def store_directions(study: Study, repository: Repository, model_name: str, text: ParallelText) -> dict[str, Direction]:
    """Extract any of a model's vectors that the store lacks, and return the direction to each target language."""
    model = next(model for model in study.chosen_models() if model.name == model_name)
    study = study.model_copy(update={"poolings": [_POOLING], "twin": False, "shard": None})
    splits = [part.vector_split for part in (text.source, *text.targets)]
    planner = Planner(repository, study, splits, temporary=False)
    jobs = [replace(job, only_for_steering=True) for job in planner.jobs(model, 0)]
    jobs_by_model = job_precisions.mark_fp32_jobs({model_name: jobs}, [model], repository)
    Extraction(study, repository, splits, {}, jobs_by_model).run_all()

    groups = [group for group in repository.groups() if (group.model, group.pooling) == (model_name, _POOLING)]

    def find_sentences(part: LanguageText) -> _Sentences:
        group = next(group for group in groups if group.items == part.vector_split.items)
        return _Sentences(group, part.vector_rows.index.tolist())

    source = find_sentences(text.source)
    return {target.language: Direction(repository.path, source, find_sentences(target)) for target in text.targets}

"""Finds the stored hidden states of the baselines that go with a model's, for `Selection`.

Two baselines have hidden states of their own: the model's *twin*, which is the same architecture with random weights,
and an untrained BiLSTM. For pairs, so has the model itself on each text alone. A *group* is the stored hidden states of
one model for one language, split and pooling.

- A group's `items` identifies its text.
- Its `provenance.baseline` names the baseline that the group belongs to, if any.
- Its `provenance.model_info.twin` is the name under which the model's twin is stored.
- A `Dataset` is a probing task with one model's groups, by split.
- The *study* is the run's settings.
"""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.common.messages import say, warn, warn_once
from probestore.core.settings.study import Study
from probestore.core.tasks.baselines import BILSTM, SINGLE_TEXTS, TWIN, Baseline
from probestore.store.records import SAMPLED, SECOND_TEXT, Group
from probestore.store.repository import Repository


class StoredBaselines:
    """The baselines among a store's `groups`.

    The study's `twin` is True if twins were asked for, False if they were turned off, and None if each task decides.
    """

    def __init__(self, repository: Repository, study: Study, groups: Sequence[Group]) -> None:
        self._repository = repository
        self._study = study
        self._groups = groups
        self._twins = {group.key: group for group in groups if group.provenance.baseline == TWIN.name}
        self._single_texts = {group.key: group for group in groups if group.is_single_text}
        self._inputs_of_scores: dict[str, set[frozenset[str]]] = {}  # By task, the hashes of what each score read.

    def twin_of(self, group: Group) -> Group | None:
        """Return the twin's group for the same text, or None if it is not stored or twins are turned off."""
        twin = self._twins.get(replace(group.key, model=group.provenance.model_info.twin))
        if twin is None or twin.items != group.items or self._study.twin is False:
            return None
        return twin

    def datasets_for(self, dataset: Dataset) -> dict[Baseline, Dataset]:
        """Return the dataset with each baseline's hidden states in place of the model's. See `Selection.baselines`."""
        datasets = {}
        for baseline in (TWIN, BILSTM):
            groups = self._find_groups(dataset, baseline)
            is_the_tasks_baseline = baseline == dataset.task.baseline
            if len(groups) != len(dataset.groups):  # The baseline is not stored for every split.
                if is_the_tasks_baseline:
                    self._report_missing(dataset, baseline)
                continue
            is_needed = is_the_tasks_baseline or (baseline == TWIN and self._study.twin)
            if is_needed or self._is_still_usable(dataset, groups[dataset.group.split]):
                datasets[baseline] = replace(dataset, groups=groups)
        return datasets | self._find_single_texts(dataset)

    def _find_single_texts(self, dataset: Dataset) -> dict[Baseline, Dataset]:
        """Return a dataset of pairs with the same model's hidden states for each text alone. Warn if it lacks them."""
        group = dataset.group
        datasets = {}
        for baseline in SINGLE_TEXTS:
            keys = {split: replace(pairs.key, unit=baseline.name) for split, pairs in dataset.groups.items()}
            if all(key in self._single_texts for key in keys.values()):
                groups = {split: self._single_texts[key] for split, key in keys.items()}
                datasets[baseline] = replace(dataset, groups=groups)
        if len(datasets) < len(SINGLE_TEXTS) and SECOND_TEXT in group.items.list_context_columns(self._repository.path):
            remedy = f"`extract --task {shlex.quote(dataset.task.name)}` adds them."
            if not group.provenance.kind.is_extracted:
                remedy = "Imported vectors have none."
            warn_once(f"{group.model} has no vectors for each text alone of {dataset.place}'s pairs. {remedy}")
        return datasets

    def _find_groups(self, dataset: Dataset, baseline: Baseline) -> dict[str, Group]:
        """Return, by split, a baseline's groups for the dataset's text. A twin that is turned off has none."""
        if baseline != TWIN:
            groups = [group for group in self._groups if group.provenance.baseline == baseline.name]
        elif self._study.twin is False:
            return {}
        else:
            twin = dataset.group.provenance.model_info.twin
            pooling = dataset.group.pooling
            groups = [group for group in self._groups if group.model == twin and group.pooling == pooling]
        texts = {group.items for group in dataset.groups.values()}
        return {group.split: group for group in groups if group.items in texts}

    def _report_missing(self, dataset: Dataset, baseline: Baseline) -> None:
        """Say why a task's baseline is missing or, unless twins are turned off, how to add it."""
        group = dataset.group
        if baseline == TWIN and not group.provenance.kind.can_have_twin:
            # Imported vectors were made elsewhere, so there is no model to copy. Gain is the lead over the twin.
            say(f"{group.model} was imported, so it has no untrained twin, and no gain.")
        elif self._study.twin is not False:
            warn(
                f"{group.model} has no {baseline.name} for {group.corpus} {group.language}. "
                f"`extract --task {shlex.quote(dataset.task.name)}` adds it."
            )

    def _is_still_usable(self, dataset: Dataset, baseline: Group) -> bool:
        """Return whether a baseline still has the layers that are asked for, or was already scored with the dataset."""
        group = dataset.group
        # `pruned` lists the layers that were deleted to save space. `known_layers` has both those and the stored ones.
        if baseline.layers and set(baseline.pruned).isdisjoint(self._study.layers or group.layers or group.pruned):
            return True
        task = dataset.task.name
        if task not in self._inputs_of_scores:
            # The current scores: those from the whole of train, and those from samples of it.
            scores = [*self._repository.intact_results(task), *self._repository.intact_results(task, SAMPLED)]
            self._inputs_of_scores[task] = {entry.result.fingerprints for entry in scores}
        return any({group.fingerprint, baseline.fingerprint} <= inputs for inputs in self._inputs_of_scores[task])

"""Finding, among all that a store holds, what an analysis was asked to work on."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from probestore.analysis.inputs.folds import Folds, divide
from probestore.analysis.inputs.labelled import Dataset
from probestore.analysis.inputs.layer import StoredLayer
from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.messages import say, warn, warn_once
from probestore.core.resources.names import SPLITS
from probestore.core.settings import column_tasks
from probestore.core.settings.registry import ANY_UNIT, Needs
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.baselines import BILSTM, TWIN, Baseline
from probestore.core.tasks.probing_tasks import Task
from probestore.store.records import SAMPLED, SCORES, About, Group, GroupKey, Items, Slot, StoredResult, shared_layers
from probestore.store.repository import Repository


class Selection:
    """One of a study's corpora, as far as the store holds it."""

    def __init__(self, repository: Repository, study: Study, corpus: CorpusSettings) -> None:
        self.repository, self.root, self.study, self.corpus = repository, repository.path, study, corpus
        self.failures: list[str] = []
        self._about: dict[Items, About] = {}
        self._sentences: dict[Items, int] = {}
        self._shown: dict[tuple[str, str], dict[str, StoredResult]] = {}
        self._inputs: dict[str, set[frozenset[str]]] = {}  # Those of each shown score, by task.
        self._settled: dict[tuple[str, str], Task] = {}
        self._folds: dict[tuple[Any, ...], Folds] = {}

    @cached_property
    def _all(self) -> list[Group]:
        return self.repository.groups()

    def fingerprints(self, group: Group) -> dict[str, str]:
        return self._about_items(group).fingerprints

    def _about_items(self, group: Group) -> About:
        if group.items not in self._about:
            self._about[group.items] = group.items.about(self.root)
        return self._about[group.items]

    def sentences_in(self, group: Group) -> int:
        if group.items not in self._sentences:
            self._sentences[group.items] = len(set(group.items.sentence_numbers(self.root)))
        return self._sentences[group.items]

    def _label_columns(self, task: Task, groups: Iterable[Group]) -> list[str]:
        return list(dict.fromkeys(name for own in groups for name in self._about_items(own).columns_for(task.column)))

    def settled(self, task: Task, group: Group) -> Task:
        """The task as it is for a group's corpus. If it leaves its metric open, all of that corpus's labels decide."""
        if task.labels_decide and (task.name, group.corpus) not in self._settled:
            texts = dict.fromkeys(own.items for own in self.stored(self.suits(task)) if own.corpus == group.corpus)
            labels = {items: items.read(self.root)[task.column].unique() for items in texts}
            own = column_tasks.with_metric_of(task, chain(*labels.values()), group.corpus)
            for items, found in () if own.metric.is_numeric else labels.items():
                place, classes = f"{items.corpus} {items.language} {items.split}", [label for label in found if label]
                column_tasks.check_classes(own, classes, place, items.split == "train")
            self._settled[task.name, group.corpus] = own
        task = self._settled.get((task.name, group.corpus), task).found_among(group.unit)
        place = f"{group.corpus} {group.language} {group.split}"
        return column_tasks.with_columns_among(task, list(self.fingerprints(group)), place)

    def shown(self, task: str, slot: Slot, part: str = SCORES) -> StoredResult | None:
        """The scores that the store shows in a slot, so that a plan can keep all that they cover."""
        if (task, part) not in self._shown:
            self._shown[task, part] = {entry.slot.digest: entry for entry in self.repository.whole_results(task, part)}
        return self._shown[task, part].get(slot.digest)

    def widened(self) -> "Selection":
        """The same models and corpus, in every language and pooling and at every layer. Its failures go untold."""
        study = self.study.model_copy(update={"poolings": [], "layers": None})
        wider = Selection(self.repository, study, self.corpus.model_copy(update={"languages": []}))
        wider._settled = self._settled
        return wider

    def stored(self, fits: Callable[[Group], bool]) -> list[Group]:
        """The models' groups that `fits`, whatever the study names."""
        return [group for group in self._all if not group.provenance.baseline and fits(group)]

    def groups(self, task: str, fits: Callable[[Group], bool], by_language: bool = True) -> list[Group]:
        """The models' groups that `fits`, among those that the study names."""
        found = self.stored(fits)
        if not found:
            raise ProbestoreError(
                f"The store holds no vectors for the task {task}. Run `probestore extract --task {shlex.quote(task)}` "
                "first."
            )
        names = {
            "corpus": [self.corpus.name] if self.corpus.corpus or self.corpus.data else [],
            "model": [str(model) for model in self.study.models],
            "language": self.corpus.languages if by_language else [],
            "pooling": self.study.poolings,
        }
        for kind, wanted in names.items():
            found = self._named(found, kind, wanted, task)
        return self._from_named_data(found) if self.corpus.data else found

    def _from_named_data(self, found: list[Group]) -> list[Group]:
        """Leave out the languages whose text came from other data of the same name."""
        source = self.corpus.source
        kept, problem = [], ""
        for groups in by(found, "corpus", "language"):
            corpus, language = groups[0].corpus, groups[0].language
            if origin := self.repository.other_origin({group.items for group in groups}, self.corpus.location):
                problem = (
                    f"--data names {source}, but the store's {corpus} {language} is from {origin}. Extract {source} "
                    f"again, or name the stored one with --corpus {shlex.quote(corpus)} and no --data."
                )
                self.failures += [problem] if self.corpus.languages else []
            else:
                kept += groups
        if not kept:
            raise ProbestoreError(problem)
        if problem and not self.corpus.languages:
            warn_once(problem)
        return kept

    def named_models(self, found: Sequence[Group]) -> list[list[str]]:
        """For each `--model`, those of the groups' models that it means."""
        named = []
        for name in self.study.models:
            with suppress(UnknownNameError):
                meant = self.repository.narrow(list(found), vars, {"model": str(name)})
                named.append(list(dict.fromkeys(group.model for group in meant)))
        return named

    def _named(self, found: list[Group], kind: str, names: Sequence[str], task: str) -> list[Group]:
        """Keep what is named. A name that is missing is a failure, which does not stop the others."""
        kept, missing = [], []
        for name in names:
            try:
                kept += self.repository.narrow(found, vars, {kind: name})
            except UnknownNameError:
                missing.append(name)
        if missing and (kind != "pooling" or not kept):
            problem = (
                f"The store has no {task} vectors for the {kind} {listing(missing)} "
                f"(it has {listing(getattr(group, kind) for group in found)}). Check the name, or extract them first."
            )
            if not kept:
                raise ProbestoreError(problem)
            self.failures.append(problem)
        return list({group.key: group for group in kept}.values()) if names else found

    def suits(self, task: Task) -> Callable[[Group], bool]:
        return lambda group: group.unit in task.stored_units and bool(self._label_columns(task, [group]))

    def stored_layers(self, name: str, needs: Needs) -> list[StoredLayer]:
        """Each chosen layer of each model × corpus × language × pooling that has what the analysis `name` needs."""
        task = self.study.probing_task(needs.task) if needs.task else None
        groups = self.groups(name, self.suits(task) if task else lambda group: needs.unit in (group.unit, ANY_UNIT))
        found = []
        for splits in by(groups, "corpus", "model", "language", "unit", "pooling"):
            by_split = {group.split: group for group in splits}
            # Any column can be read, so a change in any counts.
            labels = {group.split: sorted(self.fingerprints(group).values()) for group in splits}
            own_task = self.settled(task, splits[0]).reading(self._label_columns(task, splits)[-1]) if task else None
            for number in self.layers(shared_layers(splits), splits[0]):
                found.append(StoredLayer(self.root, by_split, number, own_task, labels))
        return found

    def datasets(self, task: Task, needed: Sequence[str] = SPLITS, folds: int = 0) -> list[Dataset]:
        """A dataset for each model × corpus × language × pooling × label column that has the `needed` splits.

        With `folds`, any splits will do.
        """
        found = []
        for splits in by(self.groups(task.name, self.suits(task)), "corpus", "model", "language", "unit", "pooling"):
            for column in self._label_columns(task, splits):
                groups = {group.split: group for group in splits if column in self.fingerprints(group)}
                if not folds and (lacking := [split for split in needed if split not in groups]):
                    self.failures.append(self._lack_of_splits(splits[0], lacking))
                    continue
                try:
                    found.append(self._dataset(self._checked(task, groups).reading(column), groups, folds))
                except ProbestoreError as error:
                    self.failures.append(str(error))
        _warn_of_unequal_text(dataset.groups[split] for dataset in found for split in dataset.groups)
        return found

    def _lack_of_splits(self, own: Group, lacking: Sequence[str]) -> str:
        lack = f"{own.corpus} {own.language} has no {listing(lacking)} split for {own.model}, which a probe needs."
        if any(self.repository.every_version_of(replace(own.key, split=split)) for split in lacking):
            return f"{lack} An earlier version of it is set aside. Extract all splits of the version that you mean."
        return (
            f"{lack} Cross-validate a probing task with --folds 5, extract all splits, or extract a single file with "
            "--task, so that it is split by seed."
        )

    def _checked(self, task: Task, groups: Mapping[str, Group]) -> Task:
        """The task as it is for these splits, if they all allow it."""
        own, *_ = (self.settled(task, group) for group in groups.values())
        faults = (self._about_items(group).tree_fault for group in groups.values())
        if own.needs_trees and (fault := next(filter(None, faults), "")):
            raise ProbestoreError(fault)
        return own

    def _dataset(self, task: Task, groups: Mapping[str, Group], folds: int = 0) -> Dataset:
        columns = {split: self.fingerprints(group) for split, group in groups.items()}
        return Dataset.of(task, groups, columns, self._divided(groups, folds) if folds else None)

    def _divided(self, groups: Mapping[str, Group], count: int) -> Folds:
        texts = [groups[split].items for split in SPLITS if split in groups]
        if (key := (count, *texts)) not in self._folds:
            place = f"{texts[0].corpus} {texts[0].language}"
            self._folds[key] = divide({items.split: items.read(self.root) for items in texts}, count, place)
        return self._folds[key]

    def baselines(self, dataset: Dataset) -> dict[Baseline, Dataset]:
        """The twin and the BiLSTM, if they are stored for the very same text.

        One that the task does not need is left out once its vectors are pruned, unless it was scored before that.
        """
        own, found = dataset.group, {}
        wanted: dict[Baseline, Callable[[Group], bool]] = {
            TWIN: lambda g: g.model == own.provenance.model_info.twin and g.pooling == own.pooling,
            BILSTM: lambda g: g.provenance.baseline == BILSTM.name,
        }
        texts = {group.items for group in dataset.groups.values()}
        for kind, matches in wanted.items():
            groups = {g.split: g for g in self._all if matches(g) and g.items in texts}
            if len(groups) == len(dataset.groups) and (kind != TWIN or self.study.twin is not False):
                is_needed = kind == dataset.task.baseline or (kind == TWIN and self.study.twin)
                if is_needed or self._can_serve(dataset.task.name, own, groups[own.split]):
                    found[kind] = replace(dataset, groups=groups)
            elif kind == dataset.task.baseline == TWIN and own.provenance.is_imported:
                say(f"{own.model} was imported, so it has no untrained twin, and no gain.")
            elif kind == dataset.task.baseline and self.study.twin is not False:
                warn(
                    f"{own.model} has no {kind.name} for {own.corpus} {own.language}. "
                    f"`extract --task {shlex.quote(dataset.task.name)}` adds it."
                )
        return found

    def _can_serve(self, task: str, group: Group, baseline: Group) -> bool:
        """Tell whether a baseline still has the layers that are asked for, or has stood beside a group in the task."""
        if baseline.layers and set(baseline.pruned).isdisjoint(self.study.layers or group.known_layers):
            return True
        if task not in self._inputs:
            scores = [*self.repository.whole_results(task), *self.repository.whole_results(task, SAMPLED)]
            self._inputs[task] = {entry.result.fingerprints for entry in scores}
        return any({group.fingerprint, baseline.fingerprint} <= inputs for inputs in self._inputs[task])

    def twin_of(self, group: Group) -> Group | None:
        """The untrained twin's vectors for the same text, if they are stored and wanted."""
        twin = self._twins.get(replace(group.key, model=group.provenance.model_info.twin))
        return twin if twin and twin.items == group.items and self.study.twin is not False else None

    @cached_property
    def _twins(self) -> dict[GroupKey, Group]:
        return {group.key: group for group in self._all if group.provenance.baseline == TWIN.name}

    def layers(self, stored: Sequence[int], group: Group) -> list[int]:
        """Those of a group's `stored` layers that the study asks for."""
        asked = self.study.layers
        if asked is None or group.depth == 1:
            return sorted(stored)
        deepest = max(other.depth for other in self._all)
        if lacking := [n for n in asked if n not in stored and (n < group.depth or n >= deepest)]:
            self.failures.append(
                f"Layer {listing(lacking)} of {group.model} is not stored for {group.corpus} "
                f"(it has {listing(sorted(stored))}). Extract it, or change --layers."
            )
        return sorted(set(stored) & set(asked))


def by(groups: Iterable[Any], *names: str, of: Callable[[Any], Group] = lambda group: group) -> list[list[Any]]:
    """Gather those that agree in the attributes `names`."""
    gathered: dict[tuple[Any, ...], list[Any]] = {}
    for group in groups:
        gathered.setdefault(tuple(getattr(of(group), name) for name in names), []).append(group)
    return list(gathered.values())


def _warn_of_unequal_text(groups: Iterable[Group]) -> None:
    for same in by(groups, "corpus", "language", "split", "unit"):
        if len({group.text_hash for group in same}) > 1:
            warn(
                f"{listing(group.model for group in same)} were extracted from different versions of "
                f"{same[0].corpus} {same[0].language} {same[0].split}. Extract them again before you compare them."
            )

"""`Selection`: finds, among all that a store holds, what an analysis was asked to work on.

The store keeps hidden states in *groups*: one for each model, corpus, language, split, unit (word or sentence) and
pooling. A *study* (a run's settings) names some of those, and an analysis's `plan` asks its selection for the ones that
it can use.

- A group's `items` identifies its table of words or sentences with their labels, also called its *text* here.
- A *failure* is a message that is added to `failures`, and raised only once the other work has run.
- `fits` is always a function that says whether a group is suitable.
"""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from probestore.analysis.engine.stored_baselines import StoredBaselines
from probestore.analysis.inputs.folds import Folds, divide_into_folds
from probestore.analysis.inputs.layer import StoredLayer
from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.messages import warn, warn_once
from probestore.core.resources.names import SPLITS
from probestore.core.settings import column_tasks
from probestore.core.settings.registry import ANY_UNIT, Needs
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.baselines import Baseline
from probestore.core.tasks.probing_tasks import Task
from probestore.store.records import SCORES, Group, Items, Slot, StoredResult, TableMetadata, shared_layers
from probestore.store.repository import Repository

# Groups that agree in these are the splits of one dataset.
_ALL_BUT_SPLIT = ("corpus", "model", "language", "unit", "pooling")


class Selection:
    """What the store holds of one of a study's corpora, narrowed to the models, languages and layers that it names.

    `Analysis.plan` is given one. Most analyses need only `stored_layers`. A *group* is the stored hidden states of one
    model for one corpus, language, split, unit and pooling.

    Parameters
    ----------
    repository
        The store.
    study
        The settings of the command that is running.
    corpus
        The settings of the corpus that is being planned.

    Attributes
    ----------
    root
        The store's folder.
    failures
        Messages about what was asked for but cannot be done. They are raised once all the other work has run.

    Examples
    --------
    >>> from probestore import api
    >>> from probestore.analysis import Analysis, Needs
    >>> class ListLayers(Analysis):
    ...     def plan(self, selection):
    ...         layers = selection.stored_layers(self.name, Needs("word"))
    ...         print(sorted({(layer.group.model, layer.number) for layer in layers}))
    ...         return []
    >>> tables = api.analyse(task=ListLayers(), model="bert", layers=[0, 1], quiet=True)
    [('bert', 0), ('bert', 1)]
    """

    def __init__(self, repository: Repository, study: Study, corpus: CorpusSettings) -> None:
        self.repository = repository
        self.root = repository.path
        self.study = study
        self.corpus = corpus
        self.failures: list[str] = []

        # Caches, so that planning reads each thing from the store once.
        self._about_by_text: dict[Items, TableMetadata] = {}
        self._sentence_counts: dict[Items, int] = {}
        self._shown_results: dict[tuple[str, str], dict[str, StoredResult]] = {}  # By task and part, and then by key.
        self._tasks_with_metric: dict[tuple[str, str], Task] = {}  # By the task's name and the corpus.
        self._folds: dict[tuple[Any, ...], Folds] = {}  # By the number of folds and the splits' texts.

    # Groups.

    @cached_property
    def _all_groups(self) -> list[Group]:
        return [group for group in self.repository.groups() if not group.only_for_steering]

    def stored(self, fits: Callable[[Group], bool]) -> list[Group]:
        """Return the groups for which `fits` is true, whatever the study names. Baselines' groups are left out.

        The baselines are each model's *twin* (the same architecture with random weights), an untrained BiLSTM, and the
        model on one text of each pair.
        """
        groups = [group for group in self._all_groups if not (group.provenance.baseline or group.is_single_text)]
        return [group for group in groups if fits(group)]

    def groups(self, task: str, fits: Callable[[Group], bool], by_language: bool = True) -> list[Group]:
        """Return the groups that the study names, and for which `fits` is true. Raise if there are none.

        Parameters
        ----------
        task
            The name of the task, for messages.
        fits
            Says whether a group suits the task.
        by_language
            Whether to keep only the study's languages.
        """
        groups = self.stored(fits)
        if not groups:
            raise ProbestoreError(
                f"The store holds no vectors for the task {task}. Run `probestore extract --task {shlex.quote(task)}` "
                "first."
            )
        if self.corpus.corpus or self.corpus.data:
            groups = self._keep_named(groups, "corpus", [self.corpus.name], task)
        groups = self._keep_named(groups, "model", self.study.model_names, task)
        if by_language:
            groups = self._keep_named(groups, "language", self.corpus.languages, task)
        groups = self._keep_named(groups, "pooling", self.study.poolings, task)
        if self.corpus.data:
            groups = self._keep_from_named_data(groups)
        return groups

    def _keep_named(self, groups: list[Group], dimension: str, names: Sequence[str], task: str) -> list[Group]:
        """Return the groups that have one of `names` in a dimension, or all of them if there are no names.

        Raise if no name matches. If only some do, the others are recorded as a failure, unless they are poolings.
        """
        if not names:
            return groups
        matching: list[Group] = []
        missing = []
        for name in names:
            try:
                # `vars` gives `narrow` each group's attributes to match the name against.
                matching += self.repository.narrow(groups, vars, {dimension: name})
            except UnknownNameError:
                missing.append(name)

        if missing:
            stored_names = join_names(getattr(group, dimension) for group in groups)
            problem = (
                f"The store has no {task} vectors for the {dimension} {join_names(missing)} (it has {stored_names}). "
                "Check the name, or extract them first."
            )
            if not matching:
                raise ProbestoreError(problem)
            if dimension != "pooling":
                self.failures.append(problem)
        return list({group.key: group for group in matching}.values())

    def _keep_from_named_data(self, groups: list[Group]) -> list[Group]:
        """Return the groups whose text came from `--data`, and not from other files under the same corpus name.

        A language that is dropped is a failure if the study names its languages, and otherwise gets a warning. Raise if
        no group is left.
        """
        source = self.corpus.source
        matching = []
        problems = []
        for language_groups in group_by(groups, "corpus", "language"):
            texts = {group.items for group in language_groups}
            other_origin = self.repository.find_other_origin(texts, self.corpus.location)
            if not other_origin:
                matching += language_groups
                continue
            corpus = language_groups[0].corpus
            problems.append(
                f"--data names {source}, but the store's {corpus} {language_groups[0].language} is from "
                f"{other_origin}. Extract {source} again, or name the stored one with --corpus {shlex.quote(corpus)} "
                "and no --data."
            )

        if self.corpus.languages:
            self.failures += problems
        if not matching:
            raise ProbestoreError(problems[-1])
        if problems and not self.corpus.languages:
            warn_once(problems[-1])
        return matching

    def named_models(self, found: Sequence[Group]) -> list[list[str]]:
        """Return, for each `--model` that matches any of the groups `found`, the names of the models that it means."""
        models_by_flag = []
        for name in self.study.model_names:
            try:
                matching = self.repository.narrow(list(found), vars, {"model": name})
            except UnknownNameError:
                continue
            models_by_flag.append(list(dict.fromkeys(group.model for group in matching)))
        return models_by_flag

    def widened(self) -> "Selection":
        """Return a selection of the same models and corpus, in every language and pooling and at every layer.

        Cross-lingual transfer uses it to find the target languages of an earlier result, which this run may not name.
        The new selection's failures are not reported.
        """
        study = self.study.model_copy(update={"poolings": [], "layers": None})
        wider = Selection(self.repository, study, self.corpus.model_copy(update={"languages": []}))
        wider._tasks_with_metric = self._tasks_with_metric
        return wider

    def fingerprints(self, group: Group) -> dict[str, str]:
        """Return the fingerprint, a hash of the values, of each column of a group's words or sentences, by name."""
        return self._about_text(group).fingerprints

    def _about_text(self, group: Group) -> TableMetadata:
        if group.items not in self._about_by_text:
            self._about_by_text[group.items] = group.items.read_metadata(self.root)
        return self._about_by_text[group.items]

    def sentences_in(self, group: Group) -> int:
        """Return the number of sentences in a group."""
        if group.items not in self._sentence_counts:
            self._sentence_counts[group.items] = len(set(group.items.sentence_numbers(self.root)))
        return self._sentence_counts[group.items]

    def shown(self, task: str, slot: Slot, part: str = SCORES) -> StoredResult | None:
        """Return the current result under the key `slot`, or None.

        A new result replaces that one, so a plan may look it up to keep what it covers, such as the languages that a
        probe was transferred to.
        `part` is the kind of result within the task, such as its scores or its predictions.
        """
        if (task, part) not in self._shown_results:
            entries = self.repository.intact_results(task, part)
            self._shown_results[task, part] = {entry.slot.digest: entry for entry in entries}
        return self._shown_results[task, part].get(slot.digest)

    # Layers.

    def layers(self, stored: Sequence[int], group: Group) -> list[int]:
        """Return those of a group's `stored` layers that the study asks for.

        A layer that is asked for but not stored is a failure. The exception is a layer that only deeper models in the
        store have, such as layer 20 of a 12-layer model that is stored beside a 24-layer one. A model with a single
        layer, such as a web API for embeddings, gives that layer whatever is asked for. If none is asked for and only
        some layers still have their vectors, those are taken.
        """
        asked = self.study.layers
        if asked is None and group.layers and group.pruned:  # As in a store that `copy --layers` brought down.
            return sorted(set(stored) & set(group.layers))
        if asked is None or group.depth == 1:  # `depth` counts the model's layers, with the embedding layer.
            return sorted(stored)
        only_in_deeper_models = range(group.depth, max(other.depth for other in self._all_groups))
        missing = [layer for layer in asked if layer not in stored and layer not in only_in_deeper_models]
        if missing:
            self.failures.append(
                f"Layer {join_names(missing)} of {group.model} is not stored for {group.corpus} "
                f"(it has {join_names(sorted(stored))}). Extract it, or change --layers."
            )
        return sorted(set(stored) & set(asked))

    def stored_layers(self, name: str, needs: Needs) -> list[StoredLayer]:
        """Return each selected layer of each model, corpus, language and pooling that has what an analysis needs.

        Parameters
        ----------
        name
            The analysis's name, for messages.
        needs
            The unit whose hidden states it reads, or the probing task whose examples it reads.
        """
        task = self.study.probing_task(needs.task) if needs.task else None
        if task:
            groups = self.groups(name, self.suits(task))
        else:
            groups = self.groups(name, lambda group: needs.unit in (group.unit, ANY_UNIT))

        layers = []
        for splits in group_by(groups, *_ALL_BUT_SPLIT):
            by_split = {group.split: group for group in splits}
            # The analysis can read any column, so a change in any must change its results' addresses.
            labels = {group.split: sorted(self.fingerprints(group).values()) for group in splits}
            corpus_task = None
            if task:
                corpus_task = self.settled(task, splits[0], self._label_columns(task, splits)[-1])
            for number in self.layers(shared_layers(splits), splits[0]):
                layers.append(StoredLayer(self.root, by_split, number, corpus_task, labels))
        return layers

    # Probing tasks and their datasets.

    def suits(self, task: Task) -> Callable[[Group], bool]:
        """Return a function that says whether a group has a probing task's unit and labels."""
        return lambda group: group.unit in task.stored_units and bool(self._label_columns(task, [group]))

    def _label_columns(self, task: Task, groups: Iterable[Group]) -> list[str]:
        """Return the columns that hold the task's labels in any of the groups. `--label-column` can add several."""
        columns: list[str] = []
        for group in groups:
            columns += self._about_text(group).columns_for(task.column)
        return list(dict.fromkeys(columns))

    def settled(self, task: Task, group: Group, label_column: str = "") -> Task:
        """Return a probing task as it applies to a group, with its metric, its unit and its columns decided.

        `label_column` is one of the columns that hold the task's labels, by default the last.
        """
        task = self.with_metric_for(task, group, label_column).with_default_unit(group.unit)
        place = f"{group.corpus} {group.language} {group.split}"
        return column_tasks.with_columns_among(task, list(self.fingerprints(group)), place)

    def with_metric_for(self, task: Task, group: Group, label_column: str = "") -> Task:
        """Return a probing task with its column of labels in a group, and with the metric that those call for.

        If the task's metric is `auto`, all the labels of the group's corpus decide it: R² for numbers, for example. A
        column with several labels for each item always decides it.
        """
        key = (task.name, group.corpus)
        if task.labels_decide and key not in self._tasks_with_metric:
            self._tasks_with_metric[key] = self._choose_metric(task, group.corpus)
        task = self._tasks_with_metric.get(key, task)
        task = task.with_label_column(label_column or self._label_columns(task, [group])[-1])
        if task.labels in self._about_text(group).label_sets:
            return column_tasks.for_label_sets(task, f"{group.corpus} {group.language}")
        return task

    def _choose_metric(self, task: Task, corpus: str) -> Task:
        """Return the task with the metric that suits a corpus's labels. Raise if they are unusable as classes."""
        groups = [group for group in self.stored(self.suits(task)) if group.corpus == corpus]
        if any(task.column in self._about_text(group).label_sets for group in groups):
            return column_tasks.for_label_sets(task, corpus)
        texts = dict.fromkeys(group.items for group in groups)
        labels_by_text = {items: items.read(self.root)[task.column].unique() for items in texts}
        task = column_tasks.with_metric_of(task, chain(*labels_by_text.values()), corpus)
        if not task.metric.is_numeric:
            for items, labels in labels_by_text.items():
                classes = [label for label in labels if label]
                place = f"{items.corpus} {items.language} {items.split}"
                column_tasks.check_classes(task, classes, place, items.split == "train")
        return task

    def datasets(self, task: Task, needed: Sequence[str] = SPLITS, folds: int = 0) -> list[Dataset]:
        """Return a probing task's dataset for each selected model, corpus, language, pooling and column of labels.

        Parameters
        ----------
        task
            The probing task.
        needed
            The splits that a dataset must have. One that lacks any is a failure, and is left out.
        folds
            The number of folds for cross-validation, for which any splits will do. 0 keeps the stored splits.
        """
        datasets = []
        used_groups: list[Group] = []
        for splits in group_by(self.groups(task.name, self.suits(task)), *_ALL_BUT_SPLIT):
            for column in self._label_columns(task, splits):
                groups = {group.split: group for group in splits if column in self.fingerprints(group)}
                missing = [split for split in needed if split not in groups]
                if missing and not folds:
                    self.failures.append(self._missing_splits_message(splits[0], missing))
                    continue
                try:
                    datasets.append(self._build_dataset(task, column, groups, folds))
                    used_groups += groups.values()
                except ProbestoreError as error:
                    self.failures.append(str(error))
        _warn_of_unequal_text(used_groups)
        return datasets

    def _missing_splits_message(self, group: Group, missing: Sequence[str]) -> str:
        """Return the message for a dataset that lacks splits.

        The remedy depends on whether those splits were never extracted, or are *set aside*: still on disk, but no
        longer shown or used.
        """
        cause = (
            f"{group.corpus} {group.language} has no {join_names(missing)} split for {group.model}, "
            "which a probe needs."
        )
        if any(self.repository.every_version_of(replace(group.key, split=split)) for split in missing):
            return f"{cause} An earlier version of it is set aside. Extract all splits of the version that you mean."
        return (
            f"{cause} Cross-validate a probing task with --folds 5, extract all splits, or extract a single file with "
            "--task, so that it is split by seed."
        )

    def _build_dataset(self, task: Task, column: str, groups: Mapping[str, Group], fold_count: int) -> Dataset:
        """Return the dataset of some splits, with its labels from `column`. Raise if a split does not suit the task."""
        # Settling the task for a split checks that the split has its columns, so every split is tried.
        tasks = [self.settled(task, group, column) for group in groups.values()]
        # A split with no labels does not show that the others have several for each item.
        task = max(tasks, key=lambda settled: settled.metric.has_label_sets)
        if task.needs_trees:
            for group in groups.values():
                fault = self._about_text(group).tree_fault
                if fault:
                    raise ProbestoreError(fault)
        columns = {split: self.fingerprints(group) for split, group in groups.items()}
        folds = self._divide_into_folds(groups, fold_count) if fold_count else None
        return Dataset.from_groups(task, groups, columns, folds)

    def _divide_into_folds(self, groups: Mapping[str, Group], count: int) -> Folds:
        """Return the folds of the splits' text. They are made once, and shared by all the models."""
        texts = [groups[split].items for split in SPLITS if split in groups]
        key = (count, *texts)
        if key not in self._folds:
            place = f"{texts[0].corpus} {texts[0].language}"
            tables = {}
            for items in texts:
                tables[items.split] = items.drop_labels_named_like_text(self.root, items.read(self.root))
            self._folds[key] = divide_into_folds(tables, count, place)
        return self._folds[key]

    # Baselines: a model's twin (the same architecture with random weights), and an untrained BiLSTM.

    def baselines(self, dataset: Dataset) -> dict[Baseline, Dataset]:
        """Return a dataset's counterpart for each baseline with vectors of its own that is stored for the same text.

        Warn if the task's own baseline is missing. Any other, apart from a twin that `--twin` asked for, is left out if
        its selected layers were deleted to save space, unless a stored score of this dataset already used it.
        """
        return self._stored_baselines.datasets_for(dataset)

    def twin_of(self, group: Group) -> Group | None:
        """Return the untrained twin's group for the same text, or None if it is not stored or twins are turned off."""
        return self._stored_baselines.twin_of(group)

    @cached_property
    def _stored_baselines(self) -> StoredBaselines:
        return StoredBaselines(self.repository, self.study, self._all_groups)


def group_by(groups: Iterable[Any], *names: str, of: Callable[[Any], Group] = lambda group: group) -> list[list[Any]]:
    """Return lists of the groups that agree in the attributes `names`, in order of first appearance.

    To gather other objects, such as datasets, pass a function `of` that gives each one's group.
    """
    lists_by_key: dict[tuple[Any, ...], list[Any]] = {}
    for group in groups:
        key = tuple(getattr(of(group), name) for name in names)
        lists_by_key.setdefault(key, []).append(group)
    return list(lists_by_key.values())


def _warn_of_unequal_text(groups: Iterable[Group]) -> None:
    """Warn if models were extracted from different text for one split, as when its file was edited in between."""
    for split_groups in group_by(groups, "corpus", "language", "split", "unit"):
        if len({group.text_hash for group in split_groups}) > 1:
            first = split_groups[0]
            warn(
                f"{join_names(group.model for group in split_groups)} were extracted from different versions of "
                f"{first.corpus} {first.language} {first.split}. Extract them again before you compare them."
            )

"""What each model's results of one task were made with."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from probestore.analysis.base import Analysis
from probestore.declarations.dimensions import LABEL_COLUMN, OF
from probestore.errors import ProbestoreError
from probestore.store import cell_folders, own_tasks, settings
from probestore.store.cells import StoredCell
from probestore.store.groups import Group
from probestore.store.index import Index
from probestore.store.provenance import IN_MEMORY
from probestore.studies import registry, tasks
from probestore.studies.models import SERVICE
from probestore.studies.names import SPLITS
from probestore.studies.schema import CorpusSettings

Settings = dict[str, Any]
_PRECISIONS = ("fp32", "bf16", "fp16")


@dataclass
class Run:
    task: str
    models: dict[str, Settings]  # By name, as a study's `[model.NAME]` tables, with any `series` and `step`.
    corpus: Settings
    of_vectors: Settings  # Settings that hold for every task of a study.
    own: Settings  # The analysis's. A set gathers what its cells had.
    depth: int
    languages: set[str] = field(default_factory=set)
    layers: set[int] = field(default_factory=set)
    poolings: set[str] = field(default_factory=set)
    usual_poolings: set[str] = field(default_factory=set)  # Those that it gets if a study names none.


class Runs:
    """`folder` is where the study files will be, and so what their paths start from."""

    def __init__(self, index: Index, folder: Path) -> None:
        self._index = index
        # Each asks the file system, and a cell of a transfer has vectors of every language.
        self._seen_from_folder = cache(partial(settings.seen_from, folder, index.path))
        self._groups = {group.fingerprint: group for group in index.groups() if not group.provenance.baseline}
        self._recorded: dict[str, Settings] = {}
        self._own_tasks = own_tasks.in_results(index.path) | own_tasks.read(index.path)
        self.left_out: dict[str, list[str]] = {}  # Tasks, by the reason.

    def of(self, task: str) -> Iterator[Run]:
        gathered: dict[str, Run] = {}
        if (analysis := self._analysis(task)) is None:
            self.left_out.setdefault("the analysis is not installed", []).append(task)
            return
        for entry in self._index.scores(task):
            try:
                run = self._run(entry, analysis)
            except ProbestoreError as reason:
                self.left_out.setdefault(str(reason), []).append(task)
                continue
            fixed = {name: value for name, value in run.own.items() if not isinstance(value, set)}
            whole = gathered.setdefault(json.dumps([run.models, run.corpus, run.of_vectors, fixed]), run)
            whole.languages |= run.languages
            whole.layers |= run.layers
            whole.poolings |= run.poolings
            whole.own |= {name: whole.own[name] | run.own[name] for name in run.own.keys() - fixed.keys()}
        yield from gathered.values()

    def _analysis(self, task: str) -> Analysis | None:
        """A study's own task has the settings of a built-in one of its family."""
        family = self._index.declaration(task).recognised_by
        installed = cast(list[Analysis], list(registry.available().values()))
        alike = [own for own in installed if own.recognised_by == family]
        return next((own for own in alike if own.name == task), alike[0] if family and alike else None)

    def _run(self, entry: StoredCell, analysis: Analysis) -> Run:
        own, slot = analysis.settings_in(entry, self._index), entry.slot
        own |= self._task_table(entry, str(slot.own.get(OF.name, entry.cell.task)))
        run = Run(entry.cell.task, {}, {}, {}, own, depth=0)
        # A cell that spans layers and poolings is made from cells that each have one.
        spanned = (
            [entry] if slot.layer is not None or analysis.command != "analyse" else entry.sources(self._index.path)
        )
        run.layers = {cell.slot.layer for cell in spanned if cell.slot.layer is not None}
        run.poolings = {cell.slot.pooling for cell in spanned} - {""}
        if groups := [self._groups[name] for name in entry.cell.inputs if name in self._groups]:
            self._add_vectors(run, groups)
        else:
            self._add_own_data(run, entry, analysis.command)
        if column := slot.own.get(LABEL_COLUMN.name):
            run.corpus[LABEL_COLUMN.name] = column
        return run

    def _task_table(self, entry: StoredCell, name: str) -> Settings:
        usual = next((task.metric.name for task in tasks.BUILT_IN if task.name == name), None)
        metric = entry.notes.recipe.get("metric", usual)
        table = self._own_tasks.get(name) or (usual and metric != usual and {"metric": metric})
        return {"task": {name: table}} if table else {}

    def _model(self, name: str) -> Settings:
        versions = self._index.contents.holders.models.get(name)
        if not versions or not (versions[0].source or versions[0].folder):
            raise ProbestoreError("the store did not record where a model came from")
        weights = versions[0]
        if not weights.source:
            return {"path": self._path(weights.folder), **weights.lineage.columns}
        if weights.lineage.series:  # Its step is named by its revision, which a commit would hide.
            return {"path": name, **weights.lineage.columns}
        is_service = weights.source.startswith(SERVICE)
        return {"path": weights.source if is_service else f"{weights.source.partition('@')[0]}@{weights.revision}"}

    def _path(self, recorded: str) -> str:
        if recorded == IN_MEMORY:
            raise ProbestoreError("a model or the data was given in memory")
        return self._seen_from_folder(recorded) or "PATH"

    def _add_vectors(self, run: Run, groups: Sequence[Group]) -> None:
        first, records = groups[0], [self._settings_of(group) for group in groups]
        corpora = [self._corpus(record) for record in records]
        if any(corpus != corpora[0] for corpus in corpora):
            raise ProbestoreError("its languages or splits were read by separate commands")
        splits = [split for split in SPLITS if any(group.split == split for group in groups)]
        run.corpus = corpora[0] | ({} if len(splits) == len(SPLITS) else {"splits": splits})
        run.languages, run.depth = {group.language for group in groups}, first.depth
        for group, record in zip(groups, records, strict=True):
            run.models[group.model] = self._model(group.model) | self._facts(group.model, record)
        if first.provenance.precision in _PRECISIONS:
            run.of_vectors["precision"] = first.provenance.precision
        if "twin" in records[0]:
            run.of_vectors["twin"] = records[0]["twin"]
        if "poolings" not in records[0]:
            alike = (own for own in self._groups.values() if own.pass_key == first.pass_key)
            run.usual_poolings = {own.pooling for own in alike if self._settings_of(own) == records[0]}

    def _settings_of(self, group: Group) -> Settings:
        if group.fingerprint not in self._recorded:
            self._recorded[group.fingerprint] = settings.behind(self._index.path, self._index.contents.holders, group)
        if not self._recorded[group.fingerprint]:
            raise ProbestoreError("its vectors were imported, or the store did not record their settings")
        return self._recorded[group.fingerprint]

    def _corpus(self, record: Settings) -> Settings:
        of_the_run = ("tasks", "languages", "splits", LABEL_COLUMN.name)
        names = [name for name in CorpusSettings.model_fields if name in record and name not in of_the_run]
        return {name: record[name] for name in names} | {"data": self._path(record["data"])}

    def _facts(self, model: str, record: Settings) -> Settings:
        facts = dict(record.get("model", {}).get(model, {}))
        if "base" in facts:
            facts["base"] = self._path(facts["base"])
        listed = [name.strip() for names in record.get("trained_on", []) for name in names.split(",")]
        return facts | ({"languages": listed} if listed else {})

    def _add_own_data(self, run: Run, entry: StoredCell, command: str) -> None:
        """For a command that reads its own data. Of that, the store holds at most the test split."""
        run.languages, run.models = {entry.slot.language} - {""}, {entry.slot.model: self._model(entry.slot.model)}
        run.of_vectors["command"] = command
        if OF.name not in entry.slot.own:
            return
        root, sources = self._index.path, entry.sources(self._index.path)
        if (precision := sources[0].cell.settings.get("precision")) in _PRECISIONS:
            run.of_vectors["precision"] = precision
        tests = [table.about(root) for table in cell_folders.tests_of(root, sources)]
        if not (data := next((about.data for about in tests if about.data), "")):
            raise ProbestoreError("the store did not record where the data came from")
        run.corpus = {"data": self._path(data), "corpus": entry.slot.corpus}
        if size := entry.notes.train_sentences:
            run.corpus["max_train_sentences"] = size
        run.own[command] = {"tasks": [entry.slot.own[OF.name]]}

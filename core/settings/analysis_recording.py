"""Recording one `analyse` as studies that can extract and score the same results again.

`analyse` only names what a store holds, so the settings of corpora and models come from what `extract` recorded
there.

- A *study* is a run's settings, as a TOML file holds them. It has a `[[corpora]]` table for each corpus.
- A `Group` is the stored vectors of one model on one split.
- A result's `inputs` include the fingerprints (hashes) of the groups that it read.
- A result's *address* is its path in the store.
- Its `slot` is its key. `slot.own` holds the key's less usual columns, such as the label column.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from probestore.core.resources.names import SPLITS
from probestore.core.settings import recording
from probestore.core.settings.analysis_settings import settings_of
from probestore.core.settings.recording import NotReproducibleError, Settings
from probestore.core.settings.registry import AnalysisBase
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.declarations.dimensions import LABEL_COLUMN
from probestore.store.records import Group, Result, StudyRecord
from probestore.store.repository import Repository

# These can differ between two extractions of one corpus, so they are taken from the results instead.
_SET_BY_EACH_RUN = ("tasks", "languages", "splits", LABEL_COLUMN.name)
_PRECISIONS = {"fp32", "bf16", "fp16"}


@dataclass
class _Draft:
    """One study in the making: results whose analyses agree on every setting that they share.

    Attributes
    ----------
    all_settings
        Every setting of those analyses, changed or not, as text to compare.
    changed_settings
        Those that are not at their default, which the study must state.
    addresses, groups, layers
        The results, and the groups (by fingerprint) and layers that they read.
    corpora
        A `[[corpora]]` table for each corpus and task.
    """

    all_settings: dict[str, str] = field(default_factory=dict)
    changed_settings: Settings = field(default_factory=dict)
    addresses: list[str] = field(default_factory=list)
    groups: dict[str, Group] = field(default_factory=dict)
    layers: set[int] = field(default_factory=set)
    corpora: list[Settings] = field(default_factory=list)

    def agrees_with(self, all_settings: dict[str, str]) -> bool:
        return all(self.all_settings.get(name, value) == value for name, value in all_settings.items())

    def add_corpus(self, corpus: Settings, task: str, languages: Iterable[str]) -> None:
        """Add `languages` to the table for this corpus and task, and make that table if it is new."""
        new_table = corpus | {"tasks": [task], "languages": []}
        table = _find_alike(self.corpora, new_table, apart_from="languages")
        if table is None:
            table = new_table
            self.corpora.append(table)
        table["languages"] = sorted({*table["languages"], *languages})


class AnalysisRecorder:
    """Gathers the results that one `analyse` was asked for, and gives as few studies as will make them again."""

    def __init__(self, study: Study, repository: Repository) -> None:
        self._study = study
        self._repository = repository.freeze()  # A fixed view of the store, which reads nothing twice.
        groups = self._repository.groups()
        # Baselines' vectors, such as those of a model's *twin* (its copy with random weights), are left out.
        self._groups = {group.fingerprint: group for group in groups if not group.provenance.baseline}
        self._extraction_settings: dict[str, Settings] = {}  # A cache, by a group's fingerprint.
        self._drafts: list[_Draft] = []
        self._not_reproducible: dict[str, list[str]] = {}  # Results' addresses, by the reason.

    def languages_of(self, score: Result) -> list[str]:
        """Return the languages whose vectors a result read."""
        return sorted({group.language for group in self._groups_of(score)})

    def add(self, analysis: AnalysisBase, scores: Iterable[Result], layers: Collection[int]) -> None:
        """Note the results that an analysis was asked for, and the `layers` that it reads for them."""
        try:
            changed_settings = recording.changed_settings(analysis, self._repository)
        except NotReproducibleError as reason:
            self._not_reproducible.setdefault(str(reason), []).extend(score.address for score in scores)
            return
        all_settings = {name: repr(getattr(analysis, name)) for name in settings_of(analysis)}
        for score in scores:
            groups = self._groups_of(score)
            try:
                corpus = self._corpus_table(groups)
                for group in groups:
                    recording.model_table(self._repository, group.model)  # Called for the error that it may raise.
            except NotReproducibleError as reason:
                self._not_reproducible.setdefault(str(reason), []).append(score.address)
                continue
            label_column = score.slot.own.get(LABEL_COLUMN.name, "")
            if label_column:
                corpus[LABEL_COLUMN.name] = label_column
            # One study reads a corpus with one label column, so that must agree too.
            draft = self._draft_for(all_settings | {f"label column of {score.slot.corpus}": str(label_column)})
            draft.changed_settings |= changed_settings
            draft.addresses.append(score.address)
            draft.groups |= {group.fingerprint: group for group in groups}
            draft.layers.update(layers)
            draft.add_corpus(corpus, score.task, self.languages_of(score))

    def records(self) -> list[StudyRecord]:
        """Return a record for each reason that some results cannot be made again, and one for each study."""
        records = []
        for reason, addresses in self._not_reproducible.items():
            records.append(StudyRecord("analyse", sorted(addresses), obstacle=reason))
        return records + [self._finish(draft) for draft in self._drafts]

    def _groups_of(self, score: Result) -> list[Group]:
        return [self._groups[fingerprint] for fingerprint in score.inputs if fingerprint in self._groups]

    def _draft_for(self, all_settings: dict[str, str]) -> _Draft:
        """Return the first draft that agrees with these settings, or a new one, and add them to it."""
        for draft in self._drafts:
            if draft.agrees_with(all_settings):
                draft.all_settings |= all_settings
                return draft
        self._drafts.append(_Draft(dict(all_settings)))
        return self._drafts[-1]

    def _finish(self, draft: _Draft) -> StudyRecord:
        """Turn a draft into its record, with a table for each model that its results read."""
        groups = list(draft.groups.values())
        tasks = [corpus["tasks"][0] for corpus in draft.corpora]
        settings = draft.changed_settings | recording.task_tables(self._study, tasks)
        settings |= self._vector_settings(groups, draft.layers)
        model_tables = {}
        for group in groups:
            extraction = self._extracted_with(group)
            # What the user declared about the model, such as its kind and the languages that it was trained on.
            facts = extraction.get("model", {}).get(group.model, {})
            languages = recording.training_languages(extraction.get("trained_on", []))
            model_tables[group.model] = recording.model_table(self._repository, group.model) | facts | languages
        return StudyRecord("analyse", sorted(draft.addresses), model_tables, _join_tasks(draft.corpora), settings)

    def _vector_settings(self, groups: Sequence[Group], layers: set[int]) -> Settings:
        """Return the `layers`, `poolings`, `precision` and `twin` that give these groups.

        A setting is left out if its default gives them, as with `layers` when all were read. `precision` and `twin` are
        also left out if the groups differ in them.
        """
        settings: Settings = {}
        every_layer = set(range(max(group.depth for group in groups)))
        if layers and layers != every_layer:
            settings["layers"] = sorted(layers)
        if self._study.poolings or any("poolings" in self._extracted_with(group) for group in groups):
            settings["poolings"] = sorted({group.pooling for group in groups})
        precisions = {group.provenance.precision for group in groups}
        if len(precisions) == 1 and precisions <= _PRECISIONS:
            settings["precision"] = precisions.pop()
        twin_choices = {self._study.twin}
        if self._study.twin is None:
            twin_choices = {self._extracted_with(group).get("twin") for group in groups}
        if len(twin_choices) == 1 and None not in twin_choices:
            settings["twin"] = twin_choices.pop()
        return settings

    def _extracted_with(self, group: Group) -> Settings:
        """Return the settings that `extract` recorded for a group."""
        if group.fingerprint not in self._extraction_settings:
            self._extraction_settings[group.fingerprint] = self._repository.read_extraction_settings(group)
        return self._extraction_settings[group.fingerprint]

    def _corpus_table(self, groups: Sequence[Group]) -> Settings:
        """Return the one `[[corpora]]` table that reads the text of all these groups."""
        names = [name for name in CorpusSettings.model_fields if name not in _SET_BY_EACH_RUN]
        tables = []
        for group in groups:
            extraction = self._extracted_with(group)
            tables.append({name: extraction[name] for name in names if name in extraction})
        # `is_extracted` is false for imported vectors, which were made outside probestore.
        if not tables or not all(tables) or not all(group.provenance.kind.is_extracted for group in groups):
            raise NotReproducibleError("its vectors were imported, or the store did not record their settings")
        table = tables[0]
        if any(other != table for other in tables):
            raise NotReproducibleError("its languages or splits were read by separate commands")
        recording.require_on_disk(table["data"])
        stored_splits = {group.split for group in groups}
        splits = [split for split in SPLITS if split in stored_splits]
        if len(splits) < len(SPLITS):
            table["splits"] = splits
        return table


def _find_alike(tables: Iterable[Settings], wanted_table: Settings, apart_from: str) -> Settings | None:
    """Return the first of `tables` that equals `wanted_table` in all but one key."""
    for table in tables:
        if table == wanted_table | {apart_from: table[apart_from]}:
            return table
    return None


def _join_tasks(corpora: Iterable[Settings]) -> list[Settings]:
    """Merge the `[[corpora]]` tables that differ only in their tasks."""
    joined: list[Settings] = []
    for corpus in corpora:
        alike = _find_alike(joined, corpus, apart_from="tasks")
        if alike:
            alike["tasks"] = [*alike["tasks"], *corpus["tasks"]]
        else:
            joined.append(dict(corpus))
    return joined

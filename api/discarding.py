"""`run --discard-vectors`: extract, analyse and delete vectors a part at a time, so that a study needs little disk.

A `Job` is one pass of one model over one split. A `Part` is the fewest jobs that can be analysed on their own. A
`Group` is one job's stored vectors under one pooling, and a *series* is the checkpoints of one training run.
A model's *baselines* are probed beside it. One is its *twin*, a copy with random weights.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.engine import analysing
from probestore.common.errors import ProbestoreError, join_names, summarise_error
from probestore.common.messages import say, warn
from probestore.core.resources.model_pairs import Pair, find_first_checkpoint, find_model_pairs
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.extract.jobs.extraction import Extraction, merge_jobs
from probestore.extract.jobs.job import Job
from probestore.store import maintenance
from probestore.store.records import Group, PassKey
from probestore.store.repository import Repository


@dataclass(frozen=True)
class Part:
    """One model with its baselines, on one language or, where an analysis spans languages, on one corpus."""

    model: str
    jobs: Sequence[Job]
    corpora: Sequence[CorpusSettings]
    partners: Sequence[str] = ()  # The models that an analysis compares it with. `jobs` includes theirs.

    @property
    def name(self) -> str:
        languages = join_names((job.split.language for job in self.jobs), 6)
        return f"{self.model} on {self.jobs[0].split.corpus} {languages}"

    def narrow(self, study: Study) -> Study:
        """Return the study, narrowed to this part."""
        layers = self.jobs[0].layers if study.layers else None  # Only those of the named layers that the model has.
        return study.model_copy(
            update={"models": [self.model, *self.partners], "corpora": list(self.corpora), "layers": layers}
        )


class InParts:
    """Divides a study into parts, and plans or runs them.

    The study is given twice: with the settings for `extract`, and with those for `analyse`.
    """

    def __init__(self, extraction_study: Study, analysis_study: Study, repository: Repository) -> None:
        if extraction_study.shard:
            raise ProbestoreError("--discard-vectors needs all of a part's splits, so leave out --shard.")
        self._extraction = Extraction.from_study(extraction_study, repository, temporary=True)
        self._study = analysis_study
        # A corpus of pairs or of target words can bring a task of its own, which the store has yet to learn of.
        unknown = set(self._extraction.column_tasks) - {*analysis_study.task, *analysis_study.column_tasks}
        if unknown:
            tables = {name: self._extraction.column_tasks[name] for name in unknown}
            self._study = Study(**analysis_study.given() | {"task": analysis_study.task | tables})
        self._repository = repository
        self._divide()

    def plan(self) -> pd.DataFrame:
        """Return the plan as `extract` gives it, with the number of each row's `part`."""
        # Whether the run would hide stored work, as it does when a model's name has new weights. This tells the user.
        sets_work_aside = self._extraction.announce()
        part_plans = []
        for number, part in enumerate(self._parts, 1):
            part_plan = self._extraction.plan(part.jobs).assign(part=number)
            if not sets_work_aside and self._was_extracted(part) and self._is_analysed(part):
                part_plan = part_plan.assign(state="analysed", bytes=0)
            part_plans.append(part_plan)
        plan = pd.concat(part_plans, ignore_index=True) if part_plans else self._extraction.plan([]).assign(part=0)
        return self._extraction.add_failed_rows(self._extraction.add_memory_columns(plan))

    def run(self, force: bool) -> None:
        """Run every part. One that fails keeps its vectors, and the whole study's analysis later says why."""
        extraction = self._extraction
        # Stored vectors that are in doubt are kept only if a few rows come out the same when computed again.
        extraction.recheck()
        self._divide()
        for part in self._parts:
            if not self._was_extracted(part):
                extraction.require_feasible(extraction.plan(part.jobs))
        extraction.announce()
        while not self._run_parts(force):
            self._divide()
        extraction.raise_failures()

    # Dividing

    def _divide(self) -> None:
        """Work out the parts from the extraction's present jobs."""
        self._pairs, self._jobs_to_keep = self._compared_models()
        self._parts: list[Part] = []
        for corpus_name in dict.fromkeys(job.split.corpus for job in self._extraction.jobs):
            self._parts.extend(self._parts_of_corpus(corpus_name))

    def _compared_models(self) -> tuple[list[Pair], set[PassKey]]:
        """Return the pairs of models that an analysis reads together, and the jobs whose vectors must be kept.

        Those are the jobs of each series's first checkpoint. Later checkpoints are compared with it, and by then a
        Trainer may have deleted its folder.
        """
        weights = {job.extractor.name: job.extractor.weights for job in self._extraction.jobs if job.extractor.weights}
        has_series = any(version.lineage.series for version in weights.values())
        if not any(self._compares_models(corpus, has_series) for corpus in self._study.chosen_corpora()):
            return [], set()
        all_weights = self._repository.versions.current_models | weights
        jobs_to_keep: set[PassKey] = set()
        for model in weights:
            if find_first_checkpoint(model, all_weights) == model:
                jobs_to_keep.update(job.key for job in self._extraction.jobs_by_model[model])
        return find_model_pairs(list(weights), self._extraction.names_by_argument, all_weights), jobs_to_keep

    def _compares_models(self, corpus: CorpusSettings, has_series: bool) -> bool:
        analyses = cast(list[Analysis], self._study.analyses(corpus))
        if not analyses:  # With no task named, checkpoints are compared.
            return has_series
        return any(analysis.spans_models for analysis in analyses)

    def _spans_languages(self, corpus: CorpusSettings, jobs: Sequence[Job]) -> bool:
        analyses = cast(list[Analysis], self._study.analyses(corpus))
        if not analyses:  # With no task named, translations are clustered and retrieved.
            return any(job.split.unit == "sentence" and "id" in job.split.table for job in jobs)
        return any(analysis.spans_languages for analysis in analyses if analysis.command == "analyse")

    def _parts_of_corpus(self, name: str) -> Iterator[Part]:
        """Yield a corpus's parts: for each language in turn or, if an analysis needs them together, for all at once."""
        corpora = [corpus for corpus in self._study.chosen_corpora() if corpus.name == name]
        corpora = [corpus.model_copy(update={"corpus": name}) for corpus in corpora]
        jobs = [job for job in self._extraction.jobs if job.split.corpus == name]
        languages = list(dict.fromkeys(job.split.language for job in jobs))
        if len(corpora) > 1 or self._spans_languages(corpora[0], jobs):
            yield from self._part_for_each_model(name, languages, corpora)
            return
        for language in languages:
            narrowed = corpora[0].model_copy(update={"languages": [language]})
            yield from self._part_for_each_model(name, [language], [narrowed])

    def _part_for_each_model(self, name: str, languages: list[str], corpora: list[CorpusSettings]) -> Iterator[Part]:
        """Yield a part for each model that has work on these languages of the corpus `name`."""
        jobs_by_model = {model: jobs for model, jobs in self._extraction.jobs_by_model.items() if jobs}
        # Models that share an untrained twin follow each other, so that it is extracted once.
        for model in sorted(jobs_by_model, key=lambda model: jobs_by_model[model][0].extractor.model_info.twin):
            partners = [second for first, second in self._pairs if first == model and second in jobs_by_model]
            all_jobs = merge_jobs(jobs_by_model[member] for member in (model, *partners))
            jobs = [job for job in all_jobs if job.split.corpus == name and job.split.language in languages]
            if jobs:
                yield Part(model, jobs, corpora, partners)

    # Running

    def _run_parts(self, force: bool) -> bool:
        """Run the parts in turn. Stop and return False if a checkpoint's folder was deleted meanwhile.

        That may change what the other checkpoints are compared with, so the study must be divided again.
        """
        model_count = len(self._extraction.jobs_by_model)
        finished_jobs: list[Job] = []
        for number, part in enumerate(self._parts, 1):
            needed = {job.key for job in part.jobs}
            self._discard([job for job in finished_jobs if job.key not in needed])
            finished_jobs = [job for job in finished_jobs if job.key in needed]
            # Another run on the same store waits before it discards these.
            with self._repository.using(passes=needed):
                if part.model not in self._extraction.failures and self._run_part(part, number, force):
                    finished_jobs += part.jobs
            if len(self._extraction.jobs_by_model) < model_count:
                return False
        self._discard(finished_jobs)
        return True

    def _run_part(self, part: Part, number: int, force: bool) -> bool:
        """Extract and analyse a part, unless that is done. Return whether it is finished."""
        extraction = self._extraction
        try:
            if not force and self._was_extracted(part):
                for job in part.jobs:
                    extraction.activate(job)  # Makes the store show this version of the model and the text.
                if self._is_analysed(part):
                    return True
            say(f"Part {number} of {len(self._parts)}: {part.name}")
            extraction.require_feasible(extraction.plan(part.jobs))
            extraction.run(part.jobs)
            was_deleted = not {part.model, *part.partners} <= extraction.jobs_by_model.keys()
            if was_deleted or any(job.extractor.name in extraction.failures for job in part.jobs):
                return False
            analysing.analyse(self._repository, part.narrow(self._study), force)
        except ProbestoreError as error:
            warn(f"{part.name} is unfinished, and keeps its vectors: {summarise_error(error)}.")
            return False
        return True

    def _is_analysed(self, part: Part) -> bool:
        return analysing.is_finished(self._repository, part.narrow(self._study))

    def _was_extracted(self, part: Part) -> bool:
        """Tell whether the store has all of a part's vectors, or had them before they were discarded.

        A job has a writer for each pooling. Its `later_rivals` are newer vectors of the same model and text, such as
        those of another precision, which the store would show instead. With any, the answer is no.
        """
        for job in part.jobs:
            for writer in job.writers(self._repository):
                if not writer.stored or not set(job.layers) <= set(writer.stored.known_layers) or writer.later_rivals():
                    return False
        return True

    def _discard(self, jobs: Sequence[Job]) -> None:
        """Delete the jobs' vectors, but only those that `--discard-vectors` extracted, which are marked `temporary`."""

        def find_groups() -> list[Group]:
            groups = []
            for job in jobs:
                if job.key not in self._jobs_to_keep:
                    groups += [writer.stored for writer in job.writers(self._repository)]
            # A group with no layers may be left by a run that was killed while it deleted them.
            return [group for group in groups if group and (group.temporary or not group.layers)]

        maintenance.discard_vectors(self._repository, find_groups)

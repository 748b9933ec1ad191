"""`run --discard-vectors`: extract, analyse and prune a study's grid a part at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.engine import analysing as analysing
from probestore.common.errors import ProbestoreError, first_line, listing
from probestore.common.messages import say, warn
from probestore.core.resources.model_pairs import Pair, first_of_series, model_pairs
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.extract.jobs.extraction import Extraction, each_job_once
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
    partners: Sequence[str] = ()  # The models that an analysis sets it beside. Their jobs are among its own.

    @property
    def name(self) -> str:
        languages = listing((job.split.language for job in self.jobs), 6)
        return f"{self.model} on {self.jobs[0].split.corpus} {languages}"

    def of(self, study: Study) -> Study:
        """The study, narrowed to this part."""
        layers = study.layers and self.jobs[0].layers
        return study.model_copy(
            update={"models": [self.model, *self.partners], "corpora": list(self.corpora), "layers": layers}
        )


class InParts:
    """`study` is for extraction, and `analysed` for the analyses."""

    def __init__(self, study: Study, analysed: Study, repository: Repository) -> None:
        if study.shard:
            raise ProbestoreError("--discard-vectors needs all of a part's splits, so leave out --shard.")
        self._extraction, self._study, self._repository = (
            Extraction.of_models(study, repository, temporary=True),
            analysed,
            repository,
        )
        self._arrange()

    def _arrange(self) -> None:
        self._pairs, self._kept = self._related_models()
        self._parts = list(self._divide())

    def _related_models(self) -> tuple[list[Pair], set[PassKey]]:
        """The pairs that an analysis reads together, and the vectors of each series's first checkpoint.

        Those are kept, since later checkpoints need them, and by then a Trainer may have deleted its folder.
        """
        by_model = self._extraction.by_model
        chosen = {job.subject.name: job.subject.weights for job in self._extraction.jobs if job.subject.weights}
        has_series = any(weights.lineage.series for weights in chosen.values())
        named = [cast(list[Analysis], self._study.analyses(corpus)) for corpus in self._study.chosen_corpora()]
        # With no task named, checkpoints are compared.
        if not any(any(analysis.spans_models for analysis in own) if own else has_series for own in named):
            return [], set()
        known = self._repository.versions.current_models | chosen
        firsts = (model for model in chosen if first_of_series(model, known) == model)
        kept = {job.key for model in firsts for job in by_model[model]}
        return model_pairs(list(chosen), self._extraction.named, known), kept

    def _divide(self) -> Iterator[Part]:
        # Models that share a twin follow each other, so that it is extracted once.
        by_model = {model: jobs for model, jobs in self._extraction.by_model.items() if jobs}
        models = sorted(by_model, key=lambda model: by_model[model][0].subject.model_info.twin)
        for name in dict.fromkeys(job.split.corpus for job in self._extraction.jobs):
            corpora = [
                own.model_copy(update={"corpus": name}) for own in self._study.chosen_corpora() if own.name == name
            ]
            every = [job for job in self._extraction.jobs if job.split.corpus == name]
            languages = list(dict.fromkeys(job.split.language for job in every))
            together = len(corpora) > 1 or self._spans_languages(corpora[0], every)
            for chosen in [languages] if together else [[language] for language in languages]:
                narrowed = corpora if together else [corpora[0].model_copy(update={"languages": chosen})]
                for model in models:
                    partners = [other for own, other in self._pairs if own == model and other in by_model]
                    needed = each_job_once(by_model[own] for own in (model, *partners))
                    if jobs := [job for job in needed if job.split.corpus == name and job.split.language in chosen]:
                        yield Part(model, jobs, narrowed, partners)

    def _spans_languages(self, corpus: CorpusSettings, jobs: Sequence[Job]) -> bool:
        if named := cast(list[Analysis], self._study.analyses(corpus)):
            return any(analysis.spans_languages for analysis in named if analysis.command == "analyse")
        # With no task named, translations are clustered and retrieved.
        return any(job.split.unit == "sentence" and "id" in job.split.table for job in jobs)

    def plan(self) -> pd.DataFrame:
        """As `extract` gives it, with the number of each row's `part`."""
        changes = self._extraction.announce()
        plans = []
        for number, part in enumerate(self._parts, 1):
            own = self._extraction.plan(part.jobs).assign(part=number)
            is_done = not changes and self._was_extracted(part) and self._is_analysed(part)
            plans.append(own.assign(state="analysed", bytes=0) if is_done else own)
        whole = pd.concat(plans, ignore_index=True) if plans else self._extraction.plan([]).assign(part=0)
        return self._extraction.with_unknowns(self._extraction.with_memory(whole))

    def run(self, force: bool) -> None:
        """A part that fails keeps its vectors, and the analysis of the whole study that follows says why."""
        extraction = self._extraction
        extraction.recheck()
        self._arrange()
        for part in self._parts:
            if not self._was_extracted(part):
                extraction.check(extraction.plan(part.jobs))
        extraction.announce()
        while not self._run_parts(force):
            self._arrange()
        extraction.raise_failures()

    def _run_parts(self, force: bool) -> bool:
        """False if a checkpoint was deleted meanwhile, which may change what the others are compared with."""
        extraction, models = self._extraction, len(self._extraction.by_model)
        finished: list[Job] = []
        for number, part in enumerate(self._parts, 1):
            shared = {job.key for job in part.jobs}
            self._discard([job for job in finished if job.key not in shared])
            finished = [job for job in finished if job.key in shared]
            # Another run on the same store waits before it discards these.
            with self._repository.using(passes=shared):
                if part.model not in extraction.failures and self._complete(part, number, force):
                    finished += part.jobs
            if len(extraction.by_model) < models:
                return False
        self._discard(finished)
        return True

    def _complete(self, part: Part, number: int, force: bool) -> bool:
        extraction, study = self._extraction, part.of(self._study)
        try:
            if not force and self._was_extracted(part):
                for job in part.jobs:
                    extraction.activate(job)
                if self._is_analysed(part):
                    return True
            say(f"Part {number} of {len(self._parts)}: {part.name}")
            extraction.check(extraction.plan(part.jobs))
            extraction.run(part.jobs)
            is_deleted = not {part.model, *part.partners} <= extraction.by_model.keys()
            if is_deleted or any(job.subject.name in extraction.failures for job in part.jobs):
                return False
            analysing.analyse(self._repository, study, force)
        except ProbestoreError as error:
            warn(f"{part.name} is unfinished, and keeps its vectors: {first_line(error)}.")
            return False
        return True

    def _is_analysed(self, part: Part) -> bool:
        return analysing.is_finished(self._repository, part.of(self._study))

    def _was_extracted(self, part: Part) -> bool:
        """Whether the store has all its vectors, or had them."""
        return all(
            writer.stored and set(job.layers) <= set(writer.stored.known_layers) and not writer.later_rivals()
            for job in part.jobs
            for writer in job.writers(self._repository)
        )

    def _discard(self, jobs: Sequence[Job]) -> None:
        """Only what a run of this kind extracted. Vectors that were stored to keep stay."""

        def find() -> list[Group]:
            discarded = (job for job in jobs if job.key not in self._kept)
            stored = (writer.stored for job in discarded for writer in job.writers(self._repository))
            # One with no layers may have been killed while it was pruned.
            return [group for group in stored if group and (group.temporary or not group.layers)]

        maintenance.discard_vectors(self._repository, find)

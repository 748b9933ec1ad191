"""Generating from prompts into the store, a result for each prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.messages import progress
from probestore.core.resources.models import training_facts
from probestore.core.settings.study import Study
from probestore.extract.generation import service_sampling
from probestore.extract.jobs.runner import Computed, ModelCommand, ModelToRun, Outputs, Step
from probestore.extract.models.loading.model_cards import with_card_languages
from probestore.extract.recipes import TOP_K, Sampling
from probestore.store.hashing import digest
from probestore.store.records import Result, SampleNotes, Slot
from probestore.store.repository import Repository


@dataclass(frozen=True)
class _Prompts(Step):
    rows: dict[str, Any]  # Of the table of prompts, by the address of their result.
    settings: dict[str, Any]


class Generate(ModelCommand[_Prompts]):
    def __init__(self, study: Study, repository: Repository, sampling: Sampling, prompts: pd.DataFrame) -> None:
        super().__init__(study, repository)
        if not study.models:
            raise ProbestoreError("Name a causal model with --model, such as BLOOM or openai:NAME.")
        self._sampling, self._prompts = sampling, prompts

    def plan(self, model: ModelToRun) -> list[_Prompts]:
        name, is_service = model.source.model.name, model.source.model.is_service
        settings = {entry.name: getattr(self._sampling, entry.name) for entry in fields(Sampling)}
        settings |= {"seed": self.study.seed, **model.settings, "top_k": None if is_service else TOP_K}
        if self.study.precision in ("bf16", "fp16") and not is_service:  # `auto` must not take these for its own.
            settings["precision"] = self.study.precision
        results, rows = [], {}
        for row in self._prompts.to_dict("records"):
            slot = Slot(corpus=row["corpus"], model=name, language=row["language"], own={"id": digest(row["prompt"])})
            results.append(self._sampling.fits.cell(slot, settings=settings | {"category": row["category"]}))
            rows[results[-1].address] = row
        return [_Prompts(results, None, rows, settings)]

    def compute(self, loaded: ModelToRun, step: _Prompts, missing: Sequence[Result]) -> Outputs:
        source, rows = loaded.source, [step.rows[result.address] for result in missing]
        model, texts = source.model, [row["prompt"] for row in rows]
        if model.is_service:
            continuations = service_sampling.continuations(model, texts, self.study.seed, self._sampling)
        else:
            from probestore.extract.generation.sampling import from_checkpoint

            continuations = from_checkpoint(source, texts, self._sampling)
            model = with_card_languages(model, source.revision)
        with progress(f"Generating with {model.name}", len(missing)) as advance:
            for result, row, samples in zip(missing, rows, continuations, strict=True):
                table = pd.DataFrame({"category": row["category"], "prompt": row["prompt"], "text": samples})
                notes = SampleNotes(facts=training_facts(model.training, row["language"]), sampling=step.settings)
                yield Computed(result, {result.part: table.reset_index(names="sample")}, notes)
                advance(1)

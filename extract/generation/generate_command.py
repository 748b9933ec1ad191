"""The `generate` command: sample continuations of each prompt, and store one result for each prompt.

`analysis/analyses/generation.py` holds the settings, and afterwards scores the stored text. This is the simplest
`ModelCommand`, and the one to copy for a new command. `extract/jobs/runner.py` calls its methods, and says what else a
new command takes.

A *study* is the command's settings. A *result* is a folder of tables in the *store*, which a `Repository` reads and
writes, and its *address* is its path there. A model's `kind` is what it can do as a checkpoint or as a web service.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.messages import progress
from probestore.core.resources.models import training_facts
from probestore.core.settings.study import Study
from probestore.extract.jobs.runner import Computed, ModelCommand, ModelToRun, Outputs, Step
from probestore.extract.recipes import Sampling, settings_of
from probestore.store.hashing import digest
from probestore.store.records import Result, SampleNotes, Slot
from probestore.store.repository import Repository


@dataclass(frozen=True, kw_only=True)
class _GenerateStep(Step):
    """All the prompts for one model. Its fields carry to `compute` what `plan` has worked out."""

    prompt_by_address: Mapping[str, Mapping[str, Any]]  # For each result, its row of the table of prompts.
    settings: dict[str, Any]  # All that determines the text, besides the prompt.


class Generate(ModelCommand[_GenerateStep]):
    """Continue prompts with each of a study's models.

    `sampling` is the analysis with its settings. `prompts` has the columns prompt, corpus, language and category.
    """

    name = "generate"

    def __init__(self, study: Study, repository: Repository, sampling: Sampling, prompts: pd.DataFrame) -> None:
        super().__init__(study, repository)
        if not study.models:
            raise ProbestoreError("Name a causal model with --model, such as BLOOM or openai:NAME.")
        self._sampling = sampling
        self._prompts = prompts

    def plan(self, model: ModelToRun) -> list[_GenerateStep]:
        """Return a single step, with a result for each prompt."""
        # A stored result is reused only if its settings are equal, so they must hold all that changes the output.
        settings = settings_of(self._sampling, Sampling)
        settings["seed"] = self.study.seed
        settings |= model.settings
        if model.weights.template:  # `options` has only its hash, and the report's methods must tell.
            settings["template"] = model.weights.template
        settings |= model.kind.sampling_settings(self.study)
        results = []
        prompt_by_address = {}
        for row in self._prompts.to_dict("records"):
            # The key says what a result is about. The store shows one result for each key.
            key = Slot(
                corpus=row["corpus"], model=model.name, language=row["language"], own={"id": digest(row["prompt"])}
            )
            # `fits` is the kind of result that holds generated text, and `cell` describes one such result.
            result = self._sampling.fits.cell(key, settings=settings | {"category": row["category"]})
            results.append(result)
            prompt_by_address[result.address] = row
        return [_GenerateStep(results=results, prompt_by_address=prompt_by_address, settings=settings)]

    def compute(self, model: ModelToRun, step: _GenerateStep, missing: Sequence[Result]) -> Outputs:
        """Load the model, and yield a table of continuations for each prompt that the store lacks."""
        rows = [step.prompt_by_address[result.address] for result in missing]
        continuations = model.kind.sample(model.source, [row["prompt"] for row in rows], self._sampling)
        # `with_languages` adds the training languages from the model's card, if they are not known.
        training = model.kind.with_languages(model.weights.revision).training
        with progress(f"Generating with {model.name}", len(missing)) as advance:
            for result, row, texts in zip(missing, rows, continuations, strict=True):
                table = pd.DataFrame({"category": row["category"], "prompt": row["prompt"], "text": texts})
                notes = SampleNotes(facts=training_facts(training, row["language"]), sampling=step.settings)
                yield Computed(result, {result.part: table.reset_index(names="sample")}, notes)
                advance(1)

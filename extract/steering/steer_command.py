"""The `steer` command: store what each model writes under each condition, with the bits that it gives that text.

`extract/jobs/runner.py` calls the methods of `Steer`. There is one *result*, a stored table, for each split and
condition, and for the steered and the random ones, for each target language, layer and strength. A result is always
computed in the same batches, so a run that resumes gives exactly the text of one that was not interrupted.

A *study* is the command's settings. The *source* is the language of the prompts. A *group* is a split's stored vectors.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.messages import progress, say
from probestore.core.resources.models import training_facts
from probestore.core.settings.study import Study
from probestore.core.tasks.steering_conditions import RANDOM, REAL, STEERED, UNSTEERED
from probestore.extract.jobs.runner import Computed, ModelCommand, ModelToRun, Outputs, Step
from probestore.extract.likelihood.surprisal import measure_texts
from probestore.extract.models import seeded_sampling
from probestore.extract.models.encoder import Advance
from probestore.extract.models.loading.inspection import inspect_model
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime.language_model import require_head
from probestore.extract.models.runtime.precision import starting_precision
from probestore.extract.models.seeded_sampling import Row
from probestore.extract.models.tokenizers.prompt_tokenizer import PromptTokenizer
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.recipes import TOP_K, Steering
from probestore.extract.steering.directions import Direction, require_same_text, store_directions
from probestore.extract.steering.parallel_text import ParallelText, read_parallel_text
from probestore.extract.steering.steerable_model import SteerableModel
from probestore.extract.steering.steering_prompts import Prompts, cut_prompts, read_own_prompts
from probestore.store.hashing import digest
from probestore.store.records import Part, Result, SampleNotes, Slot
from probestore.store.repository import Repository

_DEFAULT_DEPTHS = (1 / 4, 1 / 2, 3 / 4)  # The layers to try, as shares of a model's depth.
_TOKEN_STREAM = 0  # These keep a prompt's random numbers for its tokens apart from those for its random direction.
_DIRECTION_STREAM = 1


@dataclass(frozen=True, kw_only=True)
class _SteerStep(Step):
    """One model on one corpus."""

    text: ParallelText
    prompts: Prompts
    rows: Mapping[str, list[Row]]  # The tokenised prompts, by split.
    directions: Mapping[str, Direction]  # By target language.
    model_source: ModelSource
    tokenizer: PromptTokenizer
    subwords: Subwords  # For scoring text.
    sampling: dict[str, Any]  # What the report's methods say.


class Steer(ModelCommand[_SteerStep]):
    """Steer each of a study's models. `steering` is the analysis with its settings."""

    name = "steer"

    def __init__(self, study: Study, repository: Repository, steering: Steering) -> None:
        super().__init__(study, repository)
        if not study.models and not study.model:
            raise ProbestoreError("Name a causal model with --model, such as HuggingFaceTB/SmolLM2-135M.")
        if not steering.to:
            raise ProbestoreError("Name the language to steer into with --to, such as --to fra.")
        self._steering = steering
        self._corpora: list[tuple[ParallelText, Prompts]] = []
        for settings in study.corpora_for(self.name):
            text = read_parallel_text(study, settings, steering.to)
            require_same_text(repository, text)
            if steering.prompts:
                prompts = read_own_prompts(steering.prompts, study, text.source.language, settings.max_test_sentences)
            else:
                prompts = cut_prompts(text.source.texts)
            self._corpora.append((text, prompts))

    @property
    def languages(self) -> list[str]:
        """The source and the targets."""
        return [part.language for text, _ in self._corpora for part in (text.source, *text.targets)]

    def plan(self, model: ModelToRun) -> list[_SteerStep]:
        """Return a step for each corpus. The results depend on the languages' vectors, so this extracts those."""
        steering = self._steering
        # `with_languages` adds the training languages from the model's card.
        model_source = replace(model.source, model=model.kind.with_languages(model.weights.revision), with_head=True)
        tokenizer = PromptTokenizer(model_source, steering.max_new_tokens)
        require_head(model_source)
        if model.weights.template and not steering.prompts:
            say(f"{model.name} gets the opening words in its template. To ask it whole questions, give --prompts.")
        model_info = inspect_model(
            model_source.model, model_source.revision, model_source.config, model.tokenizing.loaded
        )
        self.study.check_layers(model.name, model_info.depth)
        last_layer = model_info.depth - 1
        layers = self.study.layers or [max(1, round(share * last_layer)) for share in _DEFAULT_DEPTHS]
        layers = sorted({layer for layer in layers if layer <= last_layer})
        # `auto` means fp32 here. In 16 bits, rounding would make a text depend on its batch.
        sampling = {"precision": starting_precision(self.study.precision), "seed": self.study.seed, "top_k": TOP_K}
        sampling["max_new_tokens"] = steering.max_new_tokens

        steps = []
        for text, prompts in self._corpora:
            rows = {split: [self._make_row(prompt, tokenizer) for prompt in prompts[split]] for split in prompts}
            real_texts = [sentence for target in text.targets for sentence in target.vector_rows["text"]]
            tokens = model.tokenizing.choose_tokens(real_texts, text.targets[0].language)
            step = _SteerStep(
                results=[],
                text=text,
                prompts=prompts,
                rows=rows,
                subwords=model.tokenizing.make_subwords(tokens, model_info.limit, ends_with_text=True),
                directions=store_directions(self.study, self.repository, model.name, text),
                model_source=model_source,
                tokenizer=tokenizer,
                sampling=sampling | {"depth": last_layer, "vectors_from": text.source.vector_origin},
            )
            settings = model.settings | sampling | tokens.as_identity()
            steps.append(replace(step, results=list(self._plan_results(step, layers, settings))))
        return steps

    def _make_row(self, prompt: str, tokenizer: PromptTokenizer) -> Row:
        ids = tokenizer.encode(prompt)
        return seeded_sampling.make_row(prompt, ids, self.study.seed, _TOKEN_STREAM, self._steering.max_new_tokens)

    def _plan_results(self, step: _SteerStep, layers: Sequence[int], settings: dict[str, Any]) -> Iterator[Result]:
        """Yield a step's results. `settings` has all that determines them, apart from texts and vectors."""
        fits = self._steering.fits
        source_split = step.text.source.vector_split
        prompts_name = Path(self._steering.prompts or "").stem
        for split, prompts in step.prompts.items():
            key = Slot(source_split.corpus, step.model_source.name, source_split.language)
            key = key.at(split=split, prompts=prompts_name)
            with_prompts = settings | {"prompts": [digest(prompts)]}  # In a list, a message does not spell it out.
            yield _plan_shared(fits, key.at(condition=UNSTEERED), with_prompts)
            for target in step.text.targets:
                key = key.at(to=target.language)
                yield _plan_shared(fits, key.at(condition=REAL), settings | {"text": digest(target.texts[split])})
                with_vectors = with_prompts | {"vectors": [step.directions[target.language].fingerprint]}
                for layer, strength, condition in product(layers, self._steering.strengths, (STEERED, RANDOM)):
                    yield fits.cell(key.at(layer=layer, strength=strength, condition=condition), settings=with_vectors)

    def load(self, model: ModelToRun, steps: Sequence[_SteerStep]) -> SteerableModel:
        longest_prompt = max(len(row.prompt_ids) for step in steps for rows in step.rows.values() for row in rows)
        return SteerableModel(steps[0].model_source, steps[0].subwords, longest_prompt + self._steering.max_new_tokens)

    def compute(self, model: SteerableModel, step: _SteerStep, missing: Sequence[Result]) -> Outputs:
        """Yield a table with the `text` and any `prompt` and `bits` of each continuation or real sentence."""
        train_hash = digest(step.text.source.vector_rows["text"].tolist())
        to_write = [result for result in missing if result.slot.own["condition"] != REAL]
        prompt_count = sum(len(step.prompts[str(result.slot.own["split"])]) for result in to_write)
        with progress(f"Steering {step.model_source.name}", prompt_count) as advance:
            for result in missing:
                key = result.slot.values
                if key["condition"] == REAL:
                    target = next(target for target in step.text.targets if target.language == key["to"])
                    table = pd.DataFrame({"text": target.texts[key["split"]]})
                else:
                    table = self._write(model, step, result.slot, advance)
                if key["condition"] in (STEERED, REAL):
                    table["bits"] = measure_texts(model, step.subwords, table["text"].tolist())
                notes = SampleNotes(
                    sampling=step.sampling | {"precision": model.network.precision},
                    facts=training_facts(step.model_source.model.training, key.get("to", result.slot.language)),
                    train=train_hash,
                    train_sentences=len(step.text.source.vector_rows),
                    credit=step.text.source.vector_split.credit,
                )
                yield Computed(result, {result.part: table}, notes)

    def _write(self, model: SteerableModel, step: _SteerStep, key: Slot, advance: Advance) -> pd.DataFrame:
        """Return the prompts of one result, and their continuations."""
        values = key.values
        prompts = step.prompts[values["split"]]
        vectors = None
        if key.layer is not None:
            vector = values["strength"] * step.directions[values["to"]].read(key.layer)
            if values["condition"] == RANDOM:
                vectors = np.stack([self._draw_direction(prompt, vector) for prompt in prompts])
            else:
                vectors = np.tile(vector, (len(prompts), 1))
        new_ids = model.write(step.rows[values["split"]], key.layer, vectors, advance)
        # A model that only thought has not answered in any language.
        return pd.DataFrame({"prompt": prompts, "text": [step.tokenizer.decode(ids) or "" for ids in new_ids]})

    def _draw_direction(self, prompt: str, vector: np.ndarray) -> np.ndarray:
        """Return a random vector as long as `vector`. Each prompt has its own, so no one direction's luck decides."""
        generator = seeded_sampling.make_generator(prompt, self.study.seed, _DIRECTION_STREAM)
        direction = generator.standard_normal(len(vector))
        return (direction * np.linalg.norm(vector) / np.linalg.norm(direction)).astype(np.float32)


def _plan_shared(fits: Part, key: Slot, settings: dict[str, Any]) -> Result:
    """Return a result that several layers' scores share. Other settings give it another key, so it replaces none."""
    return fits.cell(key.at(variant=digest(settings)), settings=settings)

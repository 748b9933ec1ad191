"""The `likelihood` command: store the bits that each model needs for each sentence and word of some texts.

`extract/jobs/runner.py` calls the methods of `Likelihood`. There is one *result*, a stored folder of tables, for each
model and chunk of a text. The analyses `likelihood` and `minimal-pairs` then score those.

Unlike `extract`, this makes no text the store's current one. So scoring a sample, or a corrected file, never hides the
vectors and probes of the same corpus. A *study* is the command's settings.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, raise_failures
from probestore.common.messages import progress
from probestore.core.resources.models import training_facts
from probestore.core.settings.study import Study
from probestore.core.tasks.scored_text import (
    BITS_PER_HIDDEN_BYTE,
    CAUSAL,
    MASKED,
    MINIMAL_PAIRS,
    ModelFacts,
    ScoredText,
)
from probestore.extract.jobs.blocks import sentence_texts
from probestore.extract.jobs.runner import Computed, ModelCommand, ModelToRun, Outputs, Step
from probestore.extract.likelihood.chunks import Chunk, divide_into_chunks
from probestore.extract.likelihood.hidden_text import HiddenText, find_hidden_text
from probestore.extract.likelihood.inputs import Inputs
from probestore.extract.likelihood.surprisal import measure_bits
from probestore.extract.likelihood.texts import read_texts
from probestore.extract.likelihood.tokenised import TokenisedTexts
from probestore.extract.models.loading.model_configs import find_length_limit
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime.language_model import LanguageModel, require_head
from probestore.extract.models.runtime.precision import starting_precision
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.recipes import Recipe
from probestore.store.records import Result, Slot, SurprisalNotes
from probestore.store.repository import Repository

# Each takes a base-size model a minute or two on a CPU. A change here makes stored results look missing.
_CHUNK_CHARACTERS = {CAUSAL: 100_000, MASKED: 10_000}


@dataclass(frozen=True, kw_only=True)
class _LikelihoodStep(Step):
    """One model on one text."""

    text: ScoredText
    chunk_by_address: Mapping[str, Chunk]  # For each result, its share of the text.
    source: ModelSource
    subwords: Subwords
    scoring: str  # `CAUSAL` or `MASKED`.


class Likelihood(ModelCommand[_LikelihoodStep]):
    """Score a study's texts with each of its models. `recipes` has the two analyses, by name.

    Attributes
    ----------
    texts
        What is scored, with each pivot before its translations.
    facts
        What is known of each model's training. `plan` fills it in.
    """

    name = "likelihood"

    def __init__(self, study: Study, repository: Repository, recipes: Mapping[str, Recipe], pivot: str) -> None:
        super().__init__(study, repository)
        self._recipes = recipes
        self.facts: ModelFacts = {}
        self.texts, self.failures = read_texts(study, pivot)
        if not self.texts:
            raise_failures(self.failures, "There is no text to score:")

    def plan(self, model: ModelToRun) -> list[_LikelihoodStep]:
        """Return a step for each text. Raise if the model has no trained output layer to predict tokens with."""
        # `with_languages` adds the training languages from the model's card.
        source = replace(model.source, model=model.kind.with_languages(model.weights.revision), with_head=True)
        require_head(source)
        tokenizing = model.tokenizing
        scoring = CAUSAL if tokenizing.is_causal else MASKED
        if scoring == MASKED and tokenizing.loaded.mask_token_id is None:
            raise ProbestoreError(
                f"{model.name} has no mask token, so it is no masked language model with a trained head. If it is one, "
                "save it with its own tokenizer."
            )
        limit = find_length_limit(source.model, source.config, tokenizing.loaded)
        # `auto` means fp32 here. Minimal pairs and near copies of a model differ by less than 16 bits can tell.
        model_settings = model.settings | {"precision": starting_precision(self.study.precision)}

        steps = []
        for text in self.texts:
            self.facts[model.name, text.language] = training_facts(source.model.training, text.language)
            tokens = tokenizing.choose_tokens(sentence_texts(text.sentences, "sentence"), text.language)
            results = []
            chunk_by_address = {}
            for number, chunk in enumerate(divide_into_chunks(text, _CHUNK_CHARACTERS[scoring])):
                key = Slot(text.corpus, model.name, text.language, own={"split": text.split, "chunk": number})
                settings = model_settings | tokens.as_identity() | {"text": [chunk.fingerprint]}
                results.append(self._recipes[text.task].fits.cell(key, settings=settings))
                chunk_by_address[results[-1].address] = chunk
            step = _LikelihoodStep(
                results=results,
                text=text,
                chunk_by_address=chunk_by_address,
                source=source,
                # What follows a text is hidden from a causal model, and could only join the text's last token.
                subwords=tokenizing.make_subwords(tokens, limit, ends_with_text=scoring == CAUSAL),
                scoring=scoring,
            )
            steps.append(step)
        return steps

    def load(self, model: ModelToRun, steps: Sequence[_LikelihoodStep]) -> LanguageModel:
        return LanguageModel(steps[0].source, steps[0].subwords)

    def compute(self, model: LanguageModel, step: _LikelihoodStep, missing: Sequence[Result]) -> Outputs:
        """Yield the tables of sentences and of words for each missing chunk."""
        text = step.text
        chunks = [step.chunk_by_address[result.address] for result in missing]
        activity = f"Scoring {text.corpus} {text.language} {text.split} with {step.source.name}"
        with progress(activity, sum(chunk.characters for chunk in chunks)) as advance:
            for result, chunk in zip(missing, chunks, strict=True):
                tokenised = TokenisedTexts(chunk.make_block(), step.subwords)
                ids = tokenised.alignment.ids
                model.network.require_known_id(ids.max(initial=0), step.source.name)
                inputs = Inputs(tokenised, step.scoring)
                bits = measure_bits(model, inputs, ids, advance, chunk.characters)
                hidden = find_hidden_text(tokenised)
                notes = SurprisalNotes(
                    credit=text.credit,
                    scoring=step.scoring,
                    precision=model.network.precision,
                    window=step.subwords.max_text_tokens,
                    ignores_case=hidden.ignores_case,
                )
                yield Computed(result, _make_tables(chunk, tokenised, bits, hidden), notes)

    def describe_work(self, steps: Sequence[_LikelihoodStep]) -> Iterator[dict[str, Any]]:
        """Yield a row of a dry run's plan for each step: how much text it has, and what is left to run."""
        for step in steps:
            text = step.text
            passes = 0
            tokens_to_run = 0
            for result in self.missing(step):
                tokenised = TokenisedTexts(step.chunk_by_address[result.address].make_block(), step.subwords)
                for item in Inputs(tokenised, step.scoring):
                    passes += 1
                    tokens_to_run += len(item.ids)
            yield {
                "task": text.task,
                "model": step.source.name,
                "corpus": text.corpus,
                "language": text.language,
                "split": text.split,
                "scoring": step.scoring,
                "rows": len(text.sentences),
                "passes": passes,
                "tokens": tokens_to_run,
            }


def _make_tables(
    chunk: Chunk, tokenised: TokenisedTexts, bits: NDArray[np.float64], hidden: HiddenText
) -> dict[str, pd.DataFrame]:
    """Return a chunk's tables `sentences` and `words`. Their `bits` include the charge for hidden bytes."""
    sentences = pd.DataFrame({"sentence": chunk.sentence_numbers})
    if chunk.text.task == MINIMAL_PAIRS:
        sentences = pd.concat([sentences.assign(is_good=True), sentences.assign(is_good=False)])
    words = sentences.iloc[tokenised.text_of_word].assign(text=tokenised.words)

    def add_counts(
        table: pd.DataFrame, row_of_token: NDArray[np.int64], row_of_word: NDArray[np.int64]
    ) -> pd.DataFrame:
        unknown_bytes = np.bincount(row_of_word, hidden.unknown_bytes, len(table)).astype(np.int64)
        dropped_bytes = np.bincount(row_of_word, hidden.dropped_bytes, len(table)).astype(np.int64)
        return table.reset_index(drop=True).assign(
            bits=np.bincount(row_of_token, bits, len(table)) + BITS_PER_HIDDEN_BYTE * (unknown_bytes + dropped_bytes),
            tokens=np.bincount(row_of_token, minlength=len(table)),
            unknown_bytes=unknown_bytes,
            dropped_bytes=dropped_bytes,
        )

    # A sentence's bits are summed from its tokens, and not from its words, so that equal tokens give an exact tie.
    return {
        "sentences": add_counts(sentences, tokenised.text_of_token, tokenised.text_of_word),
        "words": add_counts(words, tokenised.word_of_token, np.arange(len(words))),
    }

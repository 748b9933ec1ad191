"""`ErasureJob`: all that `erase` needs to know about one model on one task in one language, short of running it.

It lists the results to compute, tokenises the text, and makes the notes.

- A *result* is the stored table of losses for one layer and seed. Its *slot*, or key, says which layer and seed.
- The *notes* are the facts and warnings that are stored beside the losses.
- The *study* is the command's settings.
- An *eraser* is the linear map that removes a label from hidden states.

A causal model (`model_info.decoder`) predicts each next subword. A masked model predicts the subwords of masked words,
and each seed masks other words. A *passage* is one input: a sentence, or a window of a long one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.core.resources.models import training_facts
from probestore.core.resources.names import SCORED_SPLITS, SPLITS
from probestore.declarations import score_warnings
from probestore.declarations.score_warnings import ScoreWarning
from probestore.extract.erasure.passages import TokenisedSplit, choose_masked_words, tokenise_split
from probestore.extract.jobs.fp32_reasons import uses_16_bits
from probestore.extract.jobs.labelled_words import LabelledWords
from probestore.extract.jobs.samples import SENTENCES_PER_SAMPLE
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime.language_model import LanguageModel
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.extract.recipes import Erasing
from probestore.store.query import figure_warnings, vector_warnings
from probestore.store.records import LossNotes, ModelInfo, Result, Slot, Tokens
from probestore.store.repository import Repository

# With fewer labelled subwords in train for each dimension of the states, the eraser overfits: held-out states lie
# further along the erased directions than those of train do, and it moves them too far.
_MIN_SUBWORDS_PER_DIMENSION = 10


@dataclass(frozen=True)
class ErasureJob:
    """One model on one word task in one language."""

    source: ModelSource  # The model, not yet loaded, with the study.
    model_settings: dict[str, Any]  # The entries that identify the model in a result's settings.
    tokenizing: ModelTokenizers
    model_info: ModelInfo
    data: LabelledWords
    erasing: Erasing  # The settings. Its `fits` is the kind of result that holds losses, and `fits.cell` makes one.

    # The results.

    def plan_results(self, repository: Repository) -> list[Result]:
        """Return a result, stored or not, for each seed and each layer that the study asks for."""
        settings = self.model_settings | self._tokens.as_identity()
        settings["task"] = self.data.task.identity
        settings["data"] = [self.data.fingerprint(name) for name in SPLITS]  # Hashes of the text and labels.
        study_layers = self.source.study.layers  # None means all. `depth` is the model's number of layers.
        layers = [layer for layer in range(self.model_info.depth) if study_layers is None or layer in study_layers]
        results = []
        for seed in range(self.erasing.seeds):
            for layer in layers:
                key = self.data.result_key(self.source.name).at(layer=layer, seed=seed)  # `at` copies it with changes.
                results.append(self._choose_result(repository, key, settings))
        return results

    def _choose_result(self, repository: Repository, key: Slot, settings: dict[str, Any]) -> Result:
        """Return the result for the requested precision. Under `auto`, it may be the one for fp32.

        `auto` runs a model in 16 bits if that agrees with fp32 on a few inputs. It takes the fp32 result in two cases.
        Either only that result is stored, or the stored `auto` result ran in 16 bits and the model now needs fp32
        (`source.fp32_reason`), as it does once it is to be compared with a nearly equal model.
        """
        precision = self.source.study.precision
        as_requested = self.erasing.fits.cell(key, settings=settings | {"precision": precision})
        if precision != "auto":
            return as_requested
        in_fp32 = self.erasing.fits.cell(key, settings=settings | {"precision": "fp32"})
        stored = as_requested.find(repository.path)
        if stored:
            ran_in_16_bits = uses_16_bits(stored.notes_as(LossNotes).precision)
            return in_fp32 if ran_in_16_bits and self.source.fp32_reason else as_requested
        return in_fp32 if in_fp32.is_done(repository.path) else as_requested

    def group_by_mask(self, results: Sequence[Result]) -> list[list[Result]]:
        """Group results that have the same inputs: by seed, or all together for a causal model, which masks nothing."""
        if self.model_info.decoder:
            return [list(results)]
        results_by_seed: dict[int | None, list[Result]] = {}
        for result in results:
            results_by_seed.setdefault(result.slot.seed, []).append(result)
        return list(results_by_seed.values())

    # The inputs.

    @cached_property
    def _tokens(self) -> Tokens:
        """Any tokenizer file or language tag that this text needs in place of the default."""
        return self.tokenizing.choose_tokens(self.data.texts(), self.data.test.language)

    @cached_property
    def subwords(self) -> Subwords:
        """The tokenizer, set up to align this text's words with their subwords."""
        return self.tokenizing.make_subwords(self._tokens, self.model_info.limit)

    @cached_property
    def _unmasked_splits(self) -> dict[str, TokenisedSplit]:
        return {name: tokenise_split(self.data.words(name), self.subwords) for name in SPLITS}

    def tokenised_splits(self, seed: int) -> dict[str, TokenisedSplit]:
        """Return train, dev and test as the model gets them. For a masked model, `seed` chooses the masked words."""
        splits = self._unmasked_splits
        if not self.model_info.decoder:
            splits = {name: self._mask(split, seed) for name, split in splits.items()}
        for name, split in splits.items():
            if not split.count_labelled_subwords() or not split.count_predicted_subwords():
                raise ProbestoreError(
                    f"{self.data.description} {name} gives {self.source.name} no subword with a "
                    f"{self.data.task.name} label, or none to predict. Check the text and the labels."
                )
        return splits

    def _mask(self, split: TokenisedSplit, seed: int) -> TokenisedSplit:
        mask_id = self.subwords.tokenizer.mask_token_id
        if mask_id is None:
            raise ProbestoreError(f"{self.source.name}'s tokenizer has no mask token. Save it with its own.")
        is_word_masked = choose_masked_words(len(split.words), seed)
        return replace(split, passages=[passage.mask_words(is_word_masked, mask_id) for passage in split.passages])

    def sample_inputs(self) -> list[list[int]]:
        """Return the token ids of a few inputs from all over train, on which to check a precision."""
        passages = self.tokenised_splits(seed=0)["train"].passages
        stride = math.ceil(len(passages) / SENTENCES_PER_SAMPLE["word"])
        return [passage.ids.tolist() for passage in passages[::stride]]

    def check_vocabulary(self, model: LanguageModel, splits: Mapping[str, TokenisedSplit]) -> None:
        """Raise if the tokenizer gave an id that the model has no embedding for."""
        largest_id = 0
        for split in splits.values():
            for passage in split.passages:
                largest_id = max(largest_id, int(passage.ids.max()))
        model.network.require_known_id(largest_id, self.source.name)

    # What is stored beside the losses.

    @cached_property
    def train_warnings(self) -> list[ScoreWarning]:
        """The warning that train is too small to fit an eraser on, if it is."""
        subword_count = self._unmasked_splits["train"].count_labelled_subwords()
        width = self.model_info.dim  # The number of dimensions of a hidden state.
        if subword_count < _MIN_SUBWORDS_PER_DIMENSION * width:
            return [score_warnings.FEW_SUBWORDS.of(subwords=subword_count, width=width)]
        return []

    def _warnings_for(self, split_name: str) -> list[ScoreWarning]:
        """Return the warnings that hold for the losses on dev or on test."""
        warnings = list(self.train_warnings)
        # Erasure uses every subword, so no pooling is named. That leaves out the warning about a first subword that
        # is only a word-start marker, which matters only where that subword stands for the whole word.
        warnings += vector_warnings(self._unmasked_splits[split_name].tokenizer_counts, "word", pooling="")
        if self._tokens.is_other_language:  # The model has no tag for this language, so it got another's.
            warnings.append(score_warnings.NO_LANGUAGE_TAG.of(tag=self._tokens.tag))
        # From the corpus's statistics, such as its overlap with train.
        warnings += figure_warnings(self.data.splits[split_name].figures, "word")
        return warnings

    def make_notes(self, model: LanguageModel, erased_rank: int) -> LossNotes:
        """Return the facts to store with one layer's losses. `erased_rank` is the number of directions erased."""
        data = self.data
        sentence_counts = {name: int(data.splits[name].table["sentence"].max()) + 1 for name in SPLITS}
        return LossNotes(
            labels=data.fingerprint("test"),  # A hash of test's text and labels.
            label_parts=data.column_fingerprints("test"),
            credit=data.test.credit,  # A built-in corpus's authors and licence.
            train=data.fingerprint("train"),
            scored_on=data.scored_on,  # A hash of dev and test together.
            train_sentences=sentence_counts["train"],
            facts=training_facts(self.source.model.training, data.test.language),
            sentences=sentence_counts,
            warnings={name: score_warnings.encode(self._warnings_for(name)) for name in SCORED_SPLITS},
            is_causal=self.model_info.decoder,
            depth=self.model_info.depth,
            width=self.model_info.dim,
            vocabulary=model.network.meta_model.vocabulary_size,
            precision=model.network.precision,
            erased_rank=erased_rank,
        )

"""One model on one task in one language: its cells, its inputs, and what must be said beside its losses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.core.resources.models import training_facts
from probestore.core.resources.names import SCORED, SPLITS
from probestore.declarations import score_warnings
from probestore.extract.erasure.measuring import Measured, Text
from probestore.extract.erasure.passages import hidden_words, passages_of
from probestore.extract.jobs.labelled_words import LabelledWords
from probestore.extract.jobs.samples import SAMPLED_SENTENCES
from probestore.extract.models.loading import identity
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime.language_model import LanguageModel
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizing import Tokenizing
from probestore.extract.recipes import Erasing
from probestore.store.query import figure_cautions, vector_cautions
from probestore.store.records import LossNotes, ModelInfo, Result, Slot, Tokens, Weights
from probestore.store.repository import Repository

# With fewer, held-out states lie further along the erased directions than those of train, and are moved too far.
_SUBWORDS_A_DIMENSION = 10


@dataclass(frozen=True)
class Subject:
    """A model, before its weights are loaded."""

    source: Source
    weights: Weights
    tokenizing: Tokenizing
    model_info: ModelInfo


@dataclass(frozen=True)
class Job:
    subject: Subject
    data: LabelledWords
    erasing: Erasing

    @cached_property
    def _tokens(self) -> Tokens:
        return self.subject.tokenizing.tokens_for(self.data.texts(), self.data.test.language)

    @cached_property
    def subwords(self) -> Subwords:
        return self.subject.tokenizing.subwords(self._tokens, self.subject.model_info.limit)

    def cells(self, repository: Repository) -> list[Result]:
        """One for each seed and layer."""
        subject, study = self.subject, self.subject.source.study
        settings = identity.as_settings(subject.weights) | self._tokens.as_identity()
        settings |= {"task": self.data.task.identity, "data": [self.data.fingerprint(name) for name in SPLITS]}
        layers = [layer for layer in range(subject.model_info.depth) if study.layers is None or layer in study.layers]
        found = []
        for seed in range(self.erasing.seeds):
            for layer in layers:
                slot = self.data.slot(subject.source.name).at(layer=layer, seed=seed)
                found.append(self._cell(repository, slot, settings))
        return found

    def _cell(self, repository: Repository, slot: Slot, settings: dict[str, Any]) -> Result:
        """Under `auto`, take a stored cell that was checked against fp32, or that is in fp32 where it must be."""
        source = self.subject.source
        asked, in_fp32 = (
            self.erasing.fits.cell(slot, settings=settings | {"precision": name})
            for name in (source.study.precision, "fp32")
        )
        if source.study.precision != "auto":
            return asked
        if stored := asked.find(repository.path):
            is_narrow = "16" in stored.notes_as(LossNotes).precision
            return in_fp32 if is_narrow and source.fp32_because else asked
        return in_fp32 if in_fp32.is_done(repository.path) else asked

    def sample(self) -> list[list[int]]:
        """Return a few inputs from all over train, as the model gets them."""
        passages = self.texts(seed=0)["train"].passages
        step = -(-len(passages) // SAMPLED_SENTENCES["word"])
        return [passage.ids.tolist() for passage in passages[::step]]

    def sharing_a_mask(self, cells: Sequence[Result]) -> list[list[Result]]:
        """A causal model has no mask, so all its seeds go together."""
        if self.subject.model_info.decoder:
            return [list(cells)]
        seeds = dict.fromkeys(cell.slot.seed for cell in cells)
        return [[cell for cell in cells if cell.slot.seed == seed] for seed in seeds]

    @cached_property
    def _unmasked(self) -> dict[str, tuple[Text, Counter[str]]]:
        found = {}
        for name in SPLITS:
            words = self.data.words(name)
            passages, counts = passages_of(words, self.subwords)
            found[name] = Text(words, passages), counts
        return found

    def texts(self, seed: int) -> dict[str, Text]:
        """Each split as the model gets it."""
        texts = {name: text for name, (text, _) in self._unmasked.items()}
        if not self.subject.model_info.decoder:
            texts = {name: self._masked(text, seed) for name, text in texts.items()}
        for name, text in texts.items():
            if not text.labelled_subwords or not text.predicted_subwords:
                raise ProbestoreError(
                    f"{self.data.place} {name} gives {self.subject.source.name} no subword with a "
                    f"{self.data.task.name} label, or none to predict. Check the text and the labels."
                )
        return texts

    def _masked(self, text: Text, seed: int) -> Text:
        if (mask_id := self.subwords.tokenizer.mask_token_id) is None:
            raise ProbestoreError(f"{self.subject.source.name}'s tokenizer has no mask token. Save it with its own.")
        hidden = hidden_words(len(text.words), seed)
        return replace(text, passages=[passage.masked(hidden, mask_id) for passage in text.passages])

    def check_vocabulary(self, model: LanguageModel, texts: dict[str, Text]) -> None:
        passages = (passage for text in texts.values() for passage in text.passages)
        model.network.check_ids(max(int(passage.ids.max()) for passage in passages), self.subject.source.name)

    @cached_property
    def of_train(self) -> list[score_warnings.ScoreWarning]:
        """The warning that train is too small to fit an eraser on, if it is."""
        subwords, width = self._unmasked["train"][0].labelled_subwords, self.subject.model_info.dim
        is_small = subwords < _SUBWORDS_A_DIMENSION * width
        return [score_warnings.FEW_SUBWORDS.of(subwords=subwords, width=width)] if is_small else []

    def _cautions(self, split: str) -> Iterator[score_warnings.ScoreWarning]:
        yield from self.of_train
        # A bare marker misleads only where it stands for its word.
        yield from vector_cautions(self._unmasked[split][1], "word", pooling="")
        if self._tokens.is_other_language:
            yield score_warnings.NO_LANGUAGE_TAG.of(tag=self._tokens.tag)
        yield from figure_cautions(self.data.splits[split].figures, "word")

    def notes(self, model: LanguageModel, measured: Measured) -> LossNotes:
        data, model_info = self.data, self.subject.model_info
        sentences = {name: int(data.splits[name].table["sentence"].max()) + 1 for name in SPLITS}
        return LossNotes(
            labels=data.fingerprint("test"),
            label_parts=data.column_fingerprints("test"),
            credit=data.test.credit,
            train=data.fingerprint("train"),
            scored_on=data.scored_on,
            train_sentences=sentences["train"],
            facts=training_facts(self.subject.source.model.training, data.test.language),
            sentences=sentences,
            warnings={name: score_warnings.encode(self._cautions(name)) for name in SCORED},
            is_causal=model_info.decoder,
            depth=model_info.depth,
            width=model_info.dim,
            vocabulary=model.network.skeleton.vocabulary,
            precision=model.network.precision,
            erased_rank=measured.rank,
        )

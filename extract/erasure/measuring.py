"""Fitting each layer's erasers on train, and measuring the loss under them on dev and test."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from probestore.core.resources.names import SCORED
from probestore.core.tasks.baselines import draw_control
from probestore.extract.erasure.leace import Concept, Eraser, Moments
from probestore.extract.erasure.passages import NO_WORD, Passage, PassageBatch
from probestore.extract.models.encoder import Advance
from probestore.extract.models.hardware import CPU
from probestore.extract.models.runtime.language_model import LanguageModel

_TASK = "task"  # The concept that is asked about. Each control is named by its seed.
_FITTING = 0.05  # Its share of the work, roughly.
_COPIES_OF_STATES = 3  # A layer's states, their erased copy, and what that has become.


@dataclass(frozen=True)
class Text:
    """One split."""

    words: pd.DataFrame  # With `sentence`, `text` and `gold`.
    passages: Sequence[Passage]

    @cached_property
    def is_labelled(self) -> NDArray[np.bool_]:
        """By row. It ends in one more False, which is what the row NO_WORD (-1) finds."""
        return np.append(self.words["gold"].notna() & (self.words["gold"] != ""), False)

    @property
    def labelled_subwords(self) -> int:
        return sum(int(self.is_labelled[passage.words].sum()) for passage in self.passages)

    @property
    def predicted_subwords(self) -> int:
        return sum(int((passage.target_words != NO_WORD).sum()) for passage in self.passages)

    @cached_property
    def tokens(self) -> int:
        return sum(len(passage.ids) for passage in self.passages)


@dataclass(frozen=True)
class Variant:
    """One run from the erased layer on. Seeds that share a mask share the runs that draw nothing else."""

    column: str
    seed: int | None = None


INTACT, ERASED = Variant("loss"), Variant("erased_loss")


@dataclass(frozen=True)
class Measured:
    layer: int
    rank: int  # Of each eraser.
    losses: Mapping[int, pd.DataFrame]  # By seed: the sums of each sentence's losses, for each label.


class Measuring:
    """One task in one language, under one mask."""

    def __init__(
        self, model: LanguageModel, texts: Mapping[str, Text], seeds: Sequence[int], is_numeric: bool, advance: Advance
    ) -> None:
        """`advance` gets the share of one layer's work that was done."""
        self._model, self._texts, self._seeds = model, texts, seeds
        self._is_numeric, self._advance = is_numeric, advance
        self._intact: dict[str, NDArray[np.float64]] = {}  # By split. It is the same for every layer.

    def layers(self, layers: Sequence[int]) -> Iterator[Measured]:
        """As many as memory allows share a pass over train."""
        model = self._model
        together = max(1, model.allowance.round_bytes // (8 * model.network.dim**2))
        with model.shrinking(max(len(own.ids) for text in self._texts.values() for own in text.passages)):
            for at in range(0, len(layers), together):
                for layer, erasers in self._fit(layers[at : at + together]).items():
                    yield Measured(layer, len(erasers[ERASED].write), self._tables(layer, erasers))

    def _passes(self, passages: Sequence[Passage], copies: int = 1) -> Iterator[list[PassageBatch]]:
        lengths = np.array([len(passage.ids) for passage in passages])
        for batches in self._model.passes(lengths, copies):
            yield [PassageBatch.of([passages[at] for at in batch], self._model.padding) for batch in batches]

    # Train.

    @cached_property
    def _concepts(self) -> dict[Hashable, Concept]:
        """By row of train."""
        train = self._texts["train"]
        gold, texts = train.words["gold"], train.words["text"]
        known = gold[train.is_labelled[:-1]]
        labels: dict[Hashable, NDArray[np.generic]] = {seed: draw_control(texts, known, seed) for seed in self._seeds}
        labels[_TASK] = gold.to_numpy()
        return {name: _as_concept(own, self._is_numeric) for name, own in labels.items()}

    def _fit(self, layers: Sequence[int]) -> dict[int, dict[Variant, Eraser]]:
        model, train = self._model, self._texts["train"]
        widths = {name: int(concept.columns.max()) + 1 for name, concept in self._concepts.items()}
        device = CPU if model.device.type == "mps" else model.device  # Apple's GPU has no float64.
        moments = {layer: Moments(model.network.dim, widths, device) for layer in layers}
        for batches in self._passes(train.passages):
            for layer, states in enumerate(model.network.states([batch.inputs for batch in batches], layers[-1])):
                for batch, state in zip(batches, states, strict=True):
                    if layer in moments:
                        self._add(moments[layer], batch, state)
            self._advance(_FITTING * len(layers) * _tokens(batches) / train.tokens)
        if not all(own.is_finite for own in moments.values()):
            model.widen()
        return {layer: self._erasers(own) for layer, own in moments.items()}

    def _add(self, moments: Moments, batch: PassageBatch, state: torch.Tensor) -> None:
        labelled = self._texts["train"].is_labelled[batch.words]
        rows = torch.from_numpy(batch.words[labelled])
        concepts = {name: Concept(own.columns[rows], own.values[rows]) for name, own in self._concepts.items()}
        moments.add(state[torch.from_numpy(labelled)], concepts)

    def _erasers(self, moments: Moments) -> dict[Variant, Eraser]:
        space = moments.whitened()
        directions = {ERASED: space.directions_of(_TASK)}
        rank = directions[ERASED].shape[1]
        for seed in self._seeds:
            directions[Variant("random_loss", seed)] = space.of_rank(rank, seed)
            directions[Variant("control_loss", seed)] = space.of_rank(rank, seed, space.directions_of(seed))
        return {variant: space.eraser(own) for variant, own in directions.items()}

    # Dev and test.

    def _tables(self, layer: int, erasers: Mapping[Variant, Eraser]) -> dict[int, pd.DataFrame]:
        tables: dict[int, list[pd.DataFrame]] = {seed: [] for seed in self._seeds}
        for split in SCORED:
            text = self._texts[split]
            subwords, losses = self._losses(split, layer, erasers)
            labels = "" if self._is_numeric else text.words["gold"]
            words = text.words[["sentence"]].assign(split=split, label=labels, subwords=subwords)
            for seed in self._seeds:
                own = {variant.column: sums for variant, sums in losses.items() if variant.seed in (None, seed)}
                predicted = words.assign(**own)[subwords > 0]
                tables[seed].append(predicted.groupby(["split", "sentence", "label"], as_index=False).sum())
        return {seed: pd.concat(own) for seed, own in tables.items()}

    def _losses(
        self, split: str, layer: int, erasers: Mapping[Variant, Eraser]
    ) -> tuple[NDArray[np.int64], dict[Variant, NDArray[np.float64]]]:
        """For each word, how many of its subwords are predicted, and the sum of their losses in each variant."""
        model, text = self._model, self._texts[split]
        variants = [*([] if split in self._intact else [INTACT]), *erasers]
        subwords, sums = np.zeros(len(text.words), np.int64), {own: np.zeros(len(text.words)) for own in variants}
        every_token = sum(self._texts[name].tokens for name in SCORED)
        for batches in self._passes(text.passages, _COPIES_OF_STATES):
            inputs = [batch.inputs for batch in batches]
            rows = np.concatenate([batch.target_words[batch.predicts] for batch in batches])
            targets = np.concatenate([batch.targets[batch.predicts] for batch in batches])
            states = model.network.states_at(inputs, layer)
            for variant in variants:
                pairs = zip(batches, states, strict=True)
                given = [_erased(state, erasers.get(variant), text.is_labelled[own.words]) for own, state in pairs]
                last = zip(batches, model.network.last_states(inputs, layer, given), strict=True)
                predicting = torch.cat([state[torch.from_numpy(own.predicts)] for own, state in last])
                np.add.at(sums[variant], rows, model.losses(predicting, targets))
            np.add.at(subwords, rows, 1)
            self._advance((1 - _FITTING) * _tokens(batches) / every_token)
        if INTACT in sums:
            self._intact[split] = sums[INTACT]
        return subwords, {INTACT: self._intact[split], **sums}


def _tokens(batches: Sequence[PassageBatch]) -> int:
    return sum(int(batch.inputs.mask.sum()) for batch in batches)


def _as_concept(labels: NDArray[np.generic], is_numeric: bool) -> Concept:
    if is_numeric:
        numbers = labels.astype(float)
        return Concept(torch.zeros(len(labels), dtype=torch.long), torch.from_numpy(numbers - np.nanmean(numbers)))
    return Concept(torch.from_numpy(pd.factorize(labels)[0]), torch.ones(len(labels)))


def _erased(state: torch.Tensor, eraser: Eraser | None, labelled: NDArray[np.bool_]) -> torch.Tensor:
    """An eraser knows only states like those that it was fitted on, so special tokens and unlabelled words stay."""
    state, where = state.clone(), torch.from_numpy(labelled)
    if eraser:
        state[where] = eraser(state[where])
    return state

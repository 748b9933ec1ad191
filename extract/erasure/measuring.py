"""Fit erasers to a layer's hidden states on train, and measure the language model's loss with each on dev and test.

The model runs up to the layer, an eraser changes the states, and the model goes on from there. Each layer gives four
losses. `loss` is with no change, and `erased_loss` with the task's labels erased. Two baselines erase as many
directions: `random_loss` random ones, and `control_loss` those of a *control task*, which gives each word type a random
label. Each seed draws both baselines anew.

An *eraser* is a linear map that removes some directions from the states, and a *concept* is a labelling to be erased. A
*passage* is one input of the model: a sentence, or a window of a long one. A position's *target* is the token that is
predicted from it.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.tasks.baselines import draw_control
from probestore.extract.erasure.leace import Concept, Eraser, Moments
from probestore.extract.erasure.passages import Passage, PassageBatch, TokenisedSplit
from probestore.extract.models.encoder import Advance
from probestore.extract.models.hardware import CPU
from probestore.extract.models.runtime.language_model import LanguageModel

_TASK_CONCEPT = "task"  # The name of the real labels among the concepts. Each control task is named by its seed.
_FITTING_SHARE = 0.05  # Roughly the proportion of a layer's work that fitting takes, for the progress bar.
_COPIES_OF_STATES = 3  # In memory at once: a layer's states, their erased copy, and what later layers made of that.
_FLOAT64_BYTES = 8


@dataclass(frozen=True)
class Variant:
    """One way to run the model on from the erased layer."""

    column: str  # The column that its losses are stored in.
    seed: int | None = None  # None for the intact run and the real eraser, which are the same for every seed.


INTACT = Variant("loss")
ERASED = Variant("erased_loss")


@dataclass(frozen=True)
class LayerLosses:
    """What erasing at one layer gave.

    Each seed's table has a row for each split, sentence and label. The row holds the number of `subwords` that
    were predicted, and the sum of their losses in each variant.
    """

    layer: int
    rank: int  # The number of directions that each eraser removes.
    losses_by_seed: Mapping[int, pd.DataFrame]


class LossMeter:
    """Measures the losses of one model on one task in one language, for seeds that have the same words masked."""

    def __init__(
        self,
        model: LanguageModel,
        splits: Mapping[str, TokenisedSplit],
        seeds: Sequence[int],
        is_numeric: bool,
        advance: Advance,
    ) -> None:
        """`is_numeric` says whether labels are numbers or classes. `advance` moves the progress bar on, in layers."""
        self._model = model
        self._splits = splits
        self._seeds = seeds
        self._is_numeric = is_numeric
        self._advance = advance
        self._intact_losses: dict[str, NDArray[np.float64]] = {}  # By split. They are the same for every layer.

    def measure_layers(self, layers: Sequence[int]) -> Iterator[LayerLosses]:
        """Yield the losses for each layer. As many layers as memory allows are fitted in one pass over train."""
        model = self._model
        covariance_bytes = _FLOAT64_BYTES * model.network.dim**2
        # `round_bytes` is the most memory that may be held on to from batch to batch.
        layers_per_pass = max(1, model.budget.round_bytes // covariance_bytes)
        longest_input = max(map(_longest_passage, self._splits.values()))
        with model.handle_out_of_memory(longest_input):
            for start in range(0, len(layers), layers_per_pass):
                erasers_by_layer = self._fit_erasers(layers[start : start + layers_per_pass])
                for layer, erasers in erasers_by_layer.items():
                    yield LayerLosses(layer, erasers[ERASED].rank, self._make_loss_tables(layer, erasers))

    def _batch_passages(self, passages: Sequence[Passage], copies: int = 1) -> Iterator[list[PassageBatch]]:
        """Yield lists of batches to run together. `copies` is how many versions of their states are held at once."""
        lengths = np.array([len(passage.ids) for passage in passages])
        for positions_by_batch in self._model.plan_passes(lengths, copies):
            batches = []
            for positions in positions_by_batch:
                batch_passages = [passages[position] for position in positions]
                batches.append(PassageBatch.from_passages(batch_passages, self._model.padding_id))
            yield batches

    # Fitting, on train.

    @cached_property
    def _concepts(self) -> dict[Hashable, Concept]:
        """The labels of train's words: those of each seed's control task, and the real ones."""
        train = self._splits["train"]
        gold = train.words["gold"]  # Each word's real label.
        labels_in_use = gold[train.is_labelled[:-1]]  # `is_labelled` has one extra entry, for tokens of no word.
        concepts: dict[Hashable, Concept] = {}
        for seed in self._seeds:
            concepts[seed] = _make_concept(draw_control(train.words["text"], labels_in_use, seed), self._is_numeric)
        concepts[_TASK_CONCEPT] = _make_concept(gold.to_numpy(), self._is_numeric)
        return concepts

    def _fit_erasers(self, layers: Sequence[int]) -> dict[int, dict[Variant, Eraser]]:
        """Run train once, and return all the erasers of each of these layers."""
        model = self._model
        train = self._splits["train"]
        column_counts = {name: int(concept.columns.max()) + 1 for name, concept in self._concepts.items()}
        device = CPU if model.device.type == "mps" else model.device  # Apple's GPU has no float64.
        moments_by_layer = {layer: Moments(model.network.dim, column_counts, device) for layer in layers}
        for batches in self._batch_passages(train.passages):
            inputs = [batch.inputs for batch in batches]
            for layer, states_by_batch in enumerate(model.network.iter_hidden_states(inputs, layers[-1])):
                # Taking each batch's states is what runs the layer, so they are taken even where they are not needed.
                for batch, states in zip(batches, states_by_batch, strict=True):
                    if layer in moments_by_layer:
                        self._add_labelled_states(moments_by_layer[layer], batch, states)
            self._advance(_FITTING_SHARE * len(layers) * _count_tokens(batches) / train.token_count)
        if not all(moments.is_finite for moments in moments_by_layer.values()):
            model.handle_overflow()  # Always raises: `StartOver` to retry in a wider precision, or else an error.
        return {layer: self._make_erasers(moments) for layer, moments in moments_by_layer.items()}

    def _add_labelled_states(self, moments: Moments, batch: PassageBatch, states: torch.Tensor) -> None:
        """Add the states of the labelled words' subwords, each with its word's label under every concept."""
        # `word_rows` gives each position's word, as its row in the split.
        is_labelled = self._splits["train"].is_labelled[batch.word_rows]
        rows = torch.from_numpy(batch.word_rows[is_labelled])
        concepts = {}
        for name, concept in self._concepts.items():
            concepts[name] = Concept(concept.columns[rows], concept.values[rows])
        moments.add(states[torch.from_numpy(is_labelled)], concepts)

    def _make_erasers(self, moments: Moments) -> dict[Variant, Eraser]:
        """Return the eraser of the real labels, and each seed's two baselines, which erase as many directions."""
        space = moments.whiten()
        task_directions = space.directions_of(_TASK_CONCEPT)
        rank = task_directions.shape[1]
        erasers = {ERASED: space.make_eraser(task_directions)}
        for seed in self._seeds:
            random_directions = space.directions_of_rank(rank, seed)
            control_directions = space.directions_of_rank(rank, seed, first=space.directions_of(seed))
            erasers[Variant("random_loss", seed)] = space.make_eraser(random_directions)
            erasers[Variant("control_loss", seed)] = space.make_eraser(control_directions)
        return erasers

    # Measuring, on dev and test.

    def _make_loss_tables(self, layer: int, erasers: Mapping[Variant, Eraser]) -> dict[int, pd.DataFrame]:
        """Return each seed's table of losses, as `LayerLosses` describes it."""
        tables_by_seed: dict[int, list[pd.DataFrame]] = {seed: [] for seed in self._seeds}
        for split_name in SCORED_SPLITS:
            words = self._splits[split_name].words
            subword_counts, losses = self._sum_losses_by_word(split_name, layer, erasers)
            labels = "" if self._is_numeric else words["gold"]
            table = words[["sentence"]].assign(split=split_name, label=labels, subwords=subword_counts)
            for seed in self._seeds:
                columns = {variant.column: sums for variant, sums in losses.items() if variant.seed in (None, seed)}
                predicted_words = table.assign(**columns)[subword_counts > 0]
                sums_by_label = predicted_words.groupby(["split", "sentence", "label"], as_index=False).sum()
                tables_by_seed[seed].append(sums_by_label)
        return {seed: pd.concat(tables) for seed, tables in tables_by_seed.items()}

    def _sum_losses_by_word(
        self, split_name: str, layer: int, erasers: Mapping[Variant, Eraser]
    ) -> tuple[NDArray[np.int64], dict[Variant, NDArray[np.float64]]]:
        """Return, for each word, the number of its predicted subwords, and the sum of their losses in each variant."""
        model = self._model
        split = self._splits[split_name]
        variants = list(erasers)
        if split_name not in self._intact_losses:
            variants.insert(0, INTACT)
        subword_counts = np.zeros(len(split.words), np.int64)
        loss_sums = {variant: np.zeros(len(split.words)) for variant in variants}
        scored_token_count = sum(self._splits[name].token_count for name in SCORED_SPLITS)
        for batches in self._batch_passages(split.passages, _COPIES_OF_STATES):
            target_rows = np.concatenate([batch.target_rows[batch.has_target] for batch in batches])
            targets = np.concatenate([batch.targets[batch.has_target] for batch in batches])
            states_by_batch = model.network.hidden_states_at([batch.inputs for batch in batches], layer)
            for variant in variants:
                last_states = self._erase_and_run_on(split, batches, layer, states_by_batch, erasers.get(variant))
                np.add.at(loss_sums[variant], target_rows, model.compute_losses(last_states, targets))
            np.add.at(subword_counts, target_rows, 1)
            self._advance((1 - _FITTING_SHARE) * _count_tokens(batches) / scored_token_count)
        if INTACT in loss_sums:
            self._intact_losses[split_name] = loss_sums[INTACT]
        return subword_counts, {INTACT: self._intact_losses[split_name], **loss_sums}

    def _erase_and_run_on(
        self,
        split: TokenisedSplit,
        batches: Sequence[PassageBatch],
        layer: int,
        states_by_batch: Sequence[torch.Tensor],
        eraser: Eraser | None,
    ) -> torch.Tensor:
        """Erase a copy of a layer's states, and run the later layers. Return the last states that have a target.

        Erasers are fitted only on labelled words, so the states of special tokens and other words are left as they are.
        """
        erased_by_batch = []
        for batch, states in zip(batches, states_by_batch, strict=True):
            erased = states.clone()
            if eraser:
                is_labelled = torch.from_numpy(split.is_labelled[batch.word_rows])
                erased[is_labelled] = eraser(erased[is_labelled])
            erased_by_batch.append(erased)
        last_by_batch = self._model.network.resume_from_layer(
            [batch.inputs for batch in batches], layer, erased_by_batch
        )
        pairs = zip(batches, last_by_batch, strict=True)
        return torch.cat([last[torch.from_numpy(batch.has_target)] for batch, last in pairs])


def _longest_passage(split: TokenisedSplit) -> int:
    return max(len(passage.ids) for passage in split.passages)


def _count_tokens(batches: Sequence[PassageBatch]) -> int:
    """Count the tokens in some batches, without padding."""
    return sum(int(batch.inputs.mask.sum()) for batch in batches)


def _make_concept(labels: NDArray[np.generic], is_numeric: bool) -> Concept:
    """Encode labels: numbers as one centred column, and classes as one column each."""
    if is_numeric:
        numbers = labels.astype(float)
        return Concept(torch.zeros(len(labels), dtype=torch.long), torch.from_numpy(numbers - np.nanmean(numbers)))
    class_codes, _ = pd.factorize(labels)
    return Concept(torch.from_numpy(class_codes), torch.ones(len(labels)))

"""Runs a masked or causal language model's head, from the last hidden states to the loss of a prediction.

The commands `likelihood`, `erase` and `steer` use this.

The *head* is the output layer that turns the last hidden states into logits, not an attention head. A layer is
*streamed* if it waits in host memory or on disk until it runs. `source.study` holds the run's settings.
A *precision* is the floating-point type that the model runs in, and a `Subwords` turns text into its token ids.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

import numpy as np
import torch

from probestore.common.errors import ProbestoreError, is_out_of_memory, summarise_error
from probestore.common.messages import say
from probestore.extract.models import hardware
from probestore.extract.models.encoder import StartOver
from probestore.extract.models.loading.loading_errors import MissingWeightsError
from probestore.extract.models.loading.model_configs import is_decoder
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import architecture_checks, batching, network_setup, precision
from probestore.extract.models.runtime.batching import Batch
from probestore.extract.models.runtime.memory_budget import MemoryBudget, make_out_of_memory_error
from probestore.extract.models.runtime.network import Network, replace_forward
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.subwords import Subwords

_COPIES_OF_LOGITS = 3  # The logits, their log-probabilities, and a copy that some heads make to cap or scale them.
_FLOAT32_BYTES = 4
_MOST_HEAD_ROWS_ON_A_CPU = 128  # More logits than this get fresh memory each time, which is slow.
_NO_HEAD_REMEDY = "Give the pretrained model, or one that was saved from AutoModelForMaskedLM or AutoModelForCausalLM."


def require_head(source: ModelSource) -> None:
    """Raise if a model's configuration shows that it has no trained language-model head."""
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    config = source.config
    has_custom_masked_class = "AutoModelForMaskedLM" in getattr(config, "auto_map", {})
    can_fill_masks = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING or has_custom_masked_class
    if config.is_encoder_decoder or not (can_fill_masks or is_decoder(config)):
        raise ProbestoreError(f"{source.name} ({config.model_type}) is neither a masked nor a causal language model.")
    # A decoder's head often shares its matrix with the embeddings. So a decoder that was saved without a head, as after
    # fine-tuning for classification, would still load with one, although the fine-tuning may have made it useless.
    headless_class = MODEL_MAPPING_NAMES.get(config.model_type) if is_decoder(config) else None
    for saved_class in config.architectures or ():
        if saved_class == headless_class or saved_class.endswith(("Classification", "Answering", "Choice")):
            raise ProbestoreError(
                f"{source.name} is a {saved_class}, and has no trained language-model head. {_NO_HEAD_REMEDY}"
            )


class LanguageModel:
    """A loaded network with its language-model head, and the memory budget that it runs in.

    When memory runs out or fp16 overflows, it changes how it runs and raises `StartOver`, and the caller repeats its
    work. A change of precision replaces `network`, so callers must not keep a reference to it.
    """

    _refusal = "cannot be scored"  # What an error says of a model that `_find_obstacle` rejects.

    def __init__(self, source: ModelSource, subwords: Subwords) -> None:
        self.name = source.name
        self._source = source
        self._subwords = subwords
        self.device = hardware.choose_device(source.study.device)
        self._load(precision.starting_precision(source.study.precision))
        network_setup.report_batching_rule(source, self.network)  # Says so if it cannot take padded batches.

    def _load(self, requested_precision: str) -> None:
        """Load the network with all its layers, set its memory budget, and try it out."""
        try:
            self.network: Network = network_setup.open_network(
                self._source, self.device, requested_precision, None, self._subwords
            )
        except MissingWeightsError as error:
            if not error.only_head_is_missing:
                raise
            raise ProbestoreError(
                f"{self._source.name} has no trained language-model head. {_NO_HEAD_REMEDY}"
            ) from None
        self.budget = MemoryBudget.for_placement(self.network.placement, self.network.dim)
        self.padding_id = network_setup.choose_padding_id(self.network, self._subwords)
        self._try_out()

    def _set_precision(self, requested_precision: str) -> str:
        """Reload the network if it is in another precision, and return the one that it then runs in."""
        if requested_precision != self.network.precision:
            self.network.close()
            del self.network
            self._load(requested_precision)
        return self.network.precision

    def _try_out(self) -> None:
        """Raise unless the network gives, in the steps that are used here, what its ordinary forward pass gives."""
        batch = Batch.from_inputs([network_setup.make_trial_input(self.network, self._subwords)], self.padding_id)
        try:
            reason = self._find_obstacle(batch)
        except Exception as error:  # A model's code may raise anything.
            if is_out_of_memory(error):
                raise make_out_of_memory_error(self._source.name, batch.ids.size) from None
            reason = summarise_error(error)
        if reason:
            raise ProbestoreError(f"{self._source.name} ({self._source.config.model_type}) {self._refusal}: {reason}.")

    def _find_obstacle(self, batch: Batch) -> str:
        """Return why the head cannot run apart from the layers, or "" if it can. This also sets `_output_class`."""
        network = self.network
        tolerance = architecture_checks.get_rounding_tolerance(network.precision)
        with network.computing():
            output = network.forward(batch)
            self._output_class = type(output)
            logits = network.model(input_ids=hardware.to_device(batch.ids, self.device), use_cache=False).logits[0]
            logits_in_steps = self._compute_logits(output.last_hidden_state[0].float())
            if architecture_checks.states_differ(logits_in_steps, logits.float(), tolerance):
                return "its head needs more than the last layer"
        return ""

    def plan_passes(self, lengths: Indices, copies: int = 1) -> list[list[Indices]]:
        """Divide inputs of these lengths into batches, and group those into passes that go through a layer together.

        A batch is an array of indices into `lengths`. A pass has several only if layers are streamed. `copies` is how
        many hidden states the caller holds for each batch at once.
        """
        batches = batching.divide_into_batches(
            lengths, self.budget.batch_tokens, self.device.type, self.network.batching_rule
        )
        # Batches run "in lockstep" if layers are streamed: all go through one layer before any goes on to the next.
        pass_tokens = self.budget.lockstep_tokens // copies if self.network.runs_in_lockstep else 0
        return batching.group_into_passes(list(batches), lengths, pass_tokens)

    @property
    def head_rows(self) -> int:
        """How many rows the head takes at once. `round_bytes` is the memory allowed for results."""
        row_bytes = _COPIES_OF_LOGITS * _FLOAT32_BYTES * self.network.meta_model.vocabulary_size
        rows = max(1, self.budget.round_bytes // row_bytes)
        return min(rows, _MOST_HEAD_ROWS_ON_A_CPU) if self.device.type == "cpu" else rows

    def compute_losses(self, last_states: torch.Tensor, targets: Indices) -> np.ndarray:
        """Return the loss in nats of predicting each target id from its row of `last_states` (target, dim)."""
        losses = np.empty(len(targets))
        for start in range(0, len(targets), self.head_rows):
            rows = slice(start, start + self.head_rows)
            logits = self._compute_logits(last_states[rows])
            target_ids = hardware.to_device(targets[rows], logits.device)
            losses[rows] = torch.nn.functional.cross_entropy(logits, target_ids, reduction="none").cpu()
        if not np.isfinite(losses).all():
            self.handle_overflow()
        return losses

    def _compute_logits(self, last_states: torch.Tensor) -> torch.Tensor:
        """Run the head on (row, dim), and return (row, vocabulary).

        Heads differ, so the whole model is called on dummy ids, while its text part returns these states. The head
        runs in float32, since bf16 would round a logit of 40 to the nearest quarter.
        """
        network = self.network
        states = last_states[:, None].to(self.device, network.model.dtype)  # Each row is an input of one token.
        dummy_ids = torch.zeros(states.shape[:2], dtype=torch.long, device=self.device)
        output = self._output_class(last_hidden_state=states)
        with torch.inference_mode(), replace_forward(network.text_part, lambda *_, **__: output):
            return network.model(input_ids=dummy_ids, use_cache=False).logits[:, 0].float()

    def handle_overflow(self) -> NoReturn:
        """React to inf or NaN: raise `StartOver` to go on in a wider type, or an error if there is none to go to."""
        source = self._source
        wider = hardware.choose_precision_after_overflow(source.name, source.study.precision, self.network.precision)
        raise StartOver(partial(self._set_precision, wider))

    @contextmanager
    def handle_out_of_memory(self, longest_input: int) -> Iterator[None]:
        """If memory runs out inside the block, halve the budget and raise `StartOver`.

        Once a batch is smaller than the `longest_input`, in tokens, halving cannot help, and an error is raised.
        """
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if self.budget.batch_tokens < longest_input:
                raise make_out_of_memory_error(self._source.name, longest_input) from None
            self.budget = self.budget.halve(self.budget.batch_tokens)
            say(f"Out of memory; going on with {self.budget.batch_tokens} tokens a batch.")
            raise StartOver from None

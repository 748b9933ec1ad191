"""A masked or causal model with its head, which can go on from any layer's states to the loss of a prediction."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

import numpy as np
import torch

from probestore.common.errors import ProbestoreError, first_line, is_out_of_memory
from probestore.common.messages import say
from probestore.extract.models import hardware
from probestore.extract.models.encoder import StartOver
from probestore.extract.models.loading.loading_errors import MissingWeightsError
from probestore.extract.models.loading.model_configs import is_decoder
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime import architecture_checks, batching, network_setup, precision
from probestore.extract.models.runtime.batching import Batch
from probestore.extract.models.runtime.memory_budget import Allowance
from probestore.extract.models.runtime.network import Network, standing_in
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.subwords import Subwords

_COPIES_OF_SCORES = 3  # The head's scores, their log-probabilities, and one for a head that caps or scales them.
_FOR_A_HEAD = "Give the pretrained model, or one that was saved from AutoModelForMaskedLM or AutoModelForCausalLM."


def require_head(source: Source) -> None:
    """As far as its configuration tells."""
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    config, name = source.config, source.name
    can_fill_masks = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING or "AutoModelForMaskedLM" in getattr(
        config, "auto_map", {}
    )
    if config.is_encoder_decoder or not (can_fill_masks or is_decoder(config)):
        raise ProbestoreError(f"{name} ({config.model_type}) is neither a masked nor a causal language model.")
    # A decoder's head is often its table of embeddings, and so would load, though it was trained out of use.
    bare = MODEL_MAPPING_NAMES.get(config.model_type) if is_decoder(config) else None
    for saved_as in config.architectures or ():
        if saved_as == bare or saved_as.endswith(("Classification", "Answering", "Choice")):
            raise ProbestoreError(f"{name} is a {saved_as}, and has no trained language-model head. {_FOR_A_HEAD}")


class LanguageModel:
    """When memory runs out or fp16 overflows, it changes how it runs and raises `StartOver`."""

    def __init__(self, source: Source, subwords: Subwords) -> None:
        self._source, self._subwords = source, subwords
        self.device = hardware.choose_device(source.study.device)
        self._open(precision.starting_precision(source.study.precision))
        network_setup.tell_of_batching(source, self.network)

    def _open(self, wanted: str) -> None:
        try:
            self.network: Network = network_setup.open_network(self._source, self.device, wanted, None, self._subwords)
        except MissingWeightsError as error:
            if not error.only_head_is_missing:
                raise
            raise ProbestoreError(f"{self._source.name} has no trained language-model head. {_FOR_A_HEAD}") from None
        self.allowance = Allowance.within(self.network.placement, self.network.dim)
        self.padding = network_setup.padding_for(self.network, self._subwords)
        self._check_going_on()

    def _run_in(self, wanted: str) -> str:
        if wanted != self.network.precision:
            self.network.close()
            del self.network
            self._open(wanted)
        return self.network.precision

    def choose_precision(self, samples: Sequence[Sequence[Sequence[int]]], layers: Collection[int]) -> None:
        """Change to the precision that `auto` means for `layers`. Each of the `samples` is some inputs of one text."""
        source = self._source
        if source.study.precision == "auto" and not source.quantised_by:
            runs = {"erasure": partial(self._sample_states, samples, layers)}
            candidates = hardware.narrow_precisions(self.device)
            chosen = precision.choose(source.name, candidates, self._run_in, runs, source.fp32_because)
            self._run_in(chosen["erasure"])

    def _sample_states(
        self, samples: Sequence[Sequence[Sequence[int]]], layers: Collection[int]
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each sample's states at `layers` and at the last layer, which the loss is taken from."""
        last = self.network.depth - 1
        for inputs in samples:
            self.network.check_ids(max(map(max, inputs)), self._source.name)
            # One input to a batch, which needs no padding and the least memory.
            batches = [Batch.of([ids], self.padding) for ids in inputs]
            try:
                for layer, states in enumerate(self.network.states(batches, last)):
                    rows = np.concatenate([state[0].float().cpu().numpy() for state in states])
                    if layer in layers or layer == last:
                        yield f"the states of layer {layer}", rows
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                raise self._shortage(max(map(len, inputs))) from None

    def _check_going_on(self) -> None:
        """A run that goes on from a layer, and then through the head, must equal the model's own forward pass."""
        network, batch = self.network, Batch.of([network_setup.trial_input(self.network, self._subwords)], self.padding)
        reason = "" if network.pauses else "its layers do not simply hand their states on"
        if network.projects_output:
            reason = "its last layer's states are narrowed before its head gets them"
        try:
            reason = reason or self._try_going_on(batch)
        except Exception as error:  # A model's code may raise anything.
            if is_out_of_memory(error):
                raise self._shortage(batch.ids.size) from None
            reason = first_line(error)
        if reason:
            kind = self._source.config.model_type
            raise ProbestoreError(f"{self._source.name} ({kind}) cannot go on from a changed layer: {reason}.")

    def _try_going_on(self, batch: Batch) -> str:
        network, rounding = self.network, architecture_checks.rounding_of(self.network.precision)
        with network.computing():
            output = network.forward(batch)
            self._kind_of_output, expected = type(output), output.last_hidden_state[0].float()
            scores = network.whole(input_ids=hardware.send(batch.ids, self.device), use_cache=False).logits[0]
            if architecture_checks.differs(self._scores(expected), scores.float(), rounding):
                return "its head needs more than the last layer"
        for layer in (0, network.depth // 2):
            (last,) = network.last_states([batch], layer, network.states_at([batch], layer))
            if architecture_checks.differs(last[0].float(), expected, rounding):
                return f"the layers after layer {layer} need more than its states"
        return ""

    def passes(self, lengths: Indices, copies: int = 1) -> list[list[Indices]]:
        """The batches of inputs with these lengths, in runs that go through a streamed layer together.

        `copies` is how many states of each batch wait at once.
        """
        batches = batching.divide(lengths, self.allowance.batch_tokens, self.device.type, self.network.company)
        room = self.allowance.tokens_in_step // copies if self.network.runs_in_step else 0
        return batching.in_passes(list(batches), lengths, room)

    def losses(self, last_states: torch.Tensor, targets: Indices) -> np.ndarray:
        """In nats, of predicting each target from its state (prediction, dim)."""
        row_bytes = _COPIES_OF_SCORES * 4 * self.network.skeleton.vocabulary
        rows, losses = max(1, self.allowance.round_bytes // row_bytes), np.empty(len(targets))
        for at in range(0, len(targets), rows):
            scores = self._scores(last_states[at : at + rows])
            wanted = hardware.send(targets[at : at + rows], scores.device)
            losses[at : at + rows] = torch.nn.functional.cross_entropy(scores, wanted, reduction="none").cpu()
        if not np.isfinite(losses).all():
            self.widen()
        return losses

    def _scores(self, last_states: torch.Tensor) -> torch.Tensor:
        """The model's own code runs its head, on these states in place of a text's.

        It runs in float32: bf16 would round a score of 40 to the nearest quarter.
        """
        network, states = self.network, last_states[:, None].to(self.device, self.network.whole.dtype)
        ids = torch.zeros(states.shape[:2], dtype=torch.long, device=self.device)
        output = self._kind_of_output(last_hidden_state=states)
        with torch.inference_mode(), standing_in(network.text, lambda *_, **__: output):
            return network.whole(input_ids=ids, use_cache=False).logits[:, 0].float()

    def widen(self) -> NoReturn:
        """For when it gave inf or NaN."""
        source = self._source
        wider = hardware.after_overflow(source.name, source.study.precision, self.network.precision)
        raise StartOver(partial(self._run_in, wider))

    @contextmanager
    def shrinking(self, longest: int) -> Iterator[None]:
        """For work on inputs of up to so many tokens."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if self.allowance.batch_tokens < longest:
                raise self._shortage(longest) from None
            self.allowance = self.allowance.halved(self.allowance.batch_tokens)
            say(f"Out of memory; going on with {self.allowance.batch_tokens} tokens a batch.")
            raise StartOver from None

    def _shortage(self, tokens: int) -> ProbestoreError:
        return ProbestoreError(
            f"{self._source.name} ran out of memory on single texts of up to {tokens} tokens. Leave more room with a "
            "lower --max-memory, or set a lower max_length for it in a study."
        )

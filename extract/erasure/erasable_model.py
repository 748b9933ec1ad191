"""`ErasableModel`: a language model that can go on from any layer's hidden states, after `erase` has changed them.

A *precision* is the floating-point type that the model runs in. `source.study` holds the run's settings.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from probestore.common.errors import is_out_of_memory
from probestore.extract.models import hardware
from probestore.extract.models.runtime import architecture_checks, precision
from probestore.extract.models.runtime.batching import Batch
from probestore.extract.models.runtime.language_model import LanguageModel
from probestore.extract.models.runtime.memory_budget import make_out_of_memory_error

_Sample = Sequence[Sequence[int]]  # The token ids of some inputs from one text.


class ErasableModel(LanguageModel):
    """A language model that is known to resume from a layer, and that chooses its precision by those layers."""

    _refusal = "cannot go on from a changed layer"

    def choose_precision(self, samples: Sequence[_Sample], layers: Collection[int]) -> None:
        """Under `--precision auto`, change to the fastest type that is accurate enough at `layers` on the samples."""
        source = self._source
        if source.study.precision != "auto" or source.quantisation_method:  # A quantised model runs as it was saved.
            return
        sample_runs = {"erasure": partial(self._run_samples, samples, layers)}
        candidates = hardware.list_narrow_precisions(self.device)
        chosen = precision.choose_precisions(
            source.name, candidates, self._set_precision, sample_runs, source.fp32_reason
        )
        self._set_precision(chosen["erasure"])

    def _run_samples(self, samples: Sequence[_Sample], layers: Collection[int]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each sample's hidden states at `layers` and at the last layer, which the loss is taken from."""
        last_layer = self.network.depth - 1
        for inputs in samples:
            self.network.require_known_id(max(max(ids) for ids in inputs), self._source.name)
            # One input to a batch, which needs no padding and the least memory.
            batches = [Batch.from_inputs([ids], self.padding_id) for ids in inputs]
            try:
                for layer, states in enumerate(self.network.iter_hidden_states(batches, last_layer)):
                    rows = np.concatenate([state[0].float().cpu().numpy() for state in states])
                    if layer in layers or layer == last_layer:
                        yield f"the states of layer {layer}", rows
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                longest = max(len(ids) for ids in inputs)
                raise make_out_of_memory_error(self._source.name, longest) from None

    def _find_obstacle(self, batch: Batch) -> str:
        """Return why the network cannot resume from a layer and then run its head, or "" if it can."""
        network = self.network
        if network.projects_output:  # As OPT-350m does, to another width.
            return "its last layer's states are narrowed before its head gets them"
        if not network.can_pause:  # Its forward pass cannot be stopped at a layer to read the states.
            return "its layers do not simply hand their states on"
        head_obstacle = super()._find_obstacle(batch)
        if head_obstacle:
            return head_obstacle
        tolerance = architecture_checks.get_rounding_tolerance(network.precision)
        with network.computing():
            expected = network.forward(batch).last_hidden_state[0].float()
        for layer in (0, network.depth // 2):
            (resumed,) = network.resume_from_layer([batch], layer, network.hidden_states_at([batch], layer))
            if architecture_checks.states_differ(resumed[0].float(), expected, tolerance):
                return f"the layers after layer {layer} need more than its states"
        return ""

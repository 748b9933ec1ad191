"""Tries out an architecture that the tests do not cover, to learn how its hidden states can safely be read.

It runs a few small inputs to find how many hidden states the network gives and how wide they are, whether they can be
read as each layer ends, and whether an input's states depend on what else is in its batch.

That dependence is a *leak*. To *pause* is to stop the forward pass after a layer and read its output there, in place of
asking for `output_hidden_states`.
"""

import math
from collections.abc import Sequence

import torch

from probestore.common.errors import ProbestoreError, is_out_of_memory
from probestore.extract.models.runtime.batching import Batch, BatchingRule
from probestore.extract.models.runtime.network import Network

# The most that rounding moves a token's state, as a proportion of its norm, when a batch changes its shape.
_TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
_COARSE_TOLERANCE = 5e-2  # For bf16 and for quantised models.
_SAME_SHAPE_TOLERANCE = 1e-5  # Batches of one shape round alike, so they show a leak that is smaller than rounding.
_LAYERS_TO_COMPARE = 6
_LAYERS_WITH_LITTLE_ROUNDING = 2  # A leak shows early, while rounding grows with depth: a hundredfold in Pythia.


class CutTooShortError(Exception):
    """The network does not work as it should without its last layers, so it must be loaded whole."""


def examine_network(network: Network, name: str, short: Sequence[int], long: Sequence[int], padding_id: int) -> None:
    """Run two inputs and correct the network's attributes, such as `depth` and `dim`. Raise if it cannot be probed.

    `name` is the model's name for messages. `long` must have more tokens than `short`, and different ones.
    """
    batch = Batch.from_inputs([short], padding_id)
    with network.computing():
        states = network.forward(batch, output_hidden_states=True).hidden_states
    token_counts_differ = len({state.shape[:2] for state in states}) > 1
    if token_counts_differ or states[0].shape[1] < len(short):
        raise ProbestoreError(f"{name} does not give each token a vector at each layer, so it cannot be probed.")

    has_all_layers = network.meta_model.kept_layers is None  # Otherwise its last layers were not loaded.
    has_state_for_each_layer = len(states) == len(network.layers) + 1
    if has_all_layers:
        network.depth = len(states)
    elif not has_state_for_each_layer:  # Only the whole network can then show how many states it has.
        raise CutTooShortError
    network.dim = states[0].shape[-1]
    network.projects_output = states[-1].shape != states[0].shape

    # The last state has been through any final norm or projection, which a paused run may stop short of.
    comparable = states if has_all_layers and not network.projects_output else states[:-1]
    network.can_pause = has_state_for_each_layer and _pausing_gives(network, batch, comparable)
    states_to_store = comparable if network.can_pause else states
    if len({state.shape for state in states_to_store}) > 1:
        raise ProbestoreError(f"The layers of {name} differ in width, and a store holds one width for each model.")
    last_layer = min(len(comparable) - 1, _LAYERS_TO_COMPARE)
    network.batching_rule = _find_batching_rule(network, short, long, padding_id, last_layer)


def _pausing_gives(network: Network, batch: Batch, expected: Sequence[torch.Tensor]) -> bool:
    """Return whether pausing after each layer gives the `expected` states, which `output_hidden_states` gave."""
    last_layer = max(len(expected) - 1, 1)
    try:
        paused = [next(layer_states).clone() for layer_states in network.iter_hidden_states([batch], last_layer)]
    except Exception as error:  # Its layers take their input, or give their output, in some other way.
        if is_out_of_memory(error):
            raise
        return False
    if all(map(_is_same, paused, expected)):
        return True
    # Mamba and RWKV leave the embeddings out of their list, which then starts with the first layer's output.
    return _is_same(paused[1], expected[0]) and not _is_same(paused[0], expected[0])


def _is_same(state: torch.Tensor, other: torch.Tensor) -> bool:
    """Return whether two states are equal, with NaN equal to NaN.

    An overflow is left for the real run to notice, which then goes on in a wider type.
    """
    return state.shape == other.shape and torch.equal(state.to(other).nan_to_num(), other.nan_to_num())


def _find_batching_rule(
    network: Network, short: Sequence[int], long: Sequence[int], padding_id: int, last_layer: int
) -> BatchingRule:
    """Run `short` in five different batches, and return what may share its batch without changing its states.

    A leak is any effect on those states of another input in the batch, or of what lies under the padding mask.
    """
    padded = Batch.from_inputs([short, long], padding_id)
    short_continued = [*short, *long[len(short) :]]
    text_under_mask = Batch(Batch.from_inputs([short_continued, long], padding_id).ids, padded.mask)
    batches = [
        Batch.from_inputs([short], padding_id),
        Batch.from_inputs([short, short], padding_id),
        Batch.from_inputs([short, long[: len(short)]], padding_id),
        padded,
        text_under_mask,
    ]
    tolerance = get_rounding_tolerance(network.precision)
    # In a mixture of experts, the shapes of the matrix products depend on the tokens. So even batches of one shape
    # round differently, and need the wider tolerance.
    has_experts = any("Expert" in type(module).__name__ for module in network.text_part.modules())
    within_shape = tolerance if has_experts else _SAME_SHAPE_TOLERANCE
    rule = BatchingRule.ANY
    for layer, states in enumerate(network.iter_hidden_states(batches, last_layer)):
        states_of_short = [state[0, : len(short)].float() for state in states]
        alone, beside_copy, beside_other, over_padding, over_text = states_of_short
        across_shapes = tolerance if layer <= _LAYERS_WITH_LITTLE_ROUNDING else math.inf
        if states_differ(beside_other, beside_copy, within_shape) or states_differ(beside_copy, alone, across_shapes):
            return BatchingRule.NONE
        if states_differ(over_padding, over_text, within_shape) or states_differ(over_padding, alone, across_shapes):
            rule = BatchingRule.EQUAL_LENGTH
    return rule


def get_rounding_tolerance(precision: str) -> float:
    """Return the most that rounding alone moves a state in this precision, as a proportion of its norm."""
    return _TOLERANCES.get(precision, _COARSE_TOLERANCE)


def states_differ(states: torch.Tensor, reference: torch.Tensor, tolerance: float) -> bool:
    """Return whether any row is further from its `reference` row than `tolerance` times the latter's norm."""
    return bool(((states - reference).norm(dim=1) > tolerance * reference.norm(dim=1)).any())

"""Trying out an unfamiliar architecture: which states it gives, and whether they depend on the batch."""

import math
from collections.abc import Sequence

import torch

from probestore.common.errors import ProbestoreError, is_out_of_memory
from probestore.extract.models.runtime.batching import Batch, Company
from probestore.extract.models.runtime.network import Network

# The most that rounding moves a token's state, as a share of its length, when a batch changes its shape.
_ROUNDING = {"fp32": 1e-4, "fp16": 1e-2}
_COARSE_ROUNDING = 5e-2
_LAYERS_TO_COMPARE = 6
_LAYERS_WITH_LITTLE_ROUNDING = 2  # A leak shows early, while rounding grows with depth: a hundredfold in Pythia.


class CutTooShortError(Exception):
    """The network does not work as it should without its last layers."""


def try_out(network: Network, name: str, short: Sequence[int], long: Sequence[int], padding: int) -> None:
    """Set the network's facts, such as its `depth`. `long` has more tokens than `short`, and others."""
    alone = Batch.of([short], padding)
    with network.computing():
        states = network.forward(alone, output_hidden_states=True).hidden_states
    if len({state.shape[:2] for state in states}) > 1 or states[0].shape[1] < len(short):
        raise ProbestoreError(f"{name} does not give each token a vector at each layer, so it cannot be probed.")
    is_whole, has_one_for_each_layer = network.skeleton.kept_layers is None, len(states) == len(network.layers) + 1
    if is_whole:
        network.depth = len(states)
    elif not has_one_for_each_layer:
        raise CutTooShortError
    network.dim = states[0].shape[-1]
    network.projects_output = states[-1].shape != states[0].shape
    # The last state has been through any final norm or projection.
    comparable = states if is_whole and not network.projects_output else states[:-1]
    network.pauses = has_one_for_each_layer and _pauses_at(network, alone, comparable)
    if len({state.shape for state in (comparable if network.pauses else states)}) > 1:
        raise ProbestoreError(f"The layers of {name} differ in width, and a store holds one width for each model.")
    network.company = _company(network, short, long, padding, min(len(comparable) - 1, _LAYERS_TO_COMPARE))


def _pauses_at(network: Network, batch: Batch, listed: Sequence[torch.Tensor]) -> bool:
    """Tell whether the states that the layers hand on are the ones that the model has `listed`."""
    try:
        found = [next(layer).clone() for layer in network.states([batch], max(len(listed) - 1, 1))]
    except Exception as error:  # Its layers are called, or answer, in some other way.
        if is_out_of_memory(error):
            raise
        return False
    # Mamba and RWKV leave the embeddings out of their list, which then starts with the first layer's output.
    return all(map(_is_same, found, listed)) or (_is_same(found[1], listed[0]) and not _is_same(found[0], listed[0]))


def _is_same(state: torch.Tensor, other: torch.Tensor) -> bool:
    """An overflow is no difference here. The run that follows notices it, and goes on in a wider type."""
    return state.shape == other.shape and torch.equal(state.to(other).nan_to_num(), other.nan_to_num())


def _company(network: Network, short: Sequence[int], long: Sequence[int], padding: int, last: int) -> Company:
    padded = Batch.of([short, long], padding)
    batches = [
        Batch.of([short], padding),
        Batch.of([short, short], padding),
        Batch.of([short, long[: len(short)]], padding),
        padded,
        Batch(Batch.of([[*short, *long[len(short) :]], long], padding).ids, padded.mask),  # Text under the mask.
    ]
    rounding = rounding_of(network.precision)
    # Batches of one shape round alike, so they show a leak that is smaller than rounding. Experts' shapes follow ids.
    has_experts = any("Expert" in type(module).__name__ for module in network.text.modules())
    within_a_shape = rounding if has_experts else 1e-5
    company = Company.ANY
    for layer, states in enumerate(network.states(batches, last)):
        alone, by_itself, by_another, over_padding, over_text = (state[0, : len(short)].float() for state in states)
        across_shapes = rounding if layer <= _LAYERS_WITH_LITTLE_ROUNDING else math.inf
        if differs(by_another, by_itself, within_a_shape) or differs(by_itself, alone, across_shapes):
            return Company.NONE
        if differs(over_padding, over_text, within_a_shape) or differs(over_padding, alone, across_shapes):
            company = Company.EQUAL_LENGTH
    return company


def rounding_of(precision: str) -> float:
    return _ROUNDING.get(precision, _COARSE_ROUNDING)


def differs(states: torch.Tensor, others: torch.Tensor, rounding: float) -> bool:
    return bool(((states - others).norm(dim=1) > rounding * others.norm(dim=1)).any())

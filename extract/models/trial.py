"""Trying out an unfamiliar architecture: which states it gives, and whether they depend on the batch."""

from collections.abc import Sequence

import torch

from probestore.errors import ProbestoreError, is_out_of_memory
from probestore.extract.models.batching import Batch, Company
from probestore.extract.models.network import Network

# The most that rounding moves a token's state, as a share of its length, when a batch changes its shape.
_ROUNDING = {"fp32": 1e-4, "fp16": 1e-2}
_COARSE_ROUNDING = 5e-2
_LAYERS_TO_COMPARE = 6  # A leak shows early, while rounding grows with depth.


class CutTooShortError(Exception):
    """The network does not work as it should without its last layers."""


def try_out(network: Network, name: str, short: Sequence[int], long: Sequence[int], padding: int) -> None:
    """Set the network's `depth`, `dim`, `pauses` and `company`. `long` has more tokens than `short`, and others."""
    alone = Batch.of([short], padding)
    with network.computing():
        states = network.forward(alone, output_hidden_states=True).hidden_states
    if len({state.shape for state in states}) > 1 or states[0].shape[1] < len(short):
        raise ProbestoreError(f"{name} does not give each token a vector at each layer, so it cannot be probed.")
    has_one_for_each_layer = len(states) == len(network.layers) + 1
    if network.skeleton.kept_layers is None:
        network.depth = len(states)
    elif not has_one_for_each_layer:
        raise CutTooShortError
    network.dim = states[0].shape[-1]
    # A cut network's last state has been through any final norm.
    last = len(states) - 1 if network.skeleton.kept_layers is None else len(states) - 2
    network.pauses = has_one_for_each_layer and _pauses_at(network, alone, states[: last + 1])
    network.company = _company(network, short, long, padding, min(last, _LAYERS_TO_COMPARE))


def _pauses_at(network: Network, batch: Batch, expected: Sequence[torch.Tensor]) -> bool:
    try:
        found = [next(layer).clone() for layer in network.states([batch], len(expected) - 1)]
        return all(torch.equal(one.to(other), other) for one, other in zip(found, expected, strict=True))
    except Exception as error:  # Its layers are called, or answer, in some other way.
        if is_out_of_memory(error):
            raise
        return False


def _company(network: Network, short: Sequence[int], long: Sequence[int], padding: int, last: int) -> Company:
    padded = Batch.of([short, long], padding)
    # The same shape rounds alike, so this shows a leak that is smaller than rounding. Experts' shapes follow the ids.
    padded_with_text = Batch(Batch.of([[*short, *long[len(short) :]], long], padding).ids, padded.mask)
    batches = [Batch.of([short], padding), Batch.of([long[: len(short)], short], padding), padded, padded_with_text]
    rounding = rounding_of(network.precision)
    has_experts = any("Expert" in type(module).__name__ for module in network.text.modules())
    company = Company.ANY
    for layer in network.states(batches, last):
        alone, second, first, over_text = (state[:, : len(short)].float() for state in layer)
        if differs(second[1], alone[0], rounding):
            return Company.NONE
        if differs(first[0], alone[0], rounding) or differs(first[0], over_text[0], rounding if has_experts else 1e-5):
            company = Company.EQUAL_LENGTH
    return company


def rounding_of(precision: str) -> float:
    return _ROUNDING.get(precision, _COARSE_ROUNDING)


def differs(states: torch.Tensor, others: torch.Tensor, rounding: float) -> bool:
    return bool(((states - others).norm(dim=1) > rounding * others.norm(dim=1)).any())

"""Which models are set beside each other: a checkpoint and its first, a model and its base, and any that are named."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import combinations, product

from probestore.core.resources.models import known_base
from probestore.store.records import Lineage, Weights

Pair = tuple[str, str]


def model_pairs(chosen: Sequence[str], named: Sequence[Sequence[str]], known: Mapping[str, Weights]) -> list[Pair]:
    """Each pair once, of the `known` models. Relatives are found for the `chosen`, whether named or not.

    `named` has the models of each `--model`.
    """
    related = [(model, other) for model in chosen if model in known for other in _relatives(model, known)]
    present = [[model for model in models if model in known] for models in named]
    pairs: dict[frozenset[str], Pair] = {}
    for pair in (*related, *_named_pairs(present, known)):
        if pair[0] != pair[1]:
            pairs.setdefault(frozenset(pair), pair)
    return list(pairs.values())


def first_of_series(model: str, known: Mapping[str, Weights]) -> str:
    """The checkpoint with the lowest step, or "" for a model that is in no series."""
    series = known[model].lineage.series
    members = (name for name, weights in known.items() if series and weights.lineage.series == series)
    return min(members, key=lambda name: (known[name].lineage.step, name), default="")


def base_of(model: str, known: Mapping[str, Weights]) -> str:
    """Return the known model that `model` was trained from, or "" if there is none."""
    base = known[model].lineage.base or known_base(known[model].source)
    if not base or base in known:
        return base
    return next((name for name, weights in known.items() if base in _spellings(weights)), "")


def _relatives(model: str, known: Mapping[str, Weights]) -> Iterator[str]:
    return filter(None, (first_of_series(model, known), base_of(model, known)))


def _spellings(weights: Weights) -> tuple[str, ...]:
    """Older configurations name a hub model without its owner."""
    return weights.folder, weights.source, weights.source.partition("/")[2]


def _named_pairs(named: Sequence[Sequence[str]], known: Mapping[str, Weights]) -> Iterator[Pair]:
    """A series stands first beside a single model, so that its steps make one curve."""
    for earlier, later in combinations(named, 2):
        ours, theirs = (later, earlier) if len(earlier) == 1 < len(later) else (earlier, later)
        for model, other in product(ours, theirs):
            if meet_when_named((ours, theirs), known[model].lineage, known[other].lineage):
                yield model, other


def meet_when_named(sides: Sequence[Sized], one: Lineage, other: Lineage) -> bool:
    """Two series meet at equal steps, and a single model meets every step. `sides` are what the two names mean."""
    return min(map(len, sides)) == 1 or not (one.series and other.series) or one.step == other.step

"""Choose the pairs of models whose hidden states or scores are compared.

A model is paired with its base model (the one it was trained from) and with the first checkpoint of its series. A
series is the checkpoints of one training run, each with its training step. Models that the user names together are
paired too.

Throughout, `weights_by_model` maps the name of each model in the store (the folder of vectors and results) to a
`Weights`, which holds no tensors. Its `source` is the model's hub id, its `folder` is where a local model was found,
and its `lineage` has the model's series, step and base. A *group* here is the models that one `--model` stands for.
"""

from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import combinations, product

from probestore.core.resources.models import known_base
from probestore.store.records import Lineage, Weights

Pair = tuple[str, str]  # Two models' names.


def find_model_pairs(
    models: Sequence[str], named_groups: Sequence[Sequence[str]], weights_by_model: Mapping[str, Weights]
) -> list[Pair]:
    """Return the pairs of models to compare, each pair once.

    Parameters
    ----------
    models
        The models to pair with their base model and their first checkpoint, whether the user named them or not.
    named_groups
        For each `--model`, the models that it stands for: one, or several for a series or a glob. Models are paired
        across groups, not within one.
    weights_by_model
        The models in the store. Any other model is left out.
    """
    stored_groups = []
    for group in named_groups:
        stored_groups.append([model for model in group if model in weights_by_model])
    candidates = [
        *_pair_with_relatives(models, weights_by_model),
        *_pair_across_groups(stored_groups, weights_by_model),
    ]

    pairs: dict[frozenset[str], Pair] = {}
    for model, other in candidates:
        if model != other:
            pairs.setdefault(frozenset((model, other)), (model, other))
    return list(pairs.values())


def find_first_checkpoint(model: str, weights_by_model: Mapping[str, Weights]) -> str:
    """Return the checkpoint with the lowest step in `model`'s series, or "" if `model` is in no series."""
    series = weights_by_model[model].lineage.series
    if not series:
        return ""
    checkpoints = [name for name, weights in weights_by_model.items() if weights.lineage.series == series]
    return min(checkpoints, key=lambda name: (weights_by_model[name].lineage.step, name))


def find_base_model(model: str, weights_by_model: Mapping[str, Weights]) -> str:
    """Return the stored model that `model` was trained from, or "" if there is none."""
    # `known_base` looks the base up in the catalogue of built-in models.
    base = weights_by_model[model].lineage.base or known_base(weights_by_model[model].source)
    if not base:
        return ""
    candidates = [base] if base in weights_by_model else []
    for name, weights in weights_by_model.items():
        # Older config.json files name a hub model without its owner, as in `xlm-roberta-base`.
        without_owner = weights.source.partition("/")[2]
        if base in (weights.folder, weights.source, without_owner):
            candidates.append(name)
    # The base may be stored in several templates. In the model's own, only the training differs.
    template = weights_by_model[model].template
    in_same_template = [name for name in candidates if weights_by_model[name].template == template]
    return next(iter(in_same_template + candidates), "")


def should_compare(groups: Sequence[Sized], one: Lineage, other: Lineage) -> bool:
    """Return whether to compare two models that come from two different `--model` values.

    Checkpoints of two series are compared only at equal steps. A single model is compared with every checkpoint.

    Parameters
    ----------
    groups
        The models that each of the two values stands for. Only their number matters.
    one, other
        The series and step of the two models.
    """
    has_single_model = min(map(len, groups)) == 1
    are_both_checkpoints = bool(one.series and other.series)
    return has_single_model or not are_both_checkpoints or one.step == other.step


def _pair_with_relatives(models: Sequence[str], weights_by_model: Mapping[str, Weights]) -> Iterator[Pair]:
    """Yield each stored model with the first checkpoint of its series, and with its base model."""
    for model in models:
        if model not in weights_by_model:
            continue
        for relative in (find_first_checkpoint(model, weights_by_model), find_base_model(model, weights_by_model)):
            if relative:
                yield model, relative


def _pair_across_groups(groups: Sequence[Sequence[str]], weights_by_model: Mapping[str, Weights]) -> Iterator[Pair]:
    """Yield the pairs to compare between every two groups of models."""
    for first_group, second_group in combinations(groups, 2):
        # Beside a single model, a series comes first in each pair, so that its steps make one curve.
        if len(first_group) == 1 and len(second_group) > 1:
            first_group, second_group = second_group, first_group
        for model, other in product(first_group, second_group):
            lineage = weights_by_model[model].lineage
            other_lineage = weights_by_model[other].lineage
            if should_compare((first_group, second_group), lineage, other_lineage):
                yield model, other

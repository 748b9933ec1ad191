"""Work out which baselines' vectors belong to which models, so that they are copied and deleted along with them.

A baseline is a twin (a model's architecture with random weights) or the untrained BiLSTM. It is stored like any model,
as groups: the vectors of one model on one split. Several models can share a baseline, so it must stay while any of
them needs it.
"""

from collections.abc import Iterable, Sequence

from probestore.store.vectors.groups import Group


def find_baselines(model_groups: Iterable[Group], candidates: Iterable[Group]) -> list[Group]:
    """Return the `candidates` that are the twin or the BiLSTM of one of `model_groups`, on the same text."""
    # A group's `items` identifies its text. Its `provenance.baseline` is "twin", "bilstm" or, for a real model, "".
    # `model_info.twin` is the model name under which its twin is stored.
    texts = set()
    twins_with_text = set()
    for group in model_groups:
        if not group.provenance.baseline:
            texts.add(group.items)
            twins_with_text.add((group.provenance.model_info.twin, group.items))

    def is_their_baseline(candidate: Group) -> bool:
        if candidate.provenance.baseline == "twin":
            return (candidate.model, candidate.items) in twins_with_text
        return bool(candidate.provenance.baseline) and candidate.items in texts

    return [candidate for candidate in candidates if is_their_baseline(candidate)]


def add_unshared_baselines(selected: Sequence[Group], all_groups: Sequence[Group]) -> list[Group]:
    """Return the `selected` groups, followed by those of their baselines that no other of `all_groups` needs."""
    selected_fingerprints = {group.fingerprint for group in selected}  # The hashes that identify them.
    other_groups = [group for group in all_groups if group.fingerprint not in selected_fingerprints]
    still_needed = {group.fingerprint for group in find_baselines(other_groups, all_groups)}
    groups = list(selected)
    for baseline in find_baselines(selected, all_groups):
        if baseline.fingerprint not in selected_fingerprints and baseline.fingerprint not in still_needed:
            groups.append(baseline)
    return groups

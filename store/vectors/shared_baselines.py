"""Which baselines go with which models. Models can share one, so it stays while any of them needs it."""

from collections.abc import Iterable, Sequence

from probestore.store.vectors.groups import Group


def beside(models: Iterable[Group], found: Iterable[Group]) -> list[Group]:
    """Those of `found` that are the twin or the BiLSTM of one of `models`, on the same text."""
    models = [group for group in models if not group.provenance.baseline]
    texts = {group.items for group in models}
    twins = {(group.provenance.model_info.twin, group.items) for group in models}

    def is_wanted(group: Group) -> bool:
        if group.provenance.baseline == "twin":
            return (group.model, group.items) in twins
        return bool(group.provenance.baseline) and group.items in texts

    return list(filter(is_wanted, found))


def with_their_own(chosen: Sequence[Group], found: Sequence[Group]) -> list[Group]:
    """`chosen`, and those of their baselines that no other of `found` needs."""
    taken = {group.fingerprint for group in chosen}
    others = (group for group in found if group.fingerprint not in taken)
    taken |= {group.fingerprint for group in beside(others, found)}
    return [*chosen, *(group for group in beside(chosen, found) if group.fingerprint not in taken)]

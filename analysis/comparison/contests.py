"""Which stored results meet in a comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from probestore.analysis.comparison.sides import Entrant, Team
from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.core.resources.model_pairs import meet_when_named
from probestore.declarations.declaration import Declaration
from probestore.store.query import candidates
from probestore.store.records import Lineage, Slot, StoredResult
from probestore.store.repository import Repository

KINDS = ("general", "community")


@dataclass(frozen=True)
class Party:
    """All the results of a model, or of a kind of model."""

    name: str
    entrants: Sequence[Entrant]
    lineage: Lineage = field(default_factory=Lineage)


def by_model(entries: Sequence[StoredResult], declaration: Declaration) -> list[Party]:
    """Checkpoints come in the order of their steps."""
    gathered: dict[str, list[StoredResult]] = {}
    for entry in sorted(entries, key=lambda entry: (entry.lineage.series or entry.slot.model, entry.lineage.step or 0)):
        gathered.setdefault(entry.slot.model, []).append(entry)
    return [
        Party(model, [Entrant(cells, declaration) for cells in candidates(own)], own[0].lineage)
        for model, own in gathered.items()
    ]


def rivals(named: Sequence[Sequence[Party]]) -> list[list[Party]]:
    """Who meets whom, where `named` has the parties of each `--model`.

    Each step of a series that is named alone meets its first. Otherwise the first name meets each other one, and two
    series meet at equal steps.
    """
    ours, *others = named
    if others:
        pairs = [
            (one, other)
            for theirs in others
            for one, other in product(ours, theirs)
            if meet_when_named((ours, theirs), one.lineage, other.lineage)
        ]
    else:
        firsts = {party.lineage.series: party for party in reversed(ours)}
        pairs = [(party, firsts[party.lineage.series]) for party in ours]
    return list({(one.name, other.name): [one, other] for one, other in pairs if one.name != other.name}.values())


def parties(
    repository: Repository, entries: Sequence[StoredResult], name: str, declaration: Declaration
) -> list[Party]:
    """What `name` means: a stored model, the steps of a series or, failing those, a kind of model."""
    try:
        own, _ = repository.narrow_results(list(entries), {"model": name}, declaration)
        return by_model(own, declaration)
    except UnknownNameError:
        kind = str(name).strip().lower().removesuffix("-centred")
        if kind not in KINDS:
            raise
    every = (Entrant(cells, declaration) for cells in candidates(entries))
    entrants = [entrant for entrant in every if _stands_for(entrant, kind)]
    if not entrants:
        trained = " that was trained on one of these languages" if kind == "community" else ""
        raise ProbestoreError(
            f"There are no {declaration.name} results of a {kind} model{trained}. A study's [model.NAME] table gives "
            "a model its `kind` and `languages`; extract and analyse again after changing it."
        )
    return [Party(kind, entrants)]


def _stands_for(entrant: Entrant, kind: str) -> bool:
    """A community-centred model stands for its kind only where it is at home, or where that is not known."""
    if entrant.usual.values("model_kind") != {kind}:
        return False
    coverage = entrant.usual.values("coverage")
    return kind == "general" or not coverage or "seen" in coverage


def place_of(team: Team) -> Slot:
    return _place(team.entrants[0])


def _place(entrant: Entrant) -> Slot:
    return entrant.cells[0].slot.without("model", "layer", "pooling")


def meetings(parties: Sequence[Party], each_pooling: bool) -> Iterator[list[Team]]:
    """A team of each party, for each place that they all have and, with `each_pooling`, each such pooling."""
    places: dict[tuple[str, str], list[list[Entrant]]] = {}
    # Fine-tuned models meet seed by seed, unless each has only one.
    runs = {(entrant.model, _place(entrant).seed) for own in parties for entrant in own.entrants}
    ignored = ["seed"] if len(runs) == len(dict(runs)) else []
    for position, party in enumerate(parties):
        for whole in sorted(party.entrants, key=lambda entrant: entrant.model):
            place = _place(whole).without(*ignored).digest
            for pooling, entrant in whole.by_pooling().items() if each_pooling else [("", whole)]:
                places.setdefault((place, pooling), [[] for _ in parties])[position].append(entrant)
    for present in places.values():
        if all(present):
            yield [Team(party.name, entrants) for party, entrants in zip(parties, present, strict=True)]

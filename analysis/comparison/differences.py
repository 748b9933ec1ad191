"""One side minus another, with all that could make the difference mislead."""

from typing import Any

from probestore.analysis.comparison.sides import Side, about_model
from probestore.declarations import cautions
from probestore.declarations.cautions import Caution, CautionKind
from probestore.declarations.declaration import Declaration
from probestore.errors import ProbestoreError, listing
from probestore.metrics import FEWEST_CLUSTERS, Estimate
from probestore.store.unlike import unlike_runs

_THESE_MODELS = CautionKind("these_models", "the test is about the mean of these very models, not others of their kind")
_TOO_FEW = CautionKind("too_few", f"under {FEWEST_CLUSTERS} sentences have this score, which is too few for a test")
_OTHER_POOLING = CautionKind("other_pooling", "`last` meets `first` of a model whose `last` is not stored")


def difference(ours: Side, theirs: Side) -> Estimate:
    entries = [*ours.entries, *theirs.entries]
    if len({entry.notes.labels for entry in entries}) > 1:
        place = entries[0].slot.without("model", "layer", "pooling", "probe")
        raise ProbestoreError(
            f"{listing(entry.slot.model for entry in entries)} were scored on different text or labels for "
            f"{' '.join(map(str, place.values.values()))}. Extract both again."
        )
    return ours.estimate - theirs.estimate


def doubts(ours: Side, theirs: Side, declaration: Declaration) -> list[Caution]:
    """The warnings about the two together."""
    entries = [*ours.entries, *theirs.entries]
    unlike = unlike_runs(entries, declaration)
    found = [about_model(caution, entry.slot.model) for entry in entries for caution in unlike[entry.cell.address]]
    if any(member.seeds == 1 for member in (*ours.members, *theirs.members)):
        found.append(cautions.ONE_SEED.of())
    return found


def row(ours: Side, theirs: Side, declaration: Declaration) -> dict[str, Any]:
    """A row of `compare`, but for its place."""
    gap = difference(ours, theirs)
    found = doubts(ours, theirs, declaration)
    if "members" in ours.facts or "members" in theirs.facts:
        found.append(_THESE_MODELS.of())
    if len({entry.slot.pooling for entry in (*ours.entries, *theirs.entries)}) > 1:
        found.append(_OTHER_POOLING.of())
    if not gap.has_interval:
        found.append(_TOO_FEW.of())
    kinds = (*declaration.cautions, _THESE_MODELS, _TOO_FEW, _OTHER_POOLING)
    low, high = gap.interval
    return {
        **ours.facts,
        **{f"other_{name}": value for name, value in theirs.facts.items()},
        "score": ours.estimate.value,
        "other_score": theirs.estimate.value,
        "p": gap.p_value,
        "metric": ours.metric,
        "difference": gap.value,
        "low": low,
        "high": high,
        "n": gap.n,
        "warning": cautions.in_words([*found, *ours.cautions, *theirs.cautions], kinds),
    }

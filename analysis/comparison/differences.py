"""One side minus another, with all that could make the difference mislead."""

import shlex
from typing import Any

from probestore.analysis.comparison.sides import CHOSEN_ON_ITSELF, Side, about_model
from probestore.common.errors import ProbestoreError, listing
from probestore.core.tasks.baselines import BASELINES
from probestore.core.tasks.metrics import FEWEST_CLUSTERS, Estimate, exact
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.store.query import unlike_runs

_THESE_MODELS = CautionKind("these_models", "the test is about the mean of these very models, not others of their kind")
_TOO_FEW = CautionKind("too_few", f"under {FEWEST_CLUSTERS} sentences or documents have this score, too few for a test")
_ITSELF = CautionKind("itself", "layer {layer} is itself the best on dev, so there is nothing to test")
_KINDS = (_THESE_MODELS, _TOO_FEW, _ITSELF, CHOSEN_ON_ITSELF)


def difference(ours: Side, theirs: Side) -> Estimate:
    entries = [*ours.entries, *theirs.entries]
    if len({(entry.notes.labels, entry.notes.documents) for entry in entries}) > 1:
        place = entries[0].slot.without("model", "layer", "pooling", "probe")
        raise ProbestoreError(
            f"{listing(entry.slot.model for entry in entries)} were scored on different text, labels or documents for "
            f"{' '.join(map(str, place.values.values()))}. Run both again on the same files."
        )
    return ours.estimate - theirs.estimate


def doubts(ours: Side, theirs: Side, declaration: Declaration) -> list[ScoreWarning]:
    """The warnings about the two together."""
    entries = [*ours.entries, *theirs.entries]
    unlike = unlike_runs(entries, declaration)
    found = [about_model(caution, entry.slot.model) for entry in entries for caution in unlike[entry.result.address]]
    if any(member.seeds == 1 for member in (*ours.members, *theirs.members)):
        found.append(score_warnings.ONE_SEED.of())
    return found


def _check_terms(ours: Side, theirs: Side, declaration: Declaration) -> None:
    """Selectivity and gain are differences in the task's metric, which a study can change."""
    terms = dict.fromkeys(declaration.own_score(entry.notes.dev) for entry in (*ours.entries, *theirs.entries))
    if len(terms) > 1 and ours.metric.endswith(tuple(baseline.difference for baseline in BASELINES)):
        one, other, *_ = terms
        raise ProbestoreError(
            f"{ours.metric} is a difference in {one} on one side and in {other} on the other. Analyse both with one "
            f"`metric`, or give --metric {shlex.quote(one)}."
        )


def row(ours: Side, theirs: Side, declaration: Declaration, gap: Estimate | None = None) -> dict[str, Any]:
    """A row of `compare`, but for its place. `gap` is the difference, if the analysis has stored its own."""
    _check_terms(ours, theirs, declaration)
    gap, found = gap or difference(ours, theirs), doubts(ours, theirs, declaration)
    against_baseline = theirs.metric != ours.metric
    if "members" in ours.facts or "members" in theirs.facts:
        found.append(_THESE_MODELS.of())
    if not against_baseline and ours.entries == theirs.entries:
        gap = exact(0, gap.n)
        found.append(about_model(_ITSELF.of(layer=ours.facts["layer"]), ours.name))
    elif not gap.has_interval and (gap.clusters or 0) < FEWEST_CLUSTERS:
        found.append(_TOO_FEW.of())
    found += ours.cautions(declaration) + theirs.cautions(declaration)
    their_facts = theirs.facts_as_baseline(declaration) if against_baseline else theirs.facts
    low, high = gap.interval
    return {
        **ours.facts,
        **{f"other_{name}": value for name, value in their_facts.items()},
        "score": ours.estimate.value,
        "other_score": theirs.estimate.value,
        "p": gap.p_value,
        "metric": ours.metric,
        "difference": gap.value,
        "low": low,
        "high": high,
        "n": gap.n,
        "warning": score_warnings.in_words(found, (*declaration.cautions, *_KINDS)),
    }

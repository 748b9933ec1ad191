"""Warnings about how probes trained, and about scores that a baseline matches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from probestore.analysis.supervised.probe_predictions import FitNotes
from probestore.core.tasks.metrics import Estimate
from probestore.declarations.score_warnings import CautionKind, ScoreWarning

_ONLY_GUESSES = CautionKind(
    "only_guesses",
    "all vectors at this layer are the same, so the probe can only guess",
    per_layer=True,
    weight="serious",
)
_NOT_CONVERGED = CautionKind("not_converged", "{unsettled} of {probes} probes did not converge", per_layer=True)
NO_BETTER = CautionKind(
    "no_better",
    "{metric} is no better than the {baseline} baseline's, as far as this split can tell",
    per_layer=True,
    weight="serious",
)
NO_PUNCTUATION = CautionKind("no_punctuation", "no word is tagged PUNCT, so any punctuation is scored like a word")
KINDS = (_ONLY_GUESSES, _NOT_CONVERGED, NO_BETTER)


def of_training(fits: Sequence[FitNotes]) -> Iterator[ScoreWarning]:
    """The model's own fits come first."""
    if fits[0].constant:
        yield _ONLY_GUESSES.of()
    yield from of_convergence(fits)


def of_convergence(fits: Sequence[FitNotes]) -> Iterator[ScoreWarning]:
    converged = [course["converged"] for notes in fits for course in notes.training]
    if not all(converged):
        yield _NOT_CONVERGED.of(unsettled=converged.count(False), probes=len(converged))


def unbeaten(estimates: Mapping[str, Estimate], metric: str, baselines: Iterable[str]) -> Iterator[ScoreWarning]:
    for baseline in (name for name in baselines if f"{name}_{metric}" in estimates):
        lead = estimates[metric] - estimates[f"{baseline}_{metric}"]
        if lead.value <= 0 or lead.interval[0] <= 0:
            yield NO_BETTER.of(metric=metric, baseline=baseline.replace("_", " "))

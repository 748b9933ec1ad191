"""The warnings that stand beside a probe's scores: training went badly, or a baseline does as well as the probe.

A `CautionKind` is a kind of warning, with its stored code and its text. Its `of` fills in the text's fields.
`per_layer` makes reports name the layers that the warning concerns. `FitNotes` say how the training behind one seed's
stored predictions went.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from probestore.analysis.supervised.predicting import FitNotes
from probestore.core.tasks.estimates import Estimate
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
    "{metric} is not clearly better than the {baseline} baseline's",
    per_layer=True,
    weight="serious",
    about_baseline=True,
)
NO_PUNCTUATION = CautionKind("no_punctuation", "no word is tagged PUNCT, so any punctuation is scored like a word")
KINDS = (_ONLY_GUESSES, _NOT_CONVERGED, NO_BETTER)  # Those that any analysis with a probe may give.


def check_training(fits: Sequence[FitNotes]) -> Iterator[ScoreWarning]:
    """Yield warnings if the layer's vectors are all the same, or a probe did not converge.

    `fits` must list the model's notes before any baseline's, since only the first is checked for equal vectors.
    """
    if fits[0].constant:
        yield _ONLY_GUESSES.of()
    yield from check_convergence(fits)


def check_convergence(fits: Sequence[FitNotes]) -> Iterator[ScoreWarning]:
    """Yield one warning if any of the probes did not converge."""
    converged = []
    for notes in fits:
        converged += [summary["converged"] for summary in notes.training]
    if not all(converged):
        yield _NOT_CONVERGED.of(unsettled=converged.count(False), probes=len(converged))


def check_baselines(estimates: Mapping[str, Estimate], metric: str, baselines: Iterable[str]) -> Iterator[ScoreWarning]:
    """Yield a warning for each baseline that the probe does not clearly beat.

    `estimates` has the probe's score under `metric`, and a baseline's, if it was scored, under `<baseline>_<metric>`.
    """
    for baseline in baselines:
        baseline_score = estimates.get(f"{baseline}_{metric}")
        if baseline_score is None:
            continue
        lead = estimates[metric] - baseline_score  # A paired difference. `interval[0]` is its 95% lower bound.
        if lead.value <= 0 or lead.interval[0] <= 0:
            yield NO_BETTER.of(metric=metric, baseline=baseline.replace("_", " "))

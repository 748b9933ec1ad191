"""`ResultPair` as the pooling analysis calls it."""

from probestore.analysis.comparison.model_results import ModelResults
from probestore.analysis.comparison.pairing import why_not_comparable
from probestore.analysis.comparison.result_pair import ResultPair
from probestore.common.errors import ProbestoreError
from probestore.core.tasks.estimates import Estimate
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import ScoreWarning


def difference(first: ModelResults, second: ModelResults) -> Estimate:
    """Return the first score minus the second. Raise if they cannot be compared."""
    pair = ResultPair(first, second)
    problem = why_not_comparable(pair)
    if problem:
        raise ProbestoreError(problem)
    return pair.difference()


def doubts(first: ModelResults, second: ModelResults, declaration: Declaration) -> list[ScoreWarning]:
    """Return the warnings about comparing the two scores."""
    return ResultPair(first, second).warnings()

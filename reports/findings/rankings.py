"""Says which model is ahead in each place of a leaderboard (usually a language), as far as the paired tests tell.

A *leaderboard* is one task's best scores for each model and place. In its table of tests, `p_holm` is the p-value after
Holm's correction for multiple tests, and `unlike` says what else the two models' runs differ in. A *run* is the
experiment that gave a model's score, with its data and settings.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from probestore.core.tasks.score_groups import MODELS
from probestore.declarations.score_warnings import SEPARATOR
from probestore.reports.findings.leaderboards import Leaderboard

SIGNIFICANCE_LEVEL = 0.05  # A test is significant if its corrected p-value is below this.

# alone:      Only one model was scored.
# confounded: The best model's run differs from another's, as in its training set, so the scores do not rank them.
# tied:       The best model cannot be told apart from some other.
# untested:   Some model could not be tested against the best.
# leads:      The best model was run like every other, and is significantly ahead of each.
Verdict = Literal["alone", "confounded", "tied", "untested", "leads"]


@dataclass(frozen=True)
class Ranking:
    """The order of the models in one place. Places and models go by their display names.

    Attributes
    ----------
    place
        The language or other place, or "" if the analysis has none.
    top
        The model with the best score.
    others
        The other models, the best first.
    shares_best_score
        Whether the next model has the very same score.
    tests
        A row for each of `others` that could be tested against `top`, in the same order, and indexed by that model's
        name.
    """

    place: str
    top: str
    others: list[str]
    shares_best_score: bool
    tests: pd.DataFrame

    @property
    def confounds(self) -> list[str]:
        """What else the runs of the top model and of some other differ in, such as "training sets"."""
        confounds = []
        for text in self.tests["unlike"]:
            confounds += text.split(SEPARATOR)
        return [confound for confound in dict.fromkeys(confounds) if confound]

    @property
    def tied_with(self) -> list[str]:
        """The models whose test against the top one is not significant."""
        return list(self.tests.index[self.tests["p_holm"] >= SIGNIFICANCE_LEVEL])

    @property
    def verdict(self) -> Verdict:
        """What may be said of the top model."""
        if not self.others:
            return "alone"
        if self.confounds:
            return "confounded"
        if self.tied_with:
            return "tied"
        if self.tests["p_holm"].count() < len(self.others):
            return "untested"
        return "leads"


def rank_models(board: Leaderboard) -> Iterator[Ranking]:
    """Yield the ranking of each place."""
    rows = board.with_names(board.contenders)
    ranked = rows.sort_values("value", ascending=board.lower_is_better, kind="stable")
    ranked_by_place = ranked.groupby("place")[["model", "value"]].agg(list)

    tests = board.tests_of_kind(MODELS)
    tests_by_place = dict(list(tests.groupby("place")))
    no_tests = tests.iloc[:0]

    for place in rows["place"].unique():
        top, *others = ranked_by_place["model"][place]
        best_value, *other_values = ranked_by_place["value"][place]
        top_tests = _tests_of_model(tests_by_place.get(place, no_tests), top, others)
        yield Ranking(place, top, others, best_value in other_values, top_tests)


def _tests_of_model(tests: pd.DataFrame, model: str, others: list[str]) -> pd.DataFrame:
    """Return the tests that involve `model`, indexed by the other model and in the order of `others`."""
    # A test has the better model in `model`. If the two scores are equal, the top model may be in `other_model`.
    other_if_second = tests["model"].where(tests["other_model"] == model)
    other = tests["other_model"].where(tests["model"] == model, other_if_second)
    tests = tests.assign(other_model=other).dropna(subset="other_model").set_index("other_model")
    return tests.reindex([name for name in others if name in tests.index])

"""Writes what a training run changed: where it peaked, whether its last step beats its first, and which layers moved.

A *series* is the checkpoints of one run, and a *place* is where they were scored, usually a language. In a table of
tests, `difference` is the last step's score minus the first's, `p_holm` is the p-value after Holm's correction, and
`unlike` says what else the two steps' runs differ in.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from probestore.core.tasks.score_groups import LAYERS, STEPS
from probestore.declarations.score_warnings import SEPARATOR
from probestore.reports.findings import phrases
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.findings.rankings import SIGNIFICANCE_LEVEL
from probestore.reports.findings.score_sentences import describe_result
from probestore.reports.labels import format_ranges, join_with_conjunction

# `where` is a phrase such as " in Swahili", or nothing.
# `peaks`, `beats` and `is_worse` come from `_choose_verbs`.
_PEAK = "{series} {peaks}{where} at step {step:,}: {scores}."
_SHARED_PEAK = "{series} {peaks}{where} at step {step:,}, and is level with that later: {scores}."
_BEFORE_TRAINING = "That step is from before the run's training."
# `last` and `first` are phrases such as "step 500 (81.2%)".
_ENDS = {
    "better": "Its last checkpoint, {last}, {beats} its first, {first}, at {evidence}.",
    "worse": "Its last checkpoint, {last}, {is_worse} its first, {first}, at {evidence}.",
    "tied": "Its last checkpoint, {last}, cannot be told apart from its first, {first}.",
    "untested": "Its last checkpoint, {last}, could not be tested against its first, {first}.",
    "confounded": "Its last checkpoint, {last}, does not compare with its first, {first}: they differ in {confounds}.",
}
_ONE_LAYER_MOVED = "Between those two, the score {moved} at layer {layer}, by {gap}."
_LAYERS_MOVED = "Between those two, the score {moved} at layers {layers}, and most at layer {layer}, by {gap}."
_NO_LAYER_MOVED = "Between those two, no layer's score changed clearly."

# For a series with many places.
_SAME_PEAK = "{series} {peaks} at step {step:,}{where}."
_PEAK_RANGE = "{series} {peaks} between steps {earliest:,} and {latest:,}{where}."
_ENDS_IN_BRIEF = {
    "better": "Its last checkpoint {beats} its first{where}.",
    "worse": "Its last checkpoint {is_worse} its first{where}.",
    "tied": "Its last checkpoint cannot be told apart from its first{where}.",
    "untested": "Its last checkpoint could not be tested against its first{where}.",
    "confounded": "Its last checkpoint does not compare with its first{where}.",
}
_MOST_PLACES_IN_FULL = 2


@dataclass(frozen=True)
class _Run:
    """One series in one place: its scores in the order of their steps, and its tests of the last against the first."""

    board: Leaderboard
    series: str
    place: str
    scores: pd.DataFrame
    test: pd.DataFrame
    tests_by_layer: pd.DataFrame

    @property
    def peak(self) -> pd.Series:
        """The row of the best step."""
        return self.scores[self.scores.index.isin(self.board.contenders.index)].iloc[0]

    @property
    def outcome(self) -> str:
        """How the last step fares against the first: a key of `_ENDS`."""
        if self.test.empty:
            return "untested"
        test = self.test.iloc[0]
        if test["unlike"]:
            return "confounded"
        if pd.isna(test["p_holm"]):
            return "untested"
        if test["p_holm"] >= SIGNIFICANCE_LEVEL:
            return "tied"
        return "better" if (test["difference"] < 0) == self.board.lower_is_better else "worse"


def describe_series(board: Leaderboard) -> tuple[list[str], list[list[str]]]:
    """Return the sentences about a leaderboard's series, and paragraphs with the details that those leave out."""
    sentences: list[str] = []
    details = []
    for runs in _list_runs(board):
        paragraphs = [list(_describe_run(run)) for run in runs]
        if len(runs) > _MOST_PLACES_IN_FULL:
            sentences += _summarise(runs)
            details += paragraphs
        else:
            for paragraph in paragraphs:
                sentences += paragraph
    return sentences, details


def _list_runs(board: Leaderboard) -> Iterator[list[_Run]]:
    """Yield each series's runs, one for each place."""
    step_tests = board.tests_of_kind(STEPS)
    layer_tests = board.tests_of_kind(LAYERS)
    for series, of_series in board.with_names(board.checkpoints).groupby("model", sort=False):
        runs = []
        for place, scores in of_series.groupby("place", sort=False):
            test = step_tests[(step_tests["model"] == series) & (step_tests["place"] == place)]
            by_layer = layer_tests[(layer_tests["model"] == series) & (layer_tests["place"] == place)]
            runs.append(_Run(board, str(series), str(place), scores, test, by_layer))
        yield runs


def _choose_verbs(board: Leaderboard) -> dict[str, str]:
    """Return the verbs for the templates. Where it is not known that a higher score is better, they do not say so."""
    declaration = board.declaration
    if board.lower_is_better:
        return {"peaks": "is lowest", "beats": "beats", "is_worse": "is worse than"}
    if declaration.is_share(board.metric) or declaration.metric(board.metric).compared:
        return {"peaks": "peaks", "beats": "beats", "is_worse": "is worse than"}
    return {"peaks": "peaks", "beats": "is above", "is_worse": "is below"}


def _describe_run(run: _Run) -> Iterator[str]:
    board = run.board
    peak = run.peak
    template = _SHARED_PEAK if (run.scores["value"] == peak["value"]).sum() > 1 else _PEAK
    where = phrases.in_places(board, [run.place])
    verbs = _choose_verbs(board)
    scores = describe_result(board, peak)
    yield template.format(series=run.series, where=where, step=int(peak["step"]), scores=scores, **verbs)
    if peak["step"] == 0:
        yield _BEFORE_TRAINING
    if len(run.scores) == 1:
        return

    fields = {"first": _name_step(run.scores.iloc[0], board), "last": _name_step(run.scores.iloc[-1], board)}
    if run.outcome in ("better", "worse"):
        fields["evidence"] = phrases.describe_p_values(run.test["p_holm"])
    if run.outcome == "confounded":
        fields["confounds"] = join_with_conjunction(run.test["unlike"].iloc[0].split(SEPARATOR))
    yield _ENDS[run.outcome].format(**fields, **verbs)
    if run.outcome != "confounded":
        yield from _describe_layers(run)


def _name_step(row: pd.Series, board: Leaderboard) -> str:
    return f"step {int(row['step']):,} ({phrases.format_score(row['value'], board.metric, board.declaration)})"


def _describe_layers(run: _Run) -> Iterator[str]:
    """Yield the sentences that name the layers whose score rose or fell significantly."""
    tests = run.tests_by_layer.dropna(subset="p_holm")
    if len(tests) < 2:
        return
    changed = tests[tests["p_holm"] < SIGNIFICANCE_LEVEL]
    if changed.empty:
        yield _NO_LAYER_MOVED
        return
    for moved, rows in {"rose": changed[changed["difference"] > 0], "fell": changed[changed["difference"] < 0]}.items():
        if rows.empty:
            continue
        largest = rows.loc[rows["difference"].abs().idxmax()]
        template = _LAYERS_MOVED if len(rows) > 1 else _ONE_LAYER_MOVED
        yield template.format(
            moved=moved,
            layers=format_ranges(rows["layer"], dash="–", comma=", "),
            layer=largest["layer"],
            gap=phrases.format_gap(abs(largest["difference"]), run.board.metric, run.board.declaration),
        )


def _summarise(runs: list[_Run]) -> Iterator[str]:
    """Yield a few sentences that cover all the places of one series."""
    board = runs[0].board
    series = runs[0].series
    verbs = _choose_verbs(board)
    steps = sorted(int(run.peak["step"]) for run in runs)
    everywhere = phrases.in_places(board, [run.place for run in runs])
    if steps[0] == steps[-1]:
        yield _SAME_PEAK.format(series=series, step=steps[0], where=everywhere, **verbs)
    else:
        yield _PEAK_RANGE.format(series=series, earliest=steps[0], latest=steps[-1], where=everywhere, **verbs)
    for outcome, template in _ENDS_IN_BRIEF.items():
        places = [run.place for run in runs if run.outcome == outcome and len(run.scores) > 1]
        if places:
            yield template.format(where=phrases.in_places(board, places), **verbs)

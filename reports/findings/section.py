"""Assembles the report's first section, "Findings", from every analysis's leaderboards.

A leaderboard is one task's best scores for each model and language. Each gets an *answer*: a question, a few
sentences and a figure. The warnings follow, and then tables of the scores and of the paired tests.

A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table. An
analysis's *declaration* describes it as data. Its `finding`, if it has one, says how to lay out its table here.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from probestore.core.tasks.score_groups import BASELINE, LAYERS, MODELS, STEPS
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, PROBE
from probestore.reports import figure_facts, tables, warning_groups
from probestore.reports.content import Block, Panel, Section, Statement
from probestore.reports.findings.baseline_sentences import describe_baselines, describe_doubts
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.findings.likeness import build_likeness_blocks
from probestore.reports.findings.picture import build_picture
from probestore.reports.findings.ranking_sentences import describe_rankings
from probestore.reports.findings.score_sentences import describe_scores
from probestore.reports.findings.series_sentences import describe_series
from probestore.reports.labels import join_with_conjunction, label_for, lower_first_word
from probestore.reports.views import ViewInputs
from probestore.reports.warning_groups import LocatedWarning

_MOST_ANSWERS = 3  # Of one analysis, at most this many are in view. The others are folded away.
_TEST_TITLES = {
    MODELS: "Each other",
    BASELINE: "Their baselines",
    STEPS: "The first step",
    LAYERS: "The first step, by layer",
}


@dataclass(frozen=True)
class AnalysisFindings:
    """What one analysis contributes to the findings.

    Attributes
    ----------
    shown
        The analysis's results, with every checkpoint. Its `overall_best` has the best pooling at its best layer.
    boards
        Its leaderboards, the largest first. An analysis that declares no finding has none.
    warnings
        Its warnings, if it declares that they belong in the findings.
    """

    shown: ViewInputs
    boards: Sequence[Leaderboard]
    warnings: Sequence[LocatedWarning]


def build_findings_section(analyses: Sequence[AnalysisFindings], notes: Sequence[str]) -> Section | None:
    """Return the findings section, which ends with the paragraphs `notes`, or None if there is no finding."""
    answers_by_analysis = [(analysis, list(_build_answers(analysis))) for analysis in analyses]
    answered = [(analysis, answers) for analysis, answers in answers_by_analysis if answers]
    if not answered:
        return None
    has_major = not all(_is_minor(analysis) for analysis, _ in answered)
    in_view: list[Block] = []
    folded: list[Block] = []
    boards_in_view: list[Leaderboard] = []
    for analysis, answers in answered:
        count = 0 if has_major and _is_minor(analysis) else _MOST_ANSWERS
        in_view += answers[:count]
        folded += answers[count:]
        boards_in_view += analysis.boards[:count]

    blocks = [*folded, *_across_tasks_block(boards_in_view)]
    blocks += [_scores_block(analysis.shown) for analysis in analyses if analysis.boards]
    tested = _tested_boards(analyses)
    if tested:
        blocks.append(_tests_block(analyses))
    paragraphs = [*notes, *_describe_tests(tested)]
    grouped_warnings = warning_groups.group_warnings(_merge_warnings(analyses))
    return Section("findings", "Findings", paragraphs, blocks, grouped_warnings, in_view)


def _build_answers(analysis: AnalysisFindings) -> Iterator[Block]:
    """Yield an analysis's answers, each with its sentences and its figure."""
    yield from build_likeness_blocks(analysis.shown)
    for board in analysis.boards:
        assert board.declaration.finding
        series_sentences, details = describe_series(board)
        sentences = [*describe_rankings(board), *series_sentences]
        if board.checkpoints.empty:  # A series's sentences have given its score.
            sentences += describe_scores(board)
        sentences += [*describe_baselines(board), *describe_doubts(board)]
        panels, key = build_picture(board, analysis.shown)
        statement = Statement(board.declaration.finding.question, sentences, details)
        if board.has_other_probes:
            key.append(f"The probe is {join_with_conjunction(board.rows[PROBE.name].unique(), 'or')}.")
        yield Block(board.heading, " ".join(key), panels, statement=statement)


def _describe_tests(boards: Sequence[Leaderboard]) -> Iterator[str]:
    """Yield a paragraph on how far the p-values can be trusted, if there are any."""
    if not boards:
        return
    text = "Tests are paired and two-sided, and each p is corrected for the number of tests by Holm's method."
    seed_counts: set[int] = set()
    for board in boards:
        seed_counts.update(board.rows.get("seeds", pd.Series()).dropna())
    if 1 in seed_counts:
        text += " Where there is only one seed, they do not cover the choice of seed."
    elif 2 in seed_counts:
        text += " Two seeds make them weak."
    yield text


def all_tests(analyses: Sequence[AnalysisFindings]) -> pd.DataFrame:
    """Return every leaderboard's paired tests as one table, for the report's data files."""
    tests = [board.tests for board in _tested_boards(analyses)]
    return pd.concat(tests, ignore_index=True) if tests else pd.DataFrame()


def _is_minor(analysis: AnalysisFindings) -> bool:
    """Return whether an analysis is folded away if there are others.

    It may declare that, or have a leaderboard for each of many morphological features, which would crowd out the rest.
    """
    finding = analysis.shown.declaration.finding
    boards_by_corpus = Counter(board.rows.iloc[0].get(CORPUS.name) for board in analysis.boards)
    return bool(finding and finding.minor) or max(boards_by_corpus.values(), default=0) > _MOST_ANSWERS


def _tested_boards(analyses: Sequence[AnalysisFindings]) -> list[Leaderboard]:
    tested = []
    for analysis in analyses:
        tested += [board for board in analysis.boards if len(board.tests)]
    return tested


def _merge_warnings(analyses: Sequence[AnalysisFindings]) -> Iterator[LocatedWarning]:
    """Yield each warning once, with the titles of the tasks that it concerns."""
    titles_by_warning: dict[LocatedWarning, list[str]] = {}
    for analysis in analyses:
        for warning in analysis.warnings:
            titles_by_warning.setdefault(warning, []).append(analysis.shown.declaration.title)
    for warning, titles in titles_by_warning.items():
        # A warning's `place` is the text that says where it applies, such as "mBERT, Swahili".
        yield replace(warning, place=f"{warning.place} ({', '.join(titles)})")


def _across_tasks_block(boards: Sequence[Leaderboard]) -> Iterator[Block]:
    """Yield one table of every task's scores, if at least two leaderboards are by language and have layers."""
    by_language = [board for board in boards if board.place_column == LANGUAGE.name and LAYER.name in board.rows]
    if len(by_language) < 2:
        return
    lines = []
    conditions = []
    for board in by_language:
        metric = lower_first_word(label_for(board.metric, board.declaration))
        lines.append((f"{board.heading}, {metric}", board.contenders, board.declaration))
        conditions.append(figure_facts.describe_rows(board.contenders.drop(columns=LAYER.name), board.declaration))
    caption = "Each task's leading score on test, at the layer and pooling that its rule chose."
    yield Block("Across tasks", caption, [Panel(table=tables.across_tasks_table(lines), facts=". ".join(conditions))])


def _scores_block(shown: ViewInputs) -> Block:
    """Return the table of one analysis's best scores."""
    declaration = shown.declaration
    assert declaration.finding
    caption = declaration.finding.caption.replace("{score}", shown.label_for(shown.metrics()[0]))
    panel = Panel(
        table=tables.grid_table(shown.overall_best, declaration),
        facts=shown.describe_rows(shown.overall_best),
    )
    return Block(declaration.title, caption, [panel])


def _tests_block(analyses: Sequence[AnalysisFindings]) -> Block:
    """Return the tables of paired tests, one for each leaderboard and kind of test."""
    panels = []
    for analysis in analyses:
        for board in _tested_boards([analysis]):
            facts = analysis.shown.describe_rows(board.rows)
            for kind, tests in board.tests.groupby("test", sort=False):
                options = {"Task": board.heading, "Against": _TEST_TITLES[str(kind)]}
                table = tables.comparison_table(_drop_unused_columns(tests), board.declaration)
                panels.append(Panel(options, table=table, facts=facts))
    return Block("Paired tests", "The tests behind the findings.", panels)


def _drop_unused_columns(tests: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that only other kinds of test fill."""
    unused = [name for name in tests if tests[name].isna().all() and name not in ("low", "high", "p_holm")]
    return tests.drop(columns=unused)

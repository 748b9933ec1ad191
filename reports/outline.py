"""The order of a report: findings, then a section for each analysis that the store holds, then methods."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from probestore.common.errors import DamageError, ProbestoreError, first_line
from probestore.common.messages import warn
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.declarations.score_warnings import CautionKind
from probestore.reports import warnings
from probestore.reports.content import Block, Report, Section, with_names
from probestore.reports.facts import facts
from probestore.reports.findings import heading
from probestore.reports.findings.boards import Tester, boards
from probestore.reports.findings.section import Found, all_tests, findings
from probestore.reports.methods import methods_section
from probestore.reports.narrowing import NarrowedRepository
from probestore.reports.task_results import Results, read_results
from probestore.reports.views import Shown, draw
from probestore.reports.views.series_views import THINNED, series_blocks
from probestore.reports.views.size_views import size_blocks
from probestore.reports.warnings import Notice
from probestore.store.hashing import slug
from probestore.store.repository import Repository

_SAMPLE = "The sample corpus is model-written and model-labelled: its scores are for trying the tool only."


def outline(repository: NarrowedRepository, text: bool, test: Tester) -> Report:
    analyses = read_results(repository, text)
    found = [_found(own, repository, test) for own in analyses]
    first = findings(found, list(_notes(analyses)))
    methods = methods_section(repository, [(own.usual.declaration, own.whole) for own in analyses])
    sections = with_names([*([first] if first else []), *map(_section, analyses), methods])
    data = {f"scores-{slug(own.usual.declaration.name)}": own.whole for own in analyses}
    data |= {"comparisons": tests} if len(tests := all_tests(found)) else {}
    every = [own.every_size or own.every_step for own in analyses]
    return Report(heading.title(every), sections, heading.what_was_run(every), data)


def lone_outline(declaration: Declaration, found: dict[str, pd.DataFrame]) -> Report:
    """For one analysis's tables, with no store."""
    shown = Shown(declaration, found["scores"], found["scores"], found["scores"], found.get)
    sources = Section("methods", "Sources", [f"{declaration.credit}."])
    return Report(declaration.title, with_names([_section(Results(shown.results, shown, shown)), sources]))


def _section(analysis: Results) -> Section:
    shown, declaration = analysis.usual, analysis.usual.declaration
    notices = list(analysis.notices)
    blocks = list(series_blocks(analysis.every_step))
    for view in declaration.views if len(shown.results) else ():
        try:
            blocks += list(draw(view, shown))
        except DamageError:
            raise
        except (ProbestoreError, LookupError) as error:
            # A plug-in can name a view that its results do not suit, and that must not cost the whole report.
            problem = f"The view {type(view).__name__} does not suit these results ({first_line(error)})"
            warn(f"{declaration.title}: {problem}.")
            notices.append(Notice(CautionKind("unsuited_view", problem, weight="serious"), problem))
    if sampled := analysis.every_size:
        blocks += size_blocks(sampled)
        notices += warnings.in_results(sampled.best[sampled.best[TRAIN_SAMPLE.name] != ""], declaration)
    readings = (declaration.metric(name).reading for name in (sampled or shown).metrics())
    reading = " ".join(filter(None, readings)) or declaration.reading
    paragraphs = list(filter(None, [reading, THINNED if analysis.is_thinned else ""]))
    blocks = [_with_facts(block, shown) for block in blocks if block.panels]
    return Section(declaration.name, declaration.title, paragraphs, blocks, warnings.grouped(notices))


def _with_facts(block: Block, shown: Shown) -> Block:
    of_rows: dict[int, str] = {}  # Many panels are drawn from the same rows.
    panels = []
    for panel in block.panels:
        rows = shown.best if panel.about is None else panel.about
        if id(rows) not in of_rows:
            of_rows[id(rows)] = facts(rows, shown.declaration)
        panels.append(replace(panel, facts=of_rows[id(rows)]))
    return replace(block, panels=panels)


def _found(analysis: Results, repository: Repository, test: Tester) -> Found:
    shown, declaration = analysis.usual, analysis.usual.declaration
    own = boards(shown.leading, declaration, repository, test) if declaration.finding else []
    return Found(shown, own, analysis.notices if declaration.warnings_in == "findings" else [])


def _notes(analyses: Sequence[Results]) -> Iterator[str]:
    if any("corpus" in own.whole and (own.whole["corpus"] == "sample").any() for own in analyses):
        yield _SAMPLE
    if any(own.is_thinned for own in analyses):
        yield THINNED

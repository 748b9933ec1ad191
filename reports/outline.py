"""The order of a report: findings, then a section for each analysis that the store holds, then methods."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pandas as pd

from probestore.declarations.cautions import CautionKind
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.errors import DamageError, ProbestoreError, UnknownNameError, first_line
from probestore.messages import warn
from probestore.reports import warnings
from probestore.reports.charts.style import Colours, assign_colours
from probestore.reports.content import Block, Report, Section, with_names
from probestore.reports.facts import facts
from probestore.reports.findings import heading
from probestore.reports.findings.boards import Tester, boards
from probestore.reports.findings.section import Found, all_tests, findings
from probestore.reports.labels import name_of, named
from probestore.reports.methods import methods_section
from probestore.reports.narrowing import NarrowedIndex
from probestore.reports.views import Shown, draw
from probestore.reports.views.series import THINNED, series_blocks, with_few_checkpoints
from probestore.reports.views.sizes import size_blocks
from probestore.reports.warnings import Notice
from probestore.spellings import ALL
from probestore.store.files import slug
from probestore.store.index import Index
from probestore.store.reader import Reader
from probestore.studies import registry

_SAMPLE = "The sample corpus is model-written and model-labelled: its scores are for trying the tool only."


@dataclass(frozen=True)
class _Analysis:
    """One analysis's results, as each kind of figure takes them."""

    whole: pd.DataFrame
    usual: Shown  # For the whole of train, and a few checkpoints of each series.
    every_step: Shown
    every_size: Shown | None = None

    @property
    def is_thinned(self) -> bool:
        return len(self.usual.results) < len(self.every_step.results)

    @cached_property
    def notices(self) -> list[Notice]:
        declaration = self.usual.declaration
        return [] if declaration.warnings_in == "tables" else warnings.in_results(self.every_step.best, declaration)


def outline(index: NarrowedIndex, text: bool, test: Tester) -> Report:
    store = Reader(index)
    declarations = _declarations(store, index)
    colours: dict[str, str] = {}  # Filled once all is read, since a model has one colour throughout.
    analyses = [own for one in declarations if len((own := _read(store, index, one, text, colours)).whole)]
    results = [shown.results for own in analyses for shown in (own.usual, own.every_size) if shown]
    colours |= _colours([rows for rows in results if {"corpus", "model"} <= set(rows)])
    found = [_found(own, index, test) for own in analyses]
    first = findings(found, list(_notes(analyses)))
    methods = methods_section(index, [(own.usual.declaration, own.whole) for own in analyses])
    sections = with_names([*([first] if first else []), *map(_section, analyses), methods])
    data = {f"scores-{slug(own.usual.declaration.name)}": own.whole for own in analyses}
    data |= {"comparisons": tests} if len(tests := all_tests(found)) else {}
    every = [own.every_size or own.every_step for own in analyses]
    return Report(heading.title(every), sections, heading.what_was_run(every), data)


def lone_outline(declaration: Declaration, found: dict[str, pd.DataFrame]) -> Report:
    """For one analysis's tables, with no store."""
    shown = Shown(declaration, found["scores"], found["scores"], found.get)
    sources = Section("methods", "Sources", [f"{declaration.credit}."])
    return Report(declaration.title, with_names([_section(_Analysis(shown.results, shown, shown)), sources]))


def _read(store: Reader, index: NarrowedIndex, declaration: Declaration, text: bool, colours: Colours) -> _Analysis:
    task, holders = declaration.name, index.contents.holders
    results, table = index.rows(store.results(task), declaration), partial(_table, store, task)
    if TRAIN_SAMPLE.name not in results:
        best = index.rows(store.results(task, True), declaration)
        shown = Shown(declaration, results, best, table, colours, text, store, index)
        return _Analysis(results, with_few_checkpoints(shown, holders), shown)
    best = store.results(task, True, train_sentences=results[TRAIN_SAMPLE.name].replace("", ALL).unique())
    sampled = Shown(declaration, results, best, table, colours, text, store, index)
    shown = replace(sampled, results=_of_whole_train(results), best=_of_whole_train(best))
    return _Analysis(results, with_few_checkpoints(shown, holders), shown, with_few_checkpoints(sampled, holders))


def _of_whole_train(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows[TRAIN_SAMPLE.name] == ""].drop(columns=TRAIN_SAMPLE.name)


def _declarations(store: Reader, index: NarrowedIndex) -> list[Declaration]:
    """Of all that has current results, in their order. Within one position, what is installed comes first."""
    tasks = [task for task in store.tasks() if index.scores(task)]
    installed = registry.declarations()
    if any(group.counts and not group.provenance.baseline for group in index.groups()):
        tasks += [name for name, declaration in installed.items() if declaration.from_figures]
    tasks = [task for task in installed if task in tasks] + [task for task in tasks if task not in installed]
    tasks = [task for task in tasks if task in index.named_tasks or not index.named_tasks]
    return sorted(map(store.declaration, tasks), key=lambda declaration: declaration.position)


def _table(store: Reader, task: str, name: str, best: bool = False) -> pd.DataFrame | None:
    with suppress(UnknownNameError):
        return store.table(task, name, best)
    return None


def _colours(results: Sequence[pd.DataFrame]) -> dict[str, str]:
    models = sorted({model for rows in results for model in named(rows[["model"]].drop_duplicates())["model"]} - {""})
    columns = ["corpus", "group", "language"]
    groups = [named(rows[columns].drop_duplicates()) for rows in results if set(columns) <= set(rows)]
    languages = [sorted(set(own["language"]) - {""}) for rows in groups for _, own in rows.groupby(["corpus", "group"])]
    series = sorted(
        {name_of("model", own) for rows in results if "series" in rows for own in rows["series"].unique()} - {""}
    )
    return assign_colours(languages) | assign_colours([series]) | assign_colours([models])


def _section(analysis: _Analysis) -> Section:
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
    reading = declaration.metric((sampled or shown).metrics()[0]).reading or declaration.reading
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


def _found(analysis: _Analysis, index: Index, test: Tester) -> Found:
    shown, declaration = analysis.usual, analysis.usual.declaration
    own = boards(shown.best, declaration, index, test) if declaration.finding else []
    return Found(shown, own, analysis.notices if declaration.warnings_in == "findings" else [])


def _notes(analyses: Sequence[_Analysis]) -> Iterator[str]:
    if any("corpus" in own.whole and (own.whole["corpus"] == "sample").any() for own in analyses):
        yield _SAMPLE
    if any(own.is_thinned for own in analyses):
        yield THINNED

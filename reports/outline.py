"""The order of a report: findings, then a section for each analysis that the store holds, then methods."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.errors import DamageError, ProbestoreError, UnknownNameError, first_line
from probestore.messages import warn
from probestore.reports import tables
from probestore.reports.charts.style import Colours, assign_colours
from probestore.reports.content import Block, Section, table_block
from probestore.reports.labels import named
from probestore.reports.methods import methods_section
from probestore.reports.views import Shown, draw
from probestore.reports.views.series import THINNED, series_blocks, with_few_checkpoints
from probestore.reports.views.sizes import size_blocks
from probestore.spellings import ALL
from probestore.store.index import Index
from probestore.store.reader import Reader
from probestore.studies import registry

_SAMPLE = "The sample corpus is model-written and model-labelled: its scores are for trying the tool only."


@dataclass(frozen=True)
class _Analysis:
    """One analysis's results, as each kind of figure takes them."""

    usual: Shown  # For the whole of train, and a few checkpoints of each series.
    every_step: Shown
    every_size: Shown | None = None

    @property
    def is_thinned(self) -> bool:
        return len(self.usual.results) < len(self.every_step.results)


def outline(store: Reader, index: Index, text: bool) -> list[Section]:
    declarations = _declarations(store, index)
    colours: dict[str, str] = {}  # Filled once all is read, since a model has one colour throughout.
    analyses = [_read(store, index, declaration, text, colours) for declaration in declarations]
    results = [shown.results for own in analyses for shown in (own.usual, own.every_size) if shown]
    colours |= _colours([rows for rows in results if {"corpus", "model"} <= set(rows)])
    has_intervals = any(rows["low"].notna().any() for rows in results)
    of_whole_train = [own for own in analyses if len(own.usual.best)]
    has_findings = of_whole_train and (has_intervals or any(own.finding for own in declarations))
    sections = [_findings(of_whole_train)] if has_findings else []
    return [*sections, *map(_section, analyses), methods_section(index, declarations, has_intervals)]


def lone_outline(declaration: Declaration, found: dict[str, pd.DataFrame]) -> list[Section]:
    """For one analysis's tables, with no store."""
    shown = Shown(declaration, found["scores"], found["scores"], found.get)
    return [_section(_Analysis(shown, shown)), Section("methods", "Sources", [f"{declaration.credit}."])]


def _read(store: Reader, index: Index, declaration: Declaration, text: bool, colours: Colours) -> _Analysis:
    task, holders = declaration.name, index.contents.holders
    results, table = store.results(task), partial(_table, store, task)
    if TRAIN_SAMPLE.name not in results:
        shown = Shown(declaration, results, store.results(task, True), table, colours, text, store, index)
        return _Analysis(with_few_checkpoints(shown, holders), shown)
    best = store.results(task, True, train_sentences=results[TRAIN_SAMPLE.name].replace("", ALL).unique())
    sampled = Shown(declaration, results, best, table, colours, text, store, index)
    shown = replace(sampled, results=_of_whole_train(results), best=_of_whole_train(best))
    return _Analysis(with_few_checkpoints(shown, holders), shown, with_few_checkpoints(sampled, holders))


def _of_whole_train(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows[TRAIN_SAMPLE.name] == ""].drop(columns=TRAIN_SAMPLE.name)


def _declarations(store: Reader, index: Index) -> list[Declaration]:
    """Of all that has current results, in their order. Within one position, what is installed comes first."""
    tasks = [task for task in store.tasks() if index.scores(task)]
    if not tasks:
        raise ProbestoreError(f"{store.path} holds no current results. Run `probestore analyse` first.")
    installed = registry.declarations()
    if any(group.counts and not group.provenance.baseline for group in index.groups()):
        tasks += [name for name, declaration in installed.items() if declaration.from_figures]
    tasks = [task for task in installed if task in tasks] + [task for task in tasks if task not in installed]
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
    series = sorted({name for rows in results if "series" in rows for name in rows["series"].unique()} - {""})
    return assign_colours(languages) | assign_colours([series]) | assign_colours([models])


def _section(analysis: _Analysis) -> Section:
    shown, declaration = analysis.usual, analysis.usual.declaration
    warnings = tables.warnings(analysis.every_step.best, declaration) if declaration.warnings_in == "section" else []
    blocks = [block for block in series_blocks(analysis.every_step) if block.panels]
    for view in declaration.views if len(shown.results) else ():
        try:
            blocks += [block for block in draw(view, shown) if block.panels]
        except DamageError:
            raise
        except (ProbestoreError, LookupError) as error:
            # A plug-in can name a view that its results do not suit, and that must not cost the whole report.
            problem = f"The view {type(view).__name__} does not suit these results ({first_line(error)})."
            warn(f"{declaration.title}: {problem}")
            warnings.append(problem)
    if sampled := analysis.every_size:
        blocks += size_blocks(sampled)
        warnings += tables.warnings(sampled.best[sampled.best[TRAIN_SAMPLE.name] != ""], declaration)
    reading = declaration.metric((sampled or shown).metrics()[0]).reading or declaration.reading
    paragraphs = [reading, THINNED if analysis.is_thinned else ""]
    return Section(declaration.name, declaration.title, list(filter(None, paragraphs)), blocks, warnings)


def _findings(every: Sequence[_Analysis]) -> Section:
    analyses = [own.usual for own in every]
    major = [block for shown in analyses for block in _finding(shown, minor=False)]
    blocks = major or [block for shown in analyses for block in _finding(shown, minor=True)]
    titles: dict[str, list[str]] = {}
    for shown in (own.every_step for own in every if own.usual.declaration.warnings_in == "findings"):
        for warning in tables.warnings(shown.best, shown.declaration):
            titles.setdefault(warning, []).append(shown.declaration.title)
    seeds = max(tables.seeds_not_covered(shown.best) for shown in analyses)
    paragraphs = [f"Brackets hold 95% intervals{seeds}. {tables.STARS_KEY}"]
    if any(own.is_thinned for own in every):
        paragraphs.append(THINNED)
    if any("corpus" in shown.best and (shown.best["corpus"] == "sample").any() for shown in analyses):
        paragraphs.insert(0, _SAMPLE)
    warnings = [f"{warning} ({', '.join(own)})" for warning, own in titles.items()]
    return Section("findings", "Findings", paragraphs, blocks, warnings)


def _finding(shown: Shown, minor: bool) -> list[Block]:
    finding = shown.declaration.finding
    if finding is None or finding.minor != minor:
        return []
    caption = finding.caption.replace("{score}", shown.words(shown.metrics()[0]))
    return [table_block(shown.declaration.title, caption, tables.grid(shown.best, True, shown.declaration))]

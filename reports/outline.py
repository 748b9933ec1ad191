"""The order of a report: findings, then a section for each analysis that the store holds, then methods."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.errors import DamageError, ProbestoreError, UnknownNameError, first_line
from probestore.messages import warn
from probestore.reports import tables
from probestore.reports.charts.style import assign_colours
from probestore.reports.content import Block, Section, table_block
from probestore.reports.labels import named
from probestore.reports.methods import methods_section
from probestore.reports.views import Shown, draw
from probestore.store.index import Index
from probestore.store.reader import Reader
from probestore.studies import registry

_SAMPLE = "The sample corpus is model-written and model-labelled: its scores are for trying the tool only."


def outline(store: Reader, index: Index, text: bool) -> list[Section]:
    declarations = _declarations(store, index)
    results = [store.results(declaration.name) for declaration in declarations]
    colours = _colours([rows for rows in results if {"corpus", "model"} <= set(rows)])
    analyses = [
        Shown(own, rows, store.results(own.name, True), partial(_table, store, own.name), colours, text, store, index)
        for own, rows in zip(declarations, results, strict=True)
    ]
    has_intervals = any(rows["low"].notna().any() for rows in results)
    sections = [_findings(analyses)] if has_intervals or any(own.finding for own in declarations) else []
    return [*sections, *map(_section, analyses), methods_section(index, declarations, has_intervals)]


def lone_outline(declaration: Declaration, found: dict[str, pd.DataFrame]) -> list[Section]:
    """For one analysis's tables, with no store."""
    shown = Shown(declaration, found["scores"], found["scores"], found.get)
    return [_section(shown), Section("methods", "Sources", [f"{declaration.credit}."])]


def _declarations(store: Reader, index: Index) -> list[Declaration]:
    """Of all that has current results, in their order. Within one position, what is installed comes first."""
    tasks = [task for task in store.tasks() if index.cells(task)]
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
    return assign_colours(languages) | assign_colours([models])


def _section(shown: Shown) -> Section:
    declaration, blocks = shown.declaration, []
    warnings = tables.warnings(shown.best, declaration) if declaration.warnings_in == "section" else []
    for view in declaration.views:
        try:
            blocks += [block for block in draw(view, shown) if block.panels]
        except DamageError:
            raise
        except (ProbestoreError, LookupError) as error:
            # A plug-in can name a view that its results do not suit, and that must not cost the whole report.
            problem = f"The view {type(view).__name__} does not suit these results ({first_line(error)})."
            warn(f"{declaration.title}: {problem}")
            warnings.append(problem)
    reading = declaration.metric(shown.metrics()[0]).reading or declaration.reading
    return Section(declaration.name, declaration.title, [reading] if reading else [], blocks, warnings)


def _findings(analyses: Sequence[Shown]) -> Section:
    major = [block for shown in analyses for block in _finding(shown, minor=False)]
    blocks = major or [block for shown in analyses for block in _finding(shown, minor=True)]
    titles: dict[str, list[str]] = {}
    for shown in (shown for shown in analyses if shown.declaration.warnings_in == "findings"):
        for warning in tables.warnings(shown.best, shown.declaration):
            titles.setdefault(warning, []).append(shown.declaration.title)
    seeds = max(tables.seeds_not_covered(shown.best) for shown in analyses)
    paragraphs = [f"Brackets hold 95% intervals{seeds}. {tables.STARS_KEY}"]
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

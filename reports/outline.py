"""The order of a report: findings, then each analysis that the store holds, then methods."""

from collections.abc import Sequence

import pandas as pd

from probestore.errors import ProbestoreError
from probestore.reports import tables
from probestore.reports.charts.style import assign_colours
from probestore.reports.content import Section, table_block
from probestore.reports.coverage import coverage_section
from probestore.reports.labels import TASKS, headline_metrics, named, words
from probestore.reports.methods import methods_section
from probestore.reports.sections import Analysis
from probestore.store.index import Index
from probestore.store.reader import Store
from probestore.studies.corpora import COVERAGE_CREDIT

_NO_FINDING = ("retrieval", "transfer", "mdl", "pooling", "audit")
_SAMPLE = "The sample corpus is model-written and model-labelled: its scores are for trying the tool only."


def outline(store: Store, index: Index, text: bool) -> list[Section]:
    tasks = [task for task in store.tasks() if index.cells(task, "scores")]
    if not tasks:
        raise ProbestoreError(f"{store.path} holds no current results. Run `probestore analyse` first.")
    tasks += ["audit"] if any(group.counts for group in index.groups()) else []
    # Users' own probing tasks come after the built-in ones.
    order = list(TASKS)
    tasks.sort(key=lambda task: order.index(task) if task in order else order.index("entity-type") + 0.5)
    results = {task: store.results(task) for task in tasks if task != "coverage"}
    colours = _colours(list(results.values()))
    analyses = {
        task: Analysis(store, index, task, rows, store.results(task, True), colours, text)
        for task, rows in results.items()
    }
    sections = [
        analyses[task].section()
        if task in analyses
        else coverage_section({name: store.table("coverage", name) for name in store.tables("coverage")})
        for task in tasks
    ]
    findings = [_findings(list(analyses.values()))] if set(analyses) - {"audit"} else []
    return [*findings, *sections, methods_section(index, tasks)]


def coverage_outline(found: dict[str, pd.DataFrame]) -> list[Section]:
    return [coverage_section(found), Section("methods", "Sources", [f"{COVERAGE_CREDIT}."])]


def _colours(results: Sequence[pd.DataFrame]) -> dict[str, str]:
    models = sorted({model for rows in results for model in named(rows[["model"]].drop_duplicates())["model"]} - {""})
    groups = [named(rows[["corpus", "group", "language"]].drop_duplicates()) for rows in results if "group" in rows]
    languages = [sorted(set(own["language"]) - {""}) for rows in groups for _, own in rows.groupby(["corpus", "group"])]
    return assign_colours(languages) | assign_colours([models])


def _findings(analyses: Sequence[Analysis]) -> Section:
    blocks, warnings = [], []
    leading = [analysis for analysis in analyses if analysis.task not in _NO_FINDING]
    for analysis in leading or [analysis for analysis in analyses if analysis.task in ("retrieval", "mdl")]:
        task, best = analysis.task, analysis.best
        score = words(headline_metrics(best)[0])
        caption = {
            "language": "Macro-F1 of K-Means at the last layer.",
            "finetune": "On test, at the epoch that was best on dev.",
            "generation": "The share of continuations in the prompt's language.",
            "retrieval": "Accuracy at the layer that was best on dev, or the last if there is no dev split.",
            "mdl": "Compression of the training labels, at the layer where it is highest.",
        }.get(task, f"{score} on test, at the layer that was best on dev; then the probe against its baseline.")
        blocks.append(table_block(TASKS.get(task, task), caption, tables.grid(best, terms=True)))
    for analysis in (analysis for analysis in analyses if analysis.task not in ("audit", "transfer")):
        warnings += [(warning, TASKS.get(analysis.task, analysis.task)) for warning in tables.warnings(analysis.best)]
    by_warning = (
        pd.DataFrame(warnings, columns=["warning", "task"]).groupby("warning", sort=False)["task"].agg(", ".join)
    )
    paragraphs = [f"Brackets hold 95% intervals. {tables.STARS_KEY}"]
    if any((analysis.best["corpus"] == "sample").any() for analysis in analyses):
        paragraphs.insert(0, _SAMPLE)
    return Section(
        "findings", "Findings", paragraphs, blocks, [f"{text} ({tasks})" for text, tasks in by_warning.items()]
    )

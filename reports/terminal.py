"""What each command prints: data on standard output, and notes on standard error."""

import sys
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import pandas as pd

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import say, size_in_words, warn
from probestore.core.resources.display_names import names_in
from probestore.declarations.declaration import Declaration
from probestore.reports import facts, formats, labels, tables, warnings
from probestore.reports.formats.plain_text import MOST_COLUMNS
from probestore.reports.probe_scores import with_probe_scores
from probestore.reports.warnings import Notice
from probestore.store.query import Reader

_MOST_WARNINGS = 12


def show(rows: pd.DataFrame, form: str, layout: Callable[[pd.DataFrame], pd.DataFrame], caption: str = "") -> None:
    """CSV and JSON give the rows as they are; the other formats lay them out for people."""
    if form in ("csv", "json"):
        text = formats.to_csv(rows) if form == "csv" else formats.to_json(rows)
    else:
        text = formats.to_latex(layout(rows), caption) if form == "latex" else formats.to_text(layout(rows))
    sys.stdout.write(text)
    sys.stdout.flush()


def show_results(*by_task: pd.DataFrame, store: Reader, form: str = "table", best: bool = False) -> None:
    """Print each task's results, and then the warnings of all.

    `store` holds the models' labels, and the declaration of an analysis that is not installed.
    """
    notices = []
    with names_in(store.path):
        for rows in by_task:
            results, declaration = rows, store.declaration(rows["task"].iloc[0])
            if form == "table":
                _show_heading(results, declaration, best)
                results, declaration = with_probe_scores(store, results, declaration)
            _show_scores(results, declaration, form, best)
            for notice in warnings.in_results(results, declaration):
                notices.append(replace(notice, place=f"{notice.place} ({declaration.name})") if by_task[1:] else notice)
        _show_notes(by_task, notices)


def show_unstored(results: pd.DataFrame, form: str) -> None:
    declaration = labels.declaration_of(results)
    if form == "table":
        _show_heading(results, declaration, best=False)
    _show_scores(results, declaration, form, best=False)
    _show_notes([results], warnings.in_results(results, declaration))


def _show_heading(results: pd.DataFrame, declaration: Declaration, best: bool) -> None:
    heading = [facts.subject(results, declaration)]
    if best and declaration.finding and declaration.finding.heading:
        heading.append(declaration.finding.heading)
    _print(", ".join(heading) + facts.scope(results, best))
    if pooling := facts.only_pooling(results):
        _print(f"Pooling: {pooling}")


def _print(line: str) -> None:
    print(textwrap.fill(line, MOST_COLUMNS))


def _show_scores(results: pd.DataFrame, declaration: Declaration, form: str, best: bool) -> None:
    finding = declaration.finding if best else None
    gridded = finding and (finding.heading or form == "latex")
    layout = partial(tables.grid if gridded else tables.summary, declaration=declaration)
    if form in ("table", "latex") and "model" in results:
        # Rows about a corpus alone have other metrics than those about a model.
        parts = [part for _, part in results.groupby(results["model"] == "")]
    else:
        parts = [results]
    for part in parts:
        show(part, form, layout, f"{facts.facts(part, declaration)}{facts.scope(part, best)}.")


def _show_notes(by_task: Iterable[pd.DataFrame], notices: list[Notice]) -> None:
    if any("corpus" in results and (results["corpus"] == "sample").any() for results in by_task):
        say("The sample is model-written and model-labelled: these scores are for trying the tool only.")
    _show_warnings(notices)


def _show_warnings(notices: list[Notice]) -> None:
    """Say each thing once, with all the places that it holds for."""
    kinds = warnings.grouped(notices)
    for alike in kinds[:_MOST_WARNINGS]:
        warn(str(alike))
    if len(kinds) > _MOST_WARNINGS:
        say(f"{len(kinds) - _MOST_WARNINGS} more warnings are in the `warning` column of --format csv.")


def _distinct(values: pd.Series) -> str:
    return " ".join(dict.fromkeys(values))


def _catalog_layout(catalog: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "corpus", "language", "unit", "pooling", "layers", "precision"]
    catalog = catalog.assign(layers=catalog["layers"].map(labels.ranges))
    table = catalog.groupby(keys).agg(splits=("split", _distinct), rows=("rows", "sum"), size=("bytes", "sum"))
    return table.assign(size=table["size"].map(size_in_words)).reset_index().rename(columns=labels.words)


def show_catalog(catalog: pd.DataFrame, form: str) -> None:
    if len(catalog) or form != "table":
        show(catalog, form, _catalog_layout, "The stored vectors.")
    say(f"{len(catalog)} groups of vectors, {size_in_words(catalog['bytes'].sum())} in all.")


def _sizes_layout(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(bytes=rows["bytes"].map(size_in_words)).rename(columns={"bytes": "size"})
    return rows.rename(columns=labels.words)


def show_sizes(rows: pd.DataFrame) -> None:
    if len(rows):
        show(rows, "table", _sizes_layout)


def show_the_rest(store: Reader, form: str) -> None:
    """What a store's catalog leaves out. Only a table for people has room for it; other formats get a note."""
    pruned, set_aside = store.pruned(), store.set_aside()
    if len(pruned):
        say(f"{len(pruned)} groups of vectors are pruned, and their results are kept.")
        keys = pruned.assign(layers=pruned["layers"].map(labels.ranges)).groupby(
            ["model", "corpus", "layers", "settings"]
        )
        if form == "table":
            print("\nPruned, with the study file in the store's folder `settings` that makes them again:")
            show_sizes(keys.agg(languages=("language", _distinct), bytes=("bytes", "sum")).reset_index())
    if len(set_aside):
        if form == "table":
            print("\nSet aside:")
            show_sizes(set_aside)
        say(
            f"{size_in_words(set_aside['bytes'].sum())} is set aside. Unless it was wrong, repeating the command "
            "that made it brings it back, as does `probestore restore` with the hash of a version. `probestore prune` "
            "deletes all of it."
        )


def show_comparison(rows: pd.DataFrame, store: Reader, form: str) -> None:
    declaration = store.declaration(rows["task"].iloc[0])
    caption = f"Paired tests. {facts.subject(rows, declaration)}{facts.scope(rows)}."
    with names_in(store.path):
        show(rows, form, partial(tables.comparison, declaration=declaration), caption)
        _show_warnings(warnings.in_comparison(rows, declaration))


def show_plan(plan: pd.DataFrame) -> None:
    def total(values: pd.Series) -> object:
        return values.sum(min_count=1)

    keys = ["model", "corpus", "language", "unit", "poolings", "layers", "state"]
    in_parts = "part" in plan
    keys = ["part", *keys] if in_parts else keys
    grouped = plan.groupby(keys, sort=False, dropna=False)
    table = grouped.agg(splits=("split", _distinct), rows=("rows", total), disk=("bytes", total)).reset_index()
    table["disk"] = ["unknown" if pd.isna(size) else size_in_words(size) for size in table["disk"]]
    show(table, "table", lambda rows: rows.rename(columns=labels.words))
    if in_parts:
        parts = plan.groupby("part")["bytes"].sum()
        whole = plan.drop_duplicates(["model", "corpus", "language", "split", "unit", "poolings"])["bytes"].sum()
        print(f"Peak disk needed: {size_in_words(max(parts, default=0))}, for the largest of {len(parts)} parts")
        print(f"Keeping every vector would take {size_in_words(whole)}")
    else:
        print(f"Disk needed: {size_in_words(plan['bytes'].sum())}")
    unknown = plan[plan["bytes"].isna()]
    lost = unknown["state"] == "corpus not looked up"
    names = [*unknown["model"][~lost], *(unknown["corpus"] + " " + unknown["language"])[lost]]
    if names:
        print(f"That leaves out sizes that could not be looked up: {listing(names)}")
    _show_memory(plan.dropna(subset="device").drop_duplicates("model"))


def _show_memory(models: pd.DataFrame) -> None:
    for row in models.itertuples():
        device, host = size_in_words(row.device_bytes), size_in_words(row.host_bytes)
        line = f"Memory for {row.model}: about {device} on the device ({row.device}), and {host} on the host"
        line += " in all" if not row.device.startswith("cuda") else ""
        print(f"{line}; {size_in_words(row.temporary_bytes)} of temporary disk" if row.temporary_bytes else line)


def show_coverage(found: dict[str, pd.DataFrame], form: str) -> None:
    if form == "table":
        for level in ("family", "branch", "region"):
            print(formats.to_text(tables.coverage_counts(found["scores"], level)))
    show(found["languages"], form, tables.seen_and_unseen, "The languages that the models were trained on.")


def show_damage(damage: pd.DataFrame, check_only: bool) -> None:
    for row in damage.itertuples():
        print(f"{row.path}: {row.problem}")
    if len(damage):
        cures = " and ".join(f"`probestore {command}`" for command in damage["cure"].unique())
        repeat = "Run `probestore verify` without --check-only, then repeat" if check_only else "Repeat"
        raise ProbestoreError(f"{len(damage)} of the store's files failed. {repeat} {cures} to write them again.")
    say("Every file is whole.")

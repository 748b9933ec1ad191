"""The report's size and speed at the papers' full grid, made by copying a store's results under other names.

    python benchmarks/report.py STORE

STORE needs XLM-R-base's results for pos, ner, topic, language and retrieval.
The copies serve for their size alone, and are thrown away.
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd
from measuring import MODEL, command, size_of

from probestore.analysis.analyses.language import LanguageIdentity
from probestore.analysis.analyses.probing import ProbingNotes
from probestore.analysis.analyses.retrieval import Retrieval
from probestore.api.store import open_repository
from probestore.store import marker
from probestore.store.results import result_folders
from probestore.store.results.notes import Notes
from probestore.store.results.result import StoredResult
from probestore.store.vectors import groups

DEPTHS = dict(zip("ABCDEFG", (12, 24, 12, 24, 24, 10, 10), strict=True))
LANGUAGES = ("swa", "ibo", "hau", "lug", "xho", "pcm")
PROBED = ("pos", "ner", "topic")


@cache
def pattern(source: Path, task: str) -> tuple[str, str]:
    """The corpus and language whose real results stand for every language of a task."""
    return max(
        (own.slot.corpus, own.slot.language) for own in open_repository(source).results(task) if own.slot.model == MODEL
    )


@cache
def groups_of(source: Path) -> list[groups.Group]:
    return open_repository(source).groups(model=MODEL)


def copy_cell(entry: StoredResult, root: Path, fits: list[str], **changes: object) -> str:
    slot = entry.slot.at(**changes)
    # The sample of errors finds each word's sentence through the groups that a fit read.
    read = (group for group in groups_of(entry.root) if group.fingerprint in entry.result.inputs)
    copies = [replace(group, model=slot.model, language=slot.language).fingerprint for group in read]
    cell = replace(entry.result, slot=slot, inputs=copies if entry.result.part == "predictions" else [])
    tables = {name: entry.read(name) for name in entry.tables}
    if "scores" in tables:
        tables["scores"] = tables["scores"].assign(depth=DEPTHS[str(changes["model"])])
    notes = entry.notes_as(ProbingNotes if cell.task in PROBED and cell.part == "scores" else Notes)
    cell.write(root, tables, replace(notes, fits=fits))
    return cell.address


def copy_results(source: Path, root: Path, task: str, part: str) -> None:
    entries = [entry for entry in open_repository(source).results(task, part) if entry.slot.model == MODEL]
    if task in PROBED:
        entries = [entry for entry in entries if (entry.slot.corpus, entry.slot.language) == pattern(source, task)]
        entries = [entry for entry in entries if task == "topic" or entry.slot.pooling == "first"]
    places = pd.Series([entry.slot.without("layer").digest for entry in entries])
    languages = [{"language": language} for language in LANGUAGES] if task in PROBED else [{}]
    for (_, same), (model, depth), language in product(places.groupby(places), DEPTHS.items(), languages):
        own = [entries[at] for at in same.index]
        fits = [own[0].read_dependency(source, address) for address in own[0].notes.fits]
        addresses = [copy_cell(fit, root, [], model=model, **language) for fit in fits]
        for layer in [{"layer": number} for number in range(depth + 1)] if "layer" in own[0].slot.values else [{}]:
            copy_cell(own[layer.get("layer", 0) % len(own)], root, addresses, model=model, **language, **layer)


def copy_groups(source: Path, root: Path) -> None:
    """Their descriptions and words. A report reads no vector."""
    for group in groups_of(source):
        is_pattern = any((group.corpus, group.language) == pattern(source, task) for task in PROBED)
        # A pattern's copies take the place of its corpus's own groups in those languages.
        own = [] if group.language in LANGUAGES else [group.language]
        languages = [*own, *(LANGUAGES if is_pattern else ())]
        for model, language in product(DEPTHS, languages):
            copy = replace(group, model=model, language=language)
            groups.write_group(copy.path(root) / groups.METADATA, copy)
            copy.items.path(root).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(group.items.path(source), copy.items.path(root))


def time_in_browser(page: Path) -> tuple[float, float]:
    """Seconds until the findings and the first chart can be read, and until every chart is drawn."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector(".chart .role-mark > *", state="attached")
        usable = time.perf_counter() - started
        tab.wait_for_selector("body[data-ready]", timeout=120_000)
        return usable, time.perf_counter() - started


def main(source: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        root, page = Path(name, "store"), Path(name, "out", "index.html")
        marker.write(root)
        copy_groups(source, root)
        for task in (*PROBED, LanguageIdentity.name, Retrieval.name):
            for part in set(result_folders.parts(source, task)) - {"predictions", "sampled"}:
                copy_results(source, root, task, part)
        seconds = command("report", "--store", root, "--out", page.parent).seconds
        usable, drawn = time_in_browser(page)
        print(f"{size_of(page) / 1e6:.1f} MB, written in {seconds:.0f} s")
        print(f"Usable in {usable:.1f} s, and all drawn in {drawn:.1f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

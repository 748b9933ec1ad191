"""Every table and figure of a report as a file, for a paper."""

import json
import re
import shutil
import subprocess
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import vl_convert

from probestore.errors import listing
from probestore.messages import progress, warn
from probestore.reports import formats
from probestore.reports.content import Panel, Section
from probestore.reports.page import specification, vega_lite_version
from probestore.store.files import digest


def _named_panels(sections: Sequence[Section]) -> Iterator[tuple[str, Panel]]:
    taken: Counter[tuple[str, bool]] = Counter()
    for section in sections:
        for block in (block for block in section.blocks if not block.explorer):
            for panel in block.panels:
                words = " ".join([section.name, block.title, *panel.options.values(), panel.name]).lower()
                name = re.sub(r"[^a-z0-9]+", "-", words).strip("-")[:180]
                taken[key := (name, panel.table is None)] += 1
                yield name if taken[key] == 1 else f"{name}--{taken[key]}", panel


def table_files(sections: Sequence[Section]) -> Iterator[tuple[str, bytes]]:
    for name, panel in _named_panels(sections):
        if panel.table is not None:
            yield f"tables/{name}.csv", formats.to_csv(panel.table).encode("utf-8-sig")  # Or Excel garbles it.
            yield f"tables/{name}.tex", formats.to_latex(panel.table).encode()


def figure_files(sections: Sequence[Section], forms: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    figures = [(name, panel.chart) for name, panel in _named_panels(sections) if panel.chart and forms]
    if not figures:
        return
    characters: set[str] = set()
    with progress("Exporting figures", len(figures)) as advance:
        for name, draw in figures:
            svg = vl_convert.vegalite_to_svg(json.dumps(specification(draw())), vl_version=vega_lite_version())
            characters.update(*re.findall(r"<text[^>]*>([^<]*)", svg))
            for form in forms:
                yield f"figures/{name}.{form}", _convert(svg, form)
            advance(1)
    if set(forms) - {"svg"}:
        _check_fonts(characters)


def chart_hashes(sections: Sequence[Section], files: Iterable[str]) -> dict[str, str]:
    """For each of `files` that is a figure of these sections, a hash of its chart."""
    charts = {f"figures/{name}": panel.chart for name, panel in _named_panels(sections) if panel.chart}
    stems = {file: file.rpartition(".")[0] for file in files}
    hashes = {stem: _chart_hash(charts[stem]()) for stem in set(stems.values()) if stem in charts}
    return {file: hashes[stem] for file, stem in stems.items() if stem in hashes}


def _chart_hash(chart: Any) -> str:
    return digest(specification(chart))


def _convert(svg: str, form: str) -> bytes:
    if form == "svg":
        return svg.encode()
    return vl_convert.svg_to_pdf(svg) if form == "pdf" else vl_convert.svg_to_png(svg, scale=2)


def _check_fonts(characters: set[str]) -> None:
    """The converter draws a box for a letter that no font has, and says nothing."""
    scripts = {
        unicodedata.name(c, "?").split()[0].title(): c for c in sorted(characters) if c.isalpha() and c > "\u024f"
    }
    if lacking := [script for script, character in scripts.items() if not _has_font(character)]:
        warn(
            f"No font was found for {listing(lacking)} letters, so PNG and PDF figures may show boxes. Install one, "
            "such as Noto Sans for that script, or use the SVG files."
        )


def _has_font(character: str) -> bool:
    query = ["fc-list", f":charset={ord(character):x}"]
    return bool(shutil.which("fc-list") and subprocess.run(query, capture_output=True, check=False).stdout)

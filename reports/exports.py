"""Every table and figure of a report as a file, for a paper."""

import json
import re
import shutil
import subprocess
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import psutil
import vl_convert

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import progress, warn
from probestore.reports import formats
from probestore.reports.charts.layout import TYPE, WIDTHS
from probestore.reports.content import Panel, Report
from probestore.reports.figures import Figure, specification
from probestore.reports.formats.data import one_value_a_cell
from probestore.reports.page import vega_lite_version
from probestore.store.hashing import digest

_LEAST_POINTS, _POINTS_A_PIXEL = 7, 72 / 96
_MOST_CENTIMETRES = 24  # In height.
_PIXELS_AN_INCH = 300
_LEAST_ADDRESS_SPACE = 66 * 2**30
_SIZE = re.compile(r'width="([\d.]+)" height="([\d.]+)" viewBox="[^"]*"')


def data_files(report: Report) -> Iterator[tuple[str, bytes]]:
    # With a byte order mark, or Excel garbles them.
    for name, rows in report.data.items():
        yield f"data/{name}.csv", formats.to_csv(rows).encode("utf-8-sig")
    for name, text in report.studies.items():
        yield f"data/{name}", text.encode()
    for block, panel in report.panels():
        if panel.table is not None:
            parts = [f"{block.title}.", panel.caption or block.caption, panel.facts and f"{panel.facts}."]
            caption = " ".join(filter(None, parts))
            yield f"tables/{panel.file}.csv", formats.to_csv(one_value_a_cell(panel.table)).encode("utf-8-sig")
            yield f"tables/{panel.file}.tex", formats.to_latex(panel.table, caption, panel.file).encode()


def require_converter() -> None:
    """It runs V8, which reserves more than 64 GB of addresses, and otherwise aborts the whole process."""
    process = psutil.Process()
    if hasattr(process, "rlimit") and 0 <= process.rlimit(psutil.RLIMIT_AS)[0] < _LEAST_ADDRESS_SPACE:
        raise ProbestoreError(
            "Figures cannot be exported under a `ulimit -v` of less than 66 GB. Raise it, or leave out --export and "
            "save figures with the page's buttons."
        )


def _drawn(report: Report) -> dict[str, Panel]:
    return {f"figures/{panel.file}": panel for _, panel in report.panels() if panel.chart}


def _figure(panel: Panel) -> Figure:
    assert panel.chart
    return Figure(specification(panel.chart()), panel.facts)


def figure_files(report: Report, forms: Sequence[str], width: str) -> Iterator[tuple[str, bytes]]:
    if not (forms and (panels := _drawn(report))):
        return
    characters: set[str] = set()
    too_large = []
    with progress("Exporting figures", len(panels)) as advance:
        for name, panel in panels.items():
            svg, fits = _for_paper(_figure(panel), width)
            too_large += [] if fits else [panel.file]
            characters.update(*re.findall(r"<(?:text|tspan)[^>]*>([^<]*)", svg))
            for form in forms:
                yield f"{name}.{form}", _convert(svg, form)
            advance(1)
    if too_large:
        warn(
            f"These figures are over {_MOST_CENTIMETRES} cm tall, or have text under {_LEAST_POINTS} pt to fit a "
            f"page's width: {listing(too_large, 4)}. Fewer --language or --model make them smaller."
        )
    if set(forms) - {"svg"}:
        _check_fonts(characters)


def _for_paper(figure: Figure, width: str) -> tuple[str, bool]:
    """SVG of exactly that width, and whether a page holds it with readable text. A column gives way to a page."""
    svg = vl_convert.vegalite_to_svg(json.dumps(figure.at(width)), vl_version=vega_lite_version())
    size = _SIZE.search(svg)
    assert size
    drawn, height = map(float, size.groups())
    scale = min(1, WIDTHS[width] / drawn)
    fits = scale * TYPE * _POINTS_A_PIXEL >= _LEAST_POINTS and scale * height <= _MOST_CENTIMETRES / 2.54 * 96
    if not fits and width != "page":
        return _for_paper(figure, "page")
    seen = WIDTHS[width] / scale  # A narrow chart is centred in white.
    left = (drawn - seen) / 2
    sized = f'width="{WIDTHS[width] * _POINTS_A_PIXEL:.2f}pt" height="{height * scale * _POINTS_A_PIXEL:.2f}pt"'
    opening, _, rest = svg.replace(size[0], f'{sized} viewBox="{left:.2f} 0 {seen:.2f} {height}"', 1).partition(">")
    return f'{opening}><rect x="{left:.2f}" width="{seen:.2f}" height="{height}" fill="white"/>{rest}', fits


def chart_hashes(report: Report, files: Iterable[str]) -> dict[str, str]:
    """For each of `files` that is a figure of this report, a hash of what it shows."""
    panels, stems = _drawn(report), {file: file.rpartition(".")[0] for file in files}
    hashes = {stem: digest(vars(_figure(panels[stem]))) for stem in set(stems.values()) if stem in panels}
    return {file: hashes[stem] for file, stem in stems.items() if stem in hashes}


def _convert(svg: str, form: str) -> bytes:
    if form == "svg":
        return svg.encode()
    # The converter takes an SVG's pixel for a point, where an inch has 96 of the one and 72 of the other.
    in_points = re.sub(r'(width|height)="([\d.]+)pt"', r'\1="\2"', svg, count=2)
    return vl_convert.svg_to_pdf(in_points) if form == "pdf" else vl_convert.svg_to_png(in_points, ppi=_PIXELS_AN_INCH)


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

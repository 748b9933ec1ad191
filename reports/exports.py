"""Make the files that go beside a report's page: its data, its tables as CSV and LaTeX, and its exported figures.

The functions here yield each file's path in the report's folder and its bytes. `folder.py` writes them.

A report is made of *blocks* (numbered figures), whose *panels* are each a chart or a table. A panel's `facts` is a line
that says what it shows, and its `file` is its file name without a suffix.
"""

import json
import re
import shutil
import subprocess
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import vl_convert

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import progress, warn
from probestore.reports import formats
from probestore.reports.charts.layout import FONT_SIZE, PAPER_WIDTHS
from probestore.reports.content import Block, Panel, Report
from probestore.reports.figures import Figure, to_vega_lite, vega_lite_version
from probestore.reports.formats.data import flatten_cells
from probestore.reports.labels import join_non_empty
from probestore.store.hashing import digest

_CSV_ENCODING = "utf-8-sig"  # Without its byte order mark, Excel garbles the text.
_POINTS_PER_PIXEL = 72 / 96
_MIN_FONT_POINTS = 7
_MAX_HEIGHT_CM = 24
_MAX_HEIGHT_PIXELS = _MAX_HEIGHT_CM / 2.54 * 96
_PNG_PIXELS_PER_INCH = 300
_MIN_ADDRESS_SPACE = 66 * 2**30  # In bytes. See `require_address_space`.
_LAST_LATIN_LETTER = "\u024f"  # The end of Unicode's block Latin Extended-B.
_SVG_SIZE = re.compile(r'width="([\d.]+)" height="([\d.]+)" viewBox="[^"]*"')
_SVG_TEXT = re.compile(r"<(?:text|tspan)[^>]*>([^<]*)")


def make_data_files(report: Report) -> Iterator[tuple[str, bytes]]:
    """Yield the files of the folder `data`."""
    for name, rows in report.data.items():
        yield f"data/{name}.csv", formats.to_csv(rows).encode(_CSV_ENCODING)
    # These are TOML files of settings, with which `probestore run` makes the results again.
    for name, text in report.studies.items():
        yield f"data/{name}", text.encode()


def make_table_files(report: Report) -> Iterator[tuple[str, bytes]]:
    """Yield the files of the folder `tables`: each table as CSV and as LaTeX."""
    for block, panel in report.all_panels():
        if panel.table is None:
            continue
        facts = f"{panel.facts}." if panel.facts else ""
        caption = join_non_empty(" ", [f"{block.title}.", panel.caption or block.caption, facts])
        yield f"tables/{panel.file}.csv", formats.to_csv(flatten_cells(panel.table)).encode(_CSV_ENCODING)
        yield f"tables/{panel.file}.tex", formats.to_latex(panel.table, caption, panel.file).encode()


def require_address_space() -> None:
    """Raise if `ulimit -v` is too low to export figures.

    vl-convert, the library that renders charts, runs the V8 JavaScript engine. V8 reserves over 64 GB of addresses,
    and aborts the whole process if it cannot.
    """
    if sys.platform.startswith("linux") or sys.platform.startswith("freebsd"):
        import resource  # Windows has no such module.

        limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        if limit != resource.RLIM_INFINITY and limit < _MIN_ADDRESS_SPACE:
            raise ProbestoreError(
                "Figures cannot be exported under a `ulimit -v` of less than 66 GB. Raise it, or leave out --export "
                "and --figure, and save figures with the page's buttons."
            )


def select_blocks(report: Report, numbers: Sequence[str]) -> list[Block]:
    """Return the blocks with these numbers, such as "2.1", or all if none are given. Raise if one has no chart."""
    block_by_number = {block.number: block for block in report.all_blocks()}
    exportable = [number for number, block in block_by_number.items() if _find_chart_panels([block])]
    for number in numbers:
        if number in exportable:
            continue
        block = block_by_number.get(number)
        if block is None:
            problem = f"This report has no figure '{number}'. --task, --model and --language can change the numbers."
        elif block.is_explorer:
            problem = f"{number} is the UMAP explorer, whose pictures only the page's buttons can save."
        else:
            problem = f"{number} is a table, which every report saves as CSV and LaTeX in its folder `tables`."
        choices = join_names(exportable, len(exportable)) or "(none)"
        raise ProbestoreError(f"{problem} The figures to export are: {choices}.")
    return [block for number, block in block_by_number.items() if number in numbers or not numbers]


def make_figure_files(
    blocks: Iterable[Block], file_formats: Sequence[str], paper_width: str
) -> Iterator[tuple[str, bytes]]:
    """Yield the blocks' charts in each of `file_formats` ("svg", "pdf", "png"), sized for a "page" or a "column"."""
    panels = _find_chart_panels(blocks)
    if not file_formats or not panels:
        return
    characters: set[str] = set()
    too_large = []
    with progress("Exporting figures", len(panels)) as advance:
        for stem, panel in panels.items():
            svg, fits = _render_for_paper(_draw_figure(panel), paper_width)
            if not fits:
                too_large.append(panel.file)
            characters.update("".join(_SVG_TEXT.findall(svg)))
            for file_format in file_formats:
                yield f"{stem}.{file_format}", _convert_svg(svg, file_format)
            advance(1)
    if too_large:
        warn(
            f"These figures are over {_MAX_HEIGHT_CM} cm tall, or have text under {_MIN_FONT_POINTS} pt to fit a "
            f"page's width: {join_names(too_large, 4)}. Fewer --language or --model make them smaller."
        )
    if set(file_formats) - {"svg"}:  # An SVG file uses the fonts of whoever opens it.
        _warn_of_missing_fonts(characters)


def hash_charts(report: Report, files: Iterable[str]) -> dict[str, str]:
    """Return, for each of the paths `files` that is a figure of this report, a hash of the chart that it shows."""
    panels = _find_chart_panels(report.all_blocks())
    hash_by_stem = {}  # A figure's files in all formats share one hash.
    hash_by_file = {}
    for file in files:
        stem = file.rpartition(".")[0]
        if stem not in panels:
            continue
        if stem not in hash_by_stem:
            hash_by_stem[stem] = digest(vars(_draw_figure(panels[stem])))
        hash_by_file[file] = hash_by_stem[stem]
    return hash_by_file


def _find_chart_panels(blocks: Iterable[Block]) -> dict[str, Panel]:
    """Return the panels that can be exported, by the paths of their files without the suffix."""
    panels = {}
    for block in blocks:
        for panel in block.panels:
            if panel.chart:
                panels[f"figures/{panel.file}"] = panel
    return panels


def _draw_figure(panel: Panel) -> Figure:
    assert panel.chart
    return Figure(to_vega_lite(panel.chart()), panel.facts)


def _render_for_paper(figure: Figure, paper_width: str) -> tuple[str, bool]:
    """Return an SVG that is exactly as wide as a "page" or a "column", and whether it fits a page with readable text.

    A "column" is one of the two columns of a paper. A figure that does not fit one is rendered for a page instead.
    """
    svg = vl_convert.vegalite_to_svg(json.dumps(figure.lay_out(paper_width)), vl_version=vega_lite_version())
    size = _SVG_SIZE.search(svg)
    assert size
    drawn_width = float(size[1])
    drawn_height = float(size[2])
    target_width = PAPER_WIDTHS[paper_width]
    scale = min(1, target_width / drawn_width)
    is_readable = scale * FONT_SIZE * _POINTS_PER_PIXEL >= _MIN_FONT_POINTS
    fits = is_readable and scale * drawn_height <= _MAX_HEIGHT_PIXELS
    if not fits and paper_width != "page":
        return _render_for_paper(figure, "page")

    # A wide chart is scaled down. A narrow one is not scaled up, but centred on a white background.
    view_width = target_width / scale
    left = (drawn_width - view_width) / 2
    new_size = (
        f'width="{target_width * _POINTS_PER_PIXEL:.2f}pt" height="{drawn_height * scale * _POINTS_PER_PIXEL:.2f}pt" '
        f'viewBox="{left:.2f} 0 {view_width:.2f} {drawn_height}"'
    )
    background = f'<rect x="{left:.2f}" width="{view_width:.2f}" height="{drawn_height}" fill="white"/>'
    opening_tag, _, rest = svg.replace(size[0], new_size, 1).partition(">")
    return f"{opening_tag}>{background}{rest}", fits


def _convert_svg(svg: str, file_format: str) -> bytes:
    """Return an SVG from `_render_for_paper` as an SVG, PDF or PNG file of the same size on paper."""
    if file_format == "svg":
        return svg.encode()
    # vl-convert takes each of an SVG's pixels (96 to the inch) for a point (72), so give it the size with no unit.
    without_units = re.sub(r'(width|height)="([\d.]+)pt"', r'\1="\2"', svg, count=2)
    if file_format == "pdf":
        return vl_convert.svg_to_pdf(without_units)
    return vl_convert.svg_to_png(without_units, ppi=_PNG_PIXELS_PER_INCH)


def _warn_of_missing_fonts(characters: set[str]) -> None:
    """Warn of the scripts for which no font is installed. vl-convert draws their letters as boxes, and says nothing."""
    letter_by_script = {}
    for character in sorted(characters):
        if character.isalpha() and character > _LAST_LATIN_LETTER:
            script = unicodedata.name(character, "?").split()[0].title()  # A letter's name starts with its script.
            letter_by_script[script] = character
    missing = [script for script, letter in letter_by_script.items() if not _has_font(letter)]
    if missing:
        warn(
            f"No font was found for {join_names(missing)} letters, so PNG and PDF figures may show boxes. Install one, "
            "such as Noto Sans for that script, or use the SVG files."
        )


def _has_font(character: str) -> bool:
    """Return whether fontconfig is installed and knows a font with this character."""
    if not shutil.which("fc-list"):
        return False
    fonts = subprocess.run(["fc-list", f":charset={ord(character):x}"], capture_output=True, check=False)
    return bool(fonts.stdout)

"""Reading back the tables that were printed or typeset, as a row of texts for each line."""

import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

_PAGE = r"\documentclass[11pt]{article}\usepackage{booktabs}\textwidth=16cm\textheight=22cm\hfuzz=0pt"


def read_text(text):
    """A cell is what stands under its heading. What is said once above the table is put back in each row."""
    assert max(map(len, text.splitlines())) <= 100
    shared = _shared(text.partition("─")[0])
    parts = []
    for part in text.split("\n\n"):
        lines = [line for line in part.splitlines() if not re.search(r": |95%| split|\?", line)]
        (rule,) = (at for at, line in enumerate(lines) if set(line) == {"─"})
        starts = [heading.start() for heading in re.finditer(r"\S+( \S+)*", lines[rule - 1])]
        cells = [[line[start:stop].strip() for start, stop in pairwise([*starts, None])] for line in lines]
        header = [" ".join(words).strip() for words in zip(*cells[:rule], strict=True)]
        parts.append([shared | dict(zip(header, row, strict=True)) for row in cells[rule + 1 :]])
    return _side_by_side(parts)


def _shared(text):
    return dict(re.findall(r"(?:^|; )([A-Z][\w ]+): ([^;\n]+)", text, re.MULTILINE))


def _side_by_side(parts):
    return [{name: cell for part in same for name, cell in part.items()} for same in zip(*parts, strict=True)]


def read_latex(text):
    """A score is read as `*35.4 [33.0, 37.1] layer 8`, with a star if it is bold."""
    by_header = {}
    for shape, head, body in re.findall(
        r"tabular\}\{@\{\}(\S*)@\{\}\}(.*?)\\midrule(.*?)\\bottomrule", text, re.DOTALL
    ):
        kinds = re.findall(r"r@\{\}l|[lr]", shape)
        header = tuple(_cells(head.strip().splitlines()[-1], kinds))
        rows, shared = by_header.setdefault(header, []), _shared(_plain(head.strip().splitlines()[-2].rstrip("\\")))
        for line in (line for line in body.splitlines() if line.endswith(r"\\")):
            first, *rest = _cells(line, kinds)
            rows.append(shared | dict(zip(header, [first or rows[-1][header[0]], *rest], strict=True)))
    return _side_by_side(by_header.values())


def _cells(line, kinds):
    pieces = iter(re.split(r"(?<!\\)&", line.removesuffix(r"\\")))
    for kind in kinds:
        cell = next(pieces)
        yield _plain(cell + next(pieces) if len(kind) > 1 and "multicolumn" not in cell else cell)


def _plain(source):
    layer = re.search(r"_\{([\d/]+)\}\$", source)
    source = re.sub(r"\$[_^].*?\$", "", source.replace("$-$", "-").replace(r"\textbf", "*"))
    source = source.replace(r"\textless", "<").replace(r"\%", "%").replace(r"\,", " ").replace(r"\allowbreak", "")
    source = re.sub(r"\\(multicolumn|fontsize)\{.*?\}\{(@\{\}|[^}])*\}|\\parbox\[.\]\{.*?\}|\\[a-z]+|[{}]", "", source)
    return " ".join(source.split()) + (f" layer {layer[1]}" if layer else "")


def assert_tables_compile(folder):
    """Each one alone, and one inside a paper's own float, on a page of 16 by 22 cm with nothing sticking out."""
    if not shutil.which("pdflatex"):
        pytest.skip("there is no pdflatex on PATH")
    paths = sorted(folder.resolve().glob("tables/*.tex"))
    alone = "\n".join(rf"\input{{{path}}}\clearpage" for path in paths)
    shortest = min(paths, key=lambda path: path.stat().st_size)
    enclosed = rf"\begin{{table}}\centering\noindent\input{{{shortest}}}\caption{{Mine}}\end{{table}}"
    Path("paper.tex").write_text(rf"{_PAGE}\begin{{document}}{alone}{enclosed}\end{{document}}")
    compiled = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, check=False)
    log = Path("paper.log").read_text("latin-1")
    assert compiled.returncode == 0, log[-1000:]
    problems = re.findall(r".*(?:Overfull|Float too large|multiply defined).*", log)
    assert not problems, problems
    assert Path("paper.aux").read_text("latin-1").count(r"\contentsline {table}") > len(paths)

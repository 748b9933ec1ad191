"""What the calls return, so that a notebook shows it well. Each is also the plain type that it stands for."""

from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from probestore.core.resources.display_names import names_in
from probestore.declarations.declaration import Declaration
from probestore.reports import facts, tables, warnings
from probestore.reports.folder import PAGE

# Path itself can be subclassed only from Python 3.12 on.
if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())


class Page(_Path):
    """The report's path."""

    def _repr_html_(self) -> str | None:
        if self.name != PAGE or not self.is_file():  # A path that was made from this one has its class.
            return None
        # Without a base, the page's links to its own sections would lead to the notebook's address.
        page = self.read_text("utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        frame = 'sandbox="allow-scripts allow-downloads" width="100%" height="800"'
        return f'<iframe {frame} srcdoc="{escape(page)}"></iframe>'


class BestRows(dict[str, pd.DataFrame]):
    """By task, the rows of its best layers."""

    shown: list[tuple[pd.DataFrame, Declaration]]  # For each task's table.
    root: Path  # The store's.

    def _repr_html_(self) -> str:
        with names_in(self.root):
            return "".join(_summed_up(rows, declaration) for rows, declaration in self.shown)


def _summed_up(rows: pd.DataFrame, declaration: Declaration) -> str:
    pooling = facts.only_pooling(rows)
    scope = (f", {pooling} pooling" if pooling else "") + facts.scope(rows)
    heading = f"<p><b>{escape(facts.subject(rows, declaration))}</b>{escape(scope)}</p>"
    kinds = warnings.grouped(warnings.in_results(rows, declaration))
    notices = "".join(f"<li>{escape(str(alike))}</li>" for alike in kinds)
    table = tables.summary(rows, declaration).map(str).to_html(index=False)
    # The class keeps Jupyter from reading a $ in the user's text as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table}<ul>{notices}</ul></div>'

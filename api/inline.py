"""Return values that a notebook shows well: the report's path, and the best rows of `analyse`.

Each subclasses the plain type that it stands for, and adds `_repr_html_`, which Jupyter calls to display a value.
A task's *best rows* are its scores at its best layer. Its `Declaration` says which metrics it has and how to show them.
"""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from probestore.core.resources.display_names import use_display_names
from probestore.declarations.declaration import Declaration
from probestore.reports import figure_facts, tables, warning_groups
from probestore.reports.folder import PAGE
from probestore.reports.probe_scores import with_probe_scores
from probestore.store.query import Reader

# Path itself can be subclassed only from Python 3.12 on.
if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())


class Page(_Path):
    """The path of a report's page. A notebook shows the page itself, in a frame."""

    def _repr_html_(self) -> str | None:
        if self.name != PAGE or not self.is_file():  # `page.parent` and the like are Pages too.
            return None
        # Without a base, the page's links to its own sections would lead to the notebook's address.
        page = self.read_text("utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        frame = 'sandbox="allow-scripts allow-downloads" width="100%" height="800"'
        return f'<iframe {frame} srcdoc="{escape(page)}"></iframe>'


class BestRows(dict[str, pd.DataFrame]):
    """For each task, the rows of its best layers. A notebook shows them as tables, with their warnings."""

    _tables: list[tuple[pd.DataFrame, Declaration]]  # Each task's rows as they are displayed.
    _store_path: Path

    @classmethod
    def read(cls, rows_by_task: Mapping[str, pd.DataFrame], reader: Reader) -> "BestRows":
        """Wrap the rows, and read now whatever else their tables need, since the store may change later."""
        best_rows = cls(rows_by_task)
        best_rows._store_path = reader.path
        best_rows._tables = []
        for task, rows in rows_by_task.items():
            # Some analyses, such as erasure, are shown with the ordinary probe's score beside their own.
            best_rows._tables.append(with_probe_scores(reader, rows, reader.declaration(task)))
        return best_rows

    def _repr_html_(self) -> str:
        with use_display_names(self._store_path):
            return "".join(_task_as_html(rows, declaration) for rows, declaration in self._tables)


def _task_as_html(rows: pd.DataFrame, declaration: Declaration) -> str:
    """Return a heading, a summary table and a list of warnings for one task."""
    pooling = figure_facts.find_only_pooling(rows)
    summary = tables.summary_table(rows, declaration)
    scope = figure_facts.describe_scope(rows, [summary])
    if pooling:
        scope = f", {pooling} pooling{scope}"
    heading = f"<p><b>{escape(figure_facts.describe_task(rows, declaration))}</b>{escape(scope)}</p>"
    groups = warning_groups.group_warnings(warning_groups.list_result_warnings(rows, declaration))
    warning_items = "".join(f"<li>{escape(str(group))}</li>" for group in groups)
    table = summary.map(str).to_html(index=False)
    # The class keeps Jupyter from reading a $ in the user's text as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table}<ul>{warning_items}</ul></div>'

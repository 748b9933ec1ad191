"""Lay results out as tables for reading.

Each function returns a DataFrame whose cells are text or objects such as `Score`. `reports/formats/` then writes it as
HTML, LaTeX, CSV or terminal text.
"""

from probestore.reports.tables.comparisons import comparison_table
from probestore.reports.tables.coverage_tables import coverage_counts_table, seen_and_unseen_table
from probestore.reports.tables.grids import across_tasks_table, grid_table
from probestore.reports.tables.long_tables import breakdown_table, details_table, distinct_rows_table, summary_table

__all__ = [
    "across_tasks_table",
    "breakdown_table",
    "comparison_table",
    "coverage_counts_table",
    "details_table",
    "distinct_rows_table",
    "grid_table",
    "seen_and_unseen_table",
    "summary_table",
]

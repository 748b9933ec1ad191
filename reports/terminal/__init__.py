"""Print what each command returns. `cli.py` calls these functions.

Tables go to standard output, and notes and warnings to standard error. Throughout, `form` is the value of `--format`:
"table", "latex", "csv" or "json". `everything` is that of `--all`. Without it, a task gets about 40 lines at most.
"""

from probestore.reports.terminal.answers import show_answers, show_findings, show_likelihood, show_steering
from probestore.reports.terminal.dry_runs import show_plan
from probestore.reports.terminal.queried_scores import show_comparison, show_results, show_unstored
from probestore.reports.terminal.store_listings import show_coverage, show_damage, show_sizes, show_store

__all__ = [
    "show_answers",
    "show_comparison",
    "show_coverage",
    "show_damage",
    "show_findings",
    "show_likelihood",
    "show_plan",
    "show_results",
    "show_sizes",
    "show_steering",
    "show_store",
    "show_unstored",
]

"""Write a table as CSV, JSON, LaTeX, HTML or terminal text.

Every format escapes the text in cells, so that a user's data is never run as markup, a command or a formula.
"""

from probestore.reports.formats.data import to_csv, to_json
from probestore.reports.formats.latex import to_latex
from probestore.reports.formats.plain_text import to_text

__all__ = ["to_csv", "to_json", "to_latex", "to_text"]

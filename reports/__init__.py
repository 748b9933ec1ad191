"""Turn stored results into charts, tables, terminal output and an HTML report. Nothing here trains or scores.

A report starts in `publishing.py`. `outline.py` builds its content, for which `views/` chooses the figures, `charts/`
draws them and `tables/` lays out the tables. `page.py` and `exports.py` turn the content into files.
"""

"""The report's first screen: for each task, what was asked, the answer in words, and small curves by layer.

`analysis/comparison/` decides which scores can be compared, and tests them. This folder only shows the outcome.

- `leaderboards.py` gathers one task's scores and tests, and `section.py` assembles the screen.
- `picture.py` and `tiles.py` prepare a leaderboard's curves and grid.
- The modules whose names end in `_sentences` write the answers. Each has its templates at its top, as whole sentences.
"""

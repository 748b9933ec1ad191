"""The report's first screen: one picture of the best scores, what the paired tests say of them, and the warnings.

`analysis/comparison/` decides which scores can be compared, and tests them. This folder only shows the outcome.
"""

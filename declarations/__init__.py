"""Plain data that describes an analysis: its dimensions, metrics, kinds of warning and report views.

An analysis's `Declaration` is stored with its results. Queries, tables and reports follow it, so they need no code
that is specific to one analysis. The names of the classes and fields in this package are written to stores, and must
not change.
"""

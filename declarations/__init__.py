"""Plain data that describes an analysis: its dimensions, metrics, kinds of warning and report views.

An analysis's `Declaration` is stored with its results. Queries, tables and reports follow it, so they need no code
that is specific to one analysis. The names of the classes and fields in this package are written to stores, and must
not change.

A *store* is the folder that holds hidden states and results. A *dimension* is a column, such as the model, that tells
results apart. A *view* is a request for a kind of figure.
"""

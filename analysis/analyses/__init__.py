"""The built-in analyses, one to a file. `built_in.py` lists them.

Each is a subclass of `Analysis`, in `analysis/base.py`, which explains the class attributes. The first paragraph of an
analysis's docstring is stored with its results, and shown to readers of the report.
"""

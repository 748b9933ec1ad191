"""Study files that make a store's results again, written from what its cells and its settings recorded."""

from probestore.analysis.redoing.merging import study_files

__all__ = ["study_files"]

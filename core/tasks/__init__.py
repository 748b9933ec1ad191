"""Probing tasks: the units that they label (such as words), their metrics, and the uncertainty of their scores."""

"""Probing tasks: the units that they label, their metrics, and the uncertainty of their scores."""

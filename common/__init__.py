"""Helpers that every other folder may use. They know nothing of stores, models or studies."""

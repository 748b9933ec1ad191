"""Divide a corpus into train, dev and test, and make any of these splits that it lacks."""

"""Stored hidden states, in groups of one model on one split: their description, Zarr arrays and resumable writing."""

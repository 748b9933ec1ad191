"""Stored results of analyses: what identifies them, their folders and notes, and the analyses' declarations."""

"""Dividing a corpus into train, dev and test."""

"""Turning text into subwords, and finding the subwords of each word."""

"""Paired comparisons of stored scores: who meets whom, at which layers, and how surely one is ahead."""

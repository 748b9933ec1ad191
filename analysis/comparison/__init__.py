"""Paired comparisons of stored scores: who meets whom, at which layers, and how surely one is ahead.

An `Entrant` is one model's cells, layer by layer, at one place such as a language. A `Party` is every entrant of the
model, or kind of model, that the user named, and a `Team` is those at one place. For a metric, a team gives a `Side`:
one cell of each entrant. A row of `compare` is one side minus another.
"""

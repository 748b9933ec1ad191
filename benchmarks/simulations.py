"""How often intervals hold the truth, and how often a test finds what is not there, on data whose truth is known.

    python benchmarks/simulations.py [NAME …]

Each simulation imports made-up vectors into a store of its own, and runs the public calls on them with their defaults.
"""

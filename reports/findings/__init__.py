"""The report's first screen: one picture of the best scores, what the paired tests say of them, and the warnings."""

"""Vectors that were made elsewhere: reading them, matching them to a corpus, and storing them like a model's."""

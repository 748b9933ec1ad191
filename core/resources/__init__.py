"""Facts about corpora, languages and models. Nothing here loads a model."""

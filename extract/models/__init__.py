"""Everything that turns text into vectors. torch is imported only once a model is needed."""

"""Running a loaded network in batches, and pooling its hidden states."""

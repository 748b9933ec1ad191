"""Reading corpora and running models."""

"""Planning and running the work of a command that runs a model."""

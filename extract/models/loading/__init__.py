"""Finding a checkpoint, and loading its configuration and weights."""

"""From `--data` to tables of words and sentences."""

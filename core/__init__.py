"""What every stage agrees on: the settings of a study, the probing tasks, and facts about corpora and models."""

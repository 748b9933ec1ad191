"""What to run: the declared settings, study files, and the registry of analyses."""

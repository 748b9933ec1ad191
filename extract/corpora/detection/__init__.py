"""Working out what each column of a file holds, from its name or its values."""

"""What analyses read from the store: hidden states as arrays, with their text, labels and warnings."""

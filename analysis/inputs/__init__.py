"""What analyses read: stored vectors as arrays, with their text, labels and warnings."""

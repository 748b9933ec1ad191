"""Results: their keys, folders and notes, and the declarations of the analyses that made them."""

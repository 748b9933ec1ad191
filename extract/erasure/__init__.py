"""Erasing a word label from one layer, and measuring what that costs the language model."""

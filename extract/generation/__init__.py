"""`generate`: sampling continuations of prompts."""

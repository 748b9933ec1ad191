"""The disk format, as specified in docs/store-format.md. It knows no task and no model family."""

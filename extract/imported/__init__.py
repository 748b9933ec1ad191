"""The `import-vectors` command: store vectors that were made elsewhere, so that they are analysed like a model's.

`importing.py` is the entry point. Each format has a class that follows the protocol in `vector_source.py`.
"""

"""The store: the folder on disk that holds hidden states, their text and labels, and the results of analyses.

docs/store-format.md describes the files. The other stages may import only these modules, which import-linter checks:

- `repository`: `Repository`, the one class through which a store is read and written.
- `records`: the plain types that `Repository` takes and returns. Start there for the store's terms.
- `query`: tables and arrays for users, and the rule for choosing the best layer.
- `maintenance`: the commands that verify, copy, restore and delete.
- `hashing`: the hashes that stored names are made of.
- `files`: every call to the file system.
"""

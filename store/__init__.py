"""The store on disk. The other stages import only these of its modules, which import-linter holds them to.

- `repository`: `Repository`, the one class through which a store is read and written.
- `records`: the plain types that it takes and gives.
- `query`: tables and arrays for users, and the rule for the best layer.
- `maintenance`: the commands that verify, copy, restore and delete.
- `hashing`: the hashes that addresses are made of.
- `files`: every call to the file system.
"""

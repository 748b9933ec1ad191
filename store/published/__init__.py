"""A *publication*: a store at an address such as `s3://bucket/study`, packed into few files and only ever read.

- `opening.py` tells an address from a folder.
- `transport.py` moves bytes to and from the address.
- `bundles.py` has the format of the index, which says where each of the store's files is.
- `publication.py` reads files through that index, and `published_paths.py` lets the rest of the store name them.
- `packing.py` writes the packs and the index.
"""

"""The commands that look after a store: `verify`, `copy`, `restore`, `remove` and `prune`."""

from probestore.store.maintenance.copying import copy
from probestore.store.maintenance.parts import select_part
from probestore.store.maintenance.removal import discard_vectors, prune, prune_vectors, remove
from probestore.store.maintenance.restoring import restore
from probestore.store.maintenance.uploading import upload
from probestore.store.maintenance.verification import verify

__all__ = ["copy", "discard_vectors", "prune", "prune_vectors", "remove", "restore", "select_part", "upload", "verify"]

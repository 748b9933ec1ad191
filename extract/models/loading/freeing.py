"""Giving back the memory of networks that are done with. Hooks tie a network in cycles, so it does not go by itself."""

import gc
from typing import Any
from weakref import WeakSet

from probestore.extract import libraries

_networks: WeakSet[Any] = WeakSet()


def track(network: Any) -> None:
    """Note a network that has been loaded, so that it is freed by the end of the call at the latest."""
    _networks.add(network)
    libraries.afterwards(free_networks)


def free_networks() -> None:
    """Free each network that nothing uses any more. Collecting garbage is slow, so it is done only if one is left."""
    if _networks:
        gc.collect()


def dismantle(network: Any) -> None:
    """Free a network that will not run again, at once and with no collection."""
    _networks.discard(network)
    for module in list(network.modules()):
        vars(module).clear()

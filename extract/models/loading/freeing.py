"""Gives back the memory of networks (loaded torch models) that are no longer needed.

Hooks tie a network into reference cycles, so dropping the last reference does not free it. Without these functions,
the next model would load while the last one still filled the device.
"""

import gc
from typing import Any
from weakref import WeakSet

from probestore.extract import libraries

_live_networks: WeakSet[Any] = WeakSet()


def track(network: Any) -> None:
    """Note a network that has been loaded, so that it is freed by the end of the user's command at the latest."""
    _live_networks.add(network)
    libraries.when_call_ends(free_networks)


def free_networks() -> None:
    """Free each network that nothing uses any more. Collecting garbage is slow, so it is skipped if none is alive."""
    if _live_networks:
        gc.collect()


def dismantle(network: Any) -> None:
    """Free a network at once, with no garbage collection, by emptying its modules. It can never run again."""
    import torch
    from accelerate.hooks import remove_hook_from_module

    _live_networks.discard(network)
    for module in list(network.modules()):
        contents = [*module.children(), *module.parameters(False), *module.buffers(False), *vars(module).values()]
        if any(isinstance(content, torch.Tensor | torch.nn.Module) for content in contents):
            vars(module).clear()
        else:  # Later networks may use this very module, as every XLM shares one GELU.
            remove_hook_from_module(module)

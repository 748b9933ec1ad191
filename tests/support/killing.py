"""Running a public call in a process of its own, and killing it."""

import gc
import os
import signal
import time
from contextlib import suppress

from forking import CONTEXT

from probestore import api


def _call(name, settings, largest_file):
    os.setsid()
    gc.freeze()  # Or each collection would go through every object of the preloaded libraries.
    if largest_file:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    (name if callable(name) else getattr(api, name))(**settings)


def start(name, largest_file=None, **settings):
    """Fork a process with the libraries loaded, so that a kill lands in the work and not in an import."""
    process = CONTEXT.Process(target=_call, args=(name, settings, largest_file))
    process.start()
    return process


def wait_for(process, path):
    while process.is_alive() and not path.exists():
        time.sleep(0.005)
    return time.monotonic()


def kill(process, number=signal.SIGKILL):
    """Signal the process and the workers that it started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)
    process.join()
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)

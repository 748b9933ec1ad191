"""Start processes by forking a server that has the libraries loaded, which saves seconds of importing in each.

A forked process has the environment variables that the server started with, and has torch loaded. A test of what a
process imports or reads from its environment needs a fresh one, such as `made.command` starts.
"""

import multiprocessing

import dask
from distributed.utils import get_mp_context

DASK_START_METHOD = "distributed.worker.multiprocessing-method"
_PRELOADED = [
    "distributed.cli.dask_scheduler",
    "distributed.cli.dask_worker",
    "iso639",
    "probestore.analysis.analyses.probing",
    "probestore.analysis.engine.dask_workers",
    "probestore.api",
    "probestore.extract.jobs.extraction",
    "probestore.store.vectors.arrays",
    "sklearn.neural_network",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bert.modeling_bert",
]

# Dask names its own modules to preload when it is first asked for the server. Asking now lets ours replace them.
with dask.config.set({DASK_START_METHOD: "forkserver"}):
    get_mp_context()
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(_PRELOADED)

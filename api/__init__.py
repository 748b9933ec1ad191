"""One call for each command, and `embed`.

Keywords work in the singular and the plural, and take one value or many. A mistake in the input raises
`probestore.ProbestoreError`. Messages go through the `probestore` logger.
"""

from probestore.api.model_commands import erase, finetune, generate, likelihood, steer
from probestore.api.prediction import predict
from probestore.api.reading import compare, info, report, results
from probestore.api.running import analyse, audit, coverage, extract
from probestore.api.upkeep import copy, prune, remove, restore, verify
from probestore.api.vectors import embed, import_vectors
from probestore.api.whole_study import run

__all__ = [
    "analyse",
    "audit",
    "compare",
    "copy",
    "coverage",
    "embed",
    "erase",
    "extract",
    "finetune",
    "generate",
    "import_vectors",
    "info",
    "likelihood",
    "predict",
    "prune",
    "remove",
    "report",
    "restore",
    "results",
    "run",
    "steer",
    "verify",
]

"""Turns stored hidden states and predictions into scores. This module exports what an analysis of your own needs.

docs/own-analysis.md shows how to write one. scikit-learn and Dask are imported only if there is work to do.
"""

from probestore.analysis.base import Analysis
from probestore.analysis.best import Best, BestOnDev, Highest, LastLayer
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.layer import StoredLayer
from probestore.core.settings.declaring import Setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.metrics import ratio, share
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, POOLING, Dimension
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import Breakdown, Intervals, LayerCurves, Summary
from probestore.store.records import Slot

__all__ = [
    "CORPUS",
    "LANGUAGE",
    "LAYER",
    "MODEL",
    "POOLING",
    "Analysis",
    "Best",
    "BestOnDev",
    "Breakdown",
    "CautionKind",
    "Dimension",
    "Estimate",
    "Finding",
    "Highest",
    "Intervals",
    "LastLayer",
    "LayerCurves",
    "Metric",
    "Needs",
    "Output",
    "Selection",
    "Setting",
    "Slot",
    "StoredLayer",
    "Summary",
    "Work",
    "ratio",
    "share",
]

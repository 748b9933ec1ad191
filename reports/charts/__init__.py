"""A function for each kind of figure. Each takes a table from the store, and returns an Altair chart.

Save a chart with its `save` method, as in `chart.save("accuracy.pdf")`, or show it in a notebook.
"""

from probestore.reports.charts.arcs import tree_arcs
from probestore.reports.charts.coverage_charts import coverage_map, family_tree
from probestore.reports.charts.curves import beside_probe, layer_curves, mean_curves
from probestore.reports.charts.interval_charts import generation_shares, intervals
from probestore.reports.charts.matrices import cluster_confusion, confusion, layer_map, layer_pairs, transfer_matrix
from probestore.reports.charts.projections import umap_grid, umap_points
from probestore.reports.charts.regression import predicted_against_true
from probestore.reports.charts.size_curves import learning_curves
from probestore.reports.charts.steps import step_curves, step_map

__all__ = [
    "beside_probe",
    "cluster_confusion",
    "confusion",
    "coverage_map",
    "family_tree",
    "generation_shares",
    "intervals",
    "layer_curves",
    "layer_map",
    "layer_pairs",
    "learning_curves",
    "mean_curves",
    "predicted_against_true",
    "step_curves",
    "step_map",
    "transfer_matrix",
    "tree_arcs",
    "umap_grid",
    "umap_points",
]

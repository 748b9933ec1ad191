"""Reading a store for users: tables of scores and predictions, arrays of hidden states, and the best layer.

A store is the folder of vectors and results. `Reader` has the queries that users make. The other names are the steps of
those queries, which analyses and reports share so that they choose the same layer and give the same warnings.
"""

from probestore.store.name_lookup import Where, accepted_values, has_condition
from probestore.store.query.audit_rows import figure_rows, figure_warnings, token_figures, vector_warnings
from probestore.store.query.best_layer import (
    Candidates,
    Choice,
    best_results,
    choose_by_metric,
    choose_by_ranks,
    choose_by_rule,
    group_candidates,
    group_into_curves,
    ranking_metric,
)
from probestore.store.query.comparability import find_comparability_warnings
from probestore.store.query.labelled_arrays import labelled_array
from probestore.store.query.prediction_counts import read_confusion, read_errors, read_pairs, read_split
from probestore.store.query.reader import Reader
from probestore.store.query.score_tables import method_version_warning, score_table, tidy, warn_of_other_methods
from probestore.store.query.vector_queries import mean_vector, usual_pooling
from probestore.store.results.fold_layers import FOLD_LAYERS, choose_for_each_fold, is_mixture, layers_in, mixed_result
from probestore.store.results.score_columns import DESCRIPTIVE
from probestore.store.vectors.groups import warn_of_outdated

__all__ = [
    "DESCRIPTIVE",
    "FOLD_LAYERS",
    "Candidates",
    "Choice",
    "Reader",
    "Where",
    "accepted_values",
    "best_results",
    "choose_by_metric",
    "choose_by_ranks",
    "choose_by_rule",
    "choose_for_each_fold",
    "figure_rows",
    "figure_warnings",
    "find_comparability_warnings",
    "group_candidates",
    "group_into_curves",
    "has_condition",
    "is_mixture",
    "labelled_array",
    "layers_in",
    "mean_vector",
    "method_version_warning",
    "mixed_result",
    "ranking_metric",
    "read_confusion",
    "read_errors",
    "read_pairs",
    "read_split",
    "score_table",
    "tidy",
    "token_figures",
    "usual_pooling",
    "vector_warnings",
    "warn_of_other_methods",
    "warn_of_outdated",
]

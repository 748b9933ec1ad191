"""Reading a store for users: tables of scores and predictions, arrays of hidden states, and the best layer.

`Reader` has the queries that users make. The other names are the steps of those queries, which analyses and reports
share so that they choose the same layer and give the same warnings.
"""

from probestore.store.name_lookup import Where, is_named, wanted_values
from probestore.store.query.audit_rows import figure_cautions, figure_rows, token_figures, vector_cautions
from probestore.store.query.best_layer import (
    Candidates,
    Choice,
    best_results,
    by_metric,
    by_ranks,
    by_rule,
    candidates,
    curves,
    ranked_by,
)
from probestore.store.query.comparability import unlike_runs
from probestore.store.query.labelled_arrays import labelled_array
from probestore.store.query.prediction_counts import read_confusion, read_errors, read_pairs, read_split
from probestore.store.query.reader import Reader
from probestore.store.query.score_tables import method_caution, score_table, tidy, warn_of_other_methods
from probestore.store.query.vector_queries import usual_pooling
from probestore.store.results.fold_layers import FOLD_LAYERS, chosen_by_folds, is_mixture, layers_in, mixed_result
from probestore.store.results.score_columns import DESCRIPTIVE
from probestore.store.vectors.groups import warn_of_outdated

__all__ = [
    "DESCRIPTIVE",
    "FOLD_LAYERS",
    "Candidates",
    "Choice",
    "Reader",
    "Where",
    "best_results",
    "by_metric",
    "by_ranks",
    "by_rule",
    "candidates",
    "chosen_by_folds",
    "curves",
    "figure_cautions",
    "figure_rows",
    "is_mixture",
    "is_named",
    "labelled_array",
    "layers_in",
    "method_caution",
    "mixed_result",
    "ranked_by",
    "read_confusion",
    "read_errors",
    "read_pairs",
    "read_split",
    "score_table",
    "tidy",
    "token_figures",
    "unlike_runs",
    "usual_pooling",
    "vector_cautions",
    "wanted_values",
    "warn_of_other_methods",
    "warn_of_outdated",
]

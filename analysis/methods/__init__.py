"""The numerical methods behind the analyses: arrays in, numbers out, with no store and no Dask.

The names exported here are public, for users who have vectors of their own.
"""

from probestore.analysis.methods.controls import control_labels
from probestore.analysis.methods.description_length import online_code
from probestore.analysis.methods.kmeans import Matching, match_clusters
from probestore.analysis.methods.neighbours import Retrieved, retrieve
from probestore.analysis.methods.training import Probe, TrainedProbe, train_probe

__all__ = [
    "Matching",
    "Probe",
    "Retrieved",
    "TrainedProbe",
    "control_labels",
    "match_clusters",
    "online_code",
    "retrieve",
    "train_probe",
]

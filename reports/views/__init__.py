"""Drawing each kind of view that `declarations/views.py` describes. Importing a file here registers its views."""

from probestore.reports.views import beside, clusters, details, figures, maps, predictions, scores, text, umap  # noqa: F401
from probestore.reports.views.shown import Shown, draw

__all__ = ["Shown", "draw"]

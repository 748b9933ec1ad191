"""Drawing each kind of view that `declarations/views.py` describes. Importing a file here registers its views."""

from probestore.reports.views import (
    audit_views,  # noqa: F401
    beside,  # noqa: F401
    clusters,  # noqa: F401
    details,  # noqa: F401
    generation_views,  # noqa: F401
    maps,  # noqa: F401
    prediction_views,  # noqa: F401
    score_views,  # noqa: F401
    umap,  # noqa: F401
)
from probestore.reports.views.shown import Shown, draw

__all__ = ["Shown", "draw"]

"""Build a report's blocks for each kind of view that `declarations/views.py` describes.

`build_blocks` dispatches on the view's class. Each module that is imported here registers its own functions with it.

A *view* is an analysis's request for a kind of figure. A *block* is one numbered figure of the report.
"""

from probestore.reports.views import (
    audit_views,  # noqa: F401
    baseline_views,  # noqa: F401
    beside,  # noqa: F401
    clusters,  # noqa: F401
    details,  # noqa: F401
    generation_views,  # noqa: F401
    maps,  # noqa: F401
    prediction_views,  # noqa: F401
    score_views,  # noqa: F401
    umap,  # noqa: F401
)
from probestore.reports.views.view_inputs import ViewInputs, build_blocks

__all__ = ["ViewInputs", "build_blocks"]

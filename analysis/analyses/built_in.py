"""The list of built-in analyses. A new one gets a file in this folder, and a line here."""

from collections.abc import Sequence

from probestore.analysis.analyses.audit import Audit
from probestore.analysis.analyses.conditional import Conditional
from probestore.analysis.analyses.coverage import Coverage
from probestore.analysis.analyses.erasure import Erasure
from probestore.analysis.analyses.finetune import Finetune
from probestore.analysis.analyses.generation import Generation
from probestore.analysis.analyses.language import LanguageIdentity
from probestore.analysis.analyses.likelihood import Likelihood
from probestore.analysis.analyses.mdl import DescriptionLength
from probestore.analysis.analyses.minimal_pairs import MinimalPairs
from probestore.analysis.analyses.morphology import Morphology
from probestore.analysis.analyses.pooling import Poolings
from probestore.analysis.analyses.probing import Probing
from probestore.analysis.analyses.retrieval import Retrieval
from probestore.analysis.analyses.similarity import Similarity
from probestore.analysis.analyses.steering import Steering
from probestore.analysis.analyses.transfer import Transfer
from probestore.analysis.analyses.tree import Tree
from probestore.analysis.base import Analysis
from probestore.core.tasks import probing_tasks
from probestore.core.tasks.probing_tasks import Task

_CLASSES: tuple[type[Analysis], ...] = (
    Audit,
    Conditional,
    Coverage,
    Erasure,
    Finetune,
    Generation,
    LanguageIdentity,
    Likelihood,
    DescriptionLength,
    MinimalPairs,
    Morphology,
    Poolings,
    Probing,
    Retrieval,
    Similarity,
    Steering,
    Transfer,
    Tree,
)


def built_in_analyses(user_tasks: Sequence[Task]) -> list[Analysis]:
    """Return each built-in analysis with its default settings.

    A class can give several: `Probing` gives one for each probing task, including `user_tasks`, which the user defined.
    """
    tasks_by_name = {task.name: task for task in (*probing_tasks.BUILT_IN, *user_tasks)}
    tasks = list(tasks_by_name.values())
    analyses = []
    for analysis_class in _CLASSES:
        analyses += analysis_class.offered(tasks)
    return analyses

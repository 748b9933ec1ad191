"""The first step of `analyse`: asks each of a study's analyses what work it needs, and checks the answers.

Nothing is computed or written here. `analysing.py` runs the plans. A `Selection` is what the store holds of one corpus,
narrowed to the models, languages and layers that were asked for.

- A *study* is a run's settings.
- A *group* is one model's stored vectors for one split.
- A *result*, or *cell*, is a folder of tables in the store. Its `slot` is its key (model, language, layer and so on),
  and its `address` is a hash of all that determines it.
- A result's `inputs` are the fingerprints (hashes) of the labels and the groups that it reads.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from probestore.analysis.base import Analysis
from probestore.analysis.engine.selection import Selection, group_by
from probestore.analysis.engine.work import Work
from probestore.common.errors import ProbestoreError, join_names
from probestore.core.settings.study import Study
from probestore.store.records import SAMPLED, SCORES, Group, Result
from probestore.store.repository import Repository

_MOST_SPLITS_NAMED = 3


@dataclass(frozen=True)
class Plan:
    """All the work that one analysis needs on one corpus, whether or not the store has its results already."""

    analysis: Analysis
    work: list[Work]

    @property
    def results(self) -> list[Result]:
        """The results of the plan's own work, without those of any other work that must run first."""
        results: list[Result] = []
        for work in self.work:
            results += work.cells
        return results

    @property
    def scores(self) -> list[Result]:
        """The results that hold this analysis's scores, and not its stored predictions or another analysis's results.

        `SAMPLED` marks the scores of probes that were trained on a sample of train.
        """
        return [
            result for result in self.results if result.task == self.analysis.name and result.part in (SCORES, SAMPLED)
        ]


def all_work(plans: Iterable[Plan]) -> list[Work]:
    work: list[Work] = []
    for plan in plans:
        work += plan.work
    return work


def all_results(plans: Iterable[Plan]) -> list[Result]:
    """Return each result that the plans give or need, once."""
    results_by_address = {}
    for work in all_work(plans):
        for result in work.every_cell():
            results_by_address[result.address] = result
    return list(results_by_address.values())


def plan_study(
    repository: Repository, study: Study, force: bool, is_wanted: Callable[[Analysis], bool] = lambda analysis: True
) -> tuple[list[Plan], list[str]]:
    """Return the plans that have any work, and a message for each thing that could not be planned.

    `force` allows an analysis to replace results of a later version of itself. `is_wanted` can leave analyses out.
    """
    plans = []
    failures = []
    for corpus in study.chosen_corpora():
        selection = Selection(repository, study, corpus)
        analyses = cast(list[Analysis], study.analyses(corpus)) or _default_analyses(selection)
        for analysis in analyses:
            # Another command runs some analyses, such as `finetune`.
            if analysis.command != "analyse" or not is_wanted(analysis):
                continue
            try:
                plan = _plan_analysis(selection, analysis, force)
            except ProbestoreError as error:
                selection.failures.append(str(error))
                continue
            if plan.work:
                plans.append(plan)
        failures += selection.failures
    _check_for_collisions(plans)
    return plans, failures


def plan_follow_ups(repository: Repository, study: Study, plans: Sequence[Plan]) -> list[Plan]:
    """Return the work that could be planned only after `plans` had run: whatever their `Work.then` gives.

    In a cross-validation, for example, the folds can choose their layers only once every layer is scored.
    """
    selection = Selection(repository, study, study)
    follow_ups = []
    for plan in plans:
        later_work: list[Work] = []
        for work in plan.work:
            if work.then:
                later_work += work.then(selection)
        if later_work:
            follow_ups.append(Plan(plan.analysis, later_work))
    return follow_ups


def later_stored_version(repository: Repository, analysis: Analysis) -> int | None:
    """Return the newest version among an analysis's stored results, if that is later than the analysis's own.

    That happens when a newer release of probestore, or of a plug-in, has written to the store. Otherwise return None.
    """
    # The store also keeps results that it no longer shows, such as replaced ones. Only those that `intact_results`
    # lists count. But `every_result` is quicker, and usually shows that there is no later version at all.
    if all(entry.result.version <= analysis.version for entry in repository.every_result(analysis.name)):
        return None
    newest = max((entry.result.version for entry in repository.intact_results(analysis.name)), default=0)
    return newest if newest > analysis.version else None


def _plan_analysis(selection: Selection, analysis: Analysis, force: bool) -> Plan:
    """Return one analysis's plan. Unless forced, raise if it would replace the results of a later version."""
    later_version = None if force else later_stored_version(selection.repository, analysis)
    if later_version:
        raise ProbestoreError(
            f"The store holds {analysis.name} results of version {later_version}, and this is version "
            f"{analysis.version}. Upgrade it, or pass --force to replace them."
        )
    analysis = analysis.for_selection(selection)  # It may adapt to what is stored, as when the labels are numbers.
    plan = Plan(analysis, list(analysis.plan(selection)))
    return _without_mixed_models(selection, plan)


def _default_analyses(selection: Selection) -> list[Analysis]:
    """Return the analyses to run when no task is named: the default ones that the store has vectors for.

    If there are none, raise the first error that any of them met.
    """
    analyses = []
    errors = []
    for unconfigured in cast(list[Analysis], selection.study.every_analysis()):
        try:
            analysis = selection.study.configured(unconfigured)
            if analysis.runs_by_default(selection):
                analyses.append(analysis)
        except ProbestoreError as error:
            errors.append(error)
    if analyses:
        return analyses
    if errors:
        raise errors[0]
    raise ProbestoreError(
        "The store holds nothing to analyse. Run `probestore extract` first or, if you have, give --task the name of "
        "a column of labels."
    )


def _without_mixed_models(selection: Selection, plan: Plan) -> Plan:
    """Return the plan without the work on any model whose vectors come from several sets of weights.

    For example, train and test may have been extracted from two checkpoints under one name, in a store that does not
    record which weights a name stands for. Each such model adds a message to `selection.failures`.
    """
    inputs: set[str] = set()
    for result in plan.results:
        inputs.update(result.inputs)

    mixed_inputs: set[str] = set()
    for model_groups in group_by(selection.stored(lambda group: group.fingerprint in inputs), "model"):
        versions = group_by(model_groups, "weights")
        if len(versions) > 1:
            splits = "; and in: ".join(_name_splits(groups) for groups in versions)
            selection.failures.append(
                f"The name {model_groups[0].model} stands for different weights in: {splits}. Extract it "
                "again with the weights that you mean, which sets the others aside."
            )
            mixed_inputs.update(group.fingerprint for group in model_groups)
    if not mixed_inputs:
        return plan

    unmixed_work = []
    for work in plan.work:
        if all(mixed_inputs.isdisjoint(result.inputs) for result in work.cells):
            unmixed_work.append(work)
    return Plan(plan.analysis, unmixed_work)


def _name_splits(groups: Sequence[Group]) -> str:
    return join_names((f"{group.corpus} {group.language} {group.split}" for group in groups), _MOST_SPLITS_NAMED)


def _check_for_collisions(plans: Sequence[Plan]) -> None:
    """Raise if two different results are planned under one key. The store would show one and hide the other."""
    analysis_by_key: dict[tuple[str, str], Analysis] = {}
    for plan in plans:
        address_by_key: dict[str, str] = {}
        for result in plan.scores:
            key = result.slot.digest
            if address_by_key.setdefault(key, result.address) != result.address:
                raise ProbestoreError(
                    f"Two results of {result.task} would overwrite each other at "
                    f"{join_names(result.slot.values.values())}. Give their slots a dimension that tells them apart."
                )
            if analysis_by_key.setdefault((plan.analysis.name, key), plan.analysis) != plan.analysis:
                raise ProbestoreError(
                    f"Two analyses named {plan.analysis.name} would overwrite each other's results. Give each its own "
                    "name, or make the setting in which they differ a Dimension."
                )

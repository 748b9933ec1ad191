"""Checks every sentence of a report's findings against `results`. A sentence of an unknown form fails."""

import re
from itertools import chain

import pandas as pd
import pytest
from made import report_of

from probestore import api
from probestore.reports.labels import with_display_names

NUMBER = r"-?\d[\d,]*(?:\.\d+)?"
SCORE = rf"{NUMBER}(?:%| points)?"
WHERE = r"(?: in (?P<places>[^:,]+(?:, [^:,]+)*?))?"
# The metric that each task's findings are about, where it is not the first of `results`.
LEADING = {"finetune": "accuracy", "mdl": "compression", "similarity": "cka"}
LOSSES = ("bits_per_byte",)
DIFFERENCES = {
    "effect": ("erased_loss", "control_loss"),
    "information": ("conditional_bits", "baseline_bits"),
    "selectivity": ("accuracy", "control_accuracy"),
}
# The start of each baseline's metric, by what the sentences call it.
BASELINES = {
    "the control": "control_",
    "lookup": "lookup_",
    "the untrained twin": "untrained_",
    "an untrained BiLSTM": "bilstm_",
    "the majority class": "majority_",
    "a bag of words": "bag_of_words_",
    "a count of character n-grams": "ngram_",
    "a count of byte n-grams": "ngram_",
    "a chain of adjacent words": "adjacent_",
    "a random direction": "random_",
    "the unsteered model": "unsteered_",
    "the best probe": "probe_",
    "chance": "chance_",
}
CHECKS = []


def says(pattern):
    def register(check):
        CHECKS.append((re.compile(pattern), check))
        return check

    return register


def assert_printed(text, value):
    """That a score, as a sentence prints it, is `value` to its last digit."""
    number = re.match(NUMBER, text)[0].replace(",", "")
    scale = 100 if text.endswith(("%", "points")) else 1
    assert float(number) == pytest.approx(scale * value, abs=0.5001 * 10 ** -len(number.partition(".")[2]))


def names(text):
    return re.split(r", | and | or ", text)


class Facts:
    """One answer's rows of `results`. A checkpoint's `name` is its series's."""

    def __init__(self, store, task, heading, tests):
        self.every_layer, self.best = (self._read(store, task, heading, best) for best in (False, True))
        self.metric = LEADING.get(task, self.best["metric"].iloc[0])
        self.sign = -1 if self.metric in LOSSES else 1
        self.scores = self.best[self.best["metric"] == self.metric].dropna(subset="value")
        self.tests = self._narrow(tests[tests["task"] == task], heading) if len(tests) else tests
        # What earlier sentences of the answer were about.
        self.falls_short, self.extremes, self.run, self.series = set(), [], None, None

    def _read(self, store, task, heading, best):
        return self._narrow(api.results(task, store=store, best=best), heading)

    def _narrow(self, rows, heading):
        rows = with_display_names(rows)
        for column in ("other_language", "pivot"):
            if column in rows:
                rows[column] = with_display_names(pd.DataFrame({"language": rows[column]}))["language"]
        for column in rows.filter(["corpus", "feature", "between", "unit", "scoring"]):
            if rows[column].nunique() > 1:
                rows = rows[[f" {value}," in f"{heading}," for value in rows[column].fillna("?")]]
        place = rows["group"] if "group" in rows and rows["group"].notna().any() else rows.get("language", "")
        series = rows["series"].fillna("") if "series" in rows else pd.Series("", rows.index)
        is_checkpoint = (series != "") & (rows.groupby(series)["model"].transform("nunique") > 1)
        series = series.mask(series.isin(rows["model"]), series + " (series)")
        return rows.assign(name=series.where(is_checkpoint, rows["model"]), place=place)

    def select(self, model=None, places=None, **_):
        rows = self.scores
        rows = rows[rows["name"].isin(names(model))] if model else rows
        rows = rows[rows["place"].isin(names(places))] if places else rows
        assert len(rows)
        return rows

    def peaks(self, rows):
        """Each model's or series's best row in each place, the best first."""
        return rows.sort_values("value", key=lambda values: -self.sign * values, kind="stable").drop_duplicates(
            ["name", "place"]
        )

    def beside(self, row, metric):
        rows = self.best[(self.best["model"] == row["model"]) & (self.best["place"] == row["place"])]
        return rows.loc[rows["metric"] == metric, "value"].item()

    def baseline(self, row, called):
        if called == "chance" and "chance_f1" not in set(self.best["metric"]):
            return {"centred_accuracy": 1 / row["n"], "accuracy": 0.5, "compression": 1}[self.metric]
        return self.beside(row, BASELINES[called] + self.metric)

    def lead(self, row, called):
        return row["value"] if self.metric in DIFFERENCES else self.sign * (row["value"] - self.baseline(row, called))

    def p_values(self, kind, rows):
        tests = self.tests[self.tests["test"] == kind] if len(self.tests) else pd.DataFrame(columns=["model", "place"])
        return tests.merge(rows[["model", "place"]])

    def assert_describes(self, text, row):
        first, *others = text.split("; ")
        assert_printed(re.search(rf"(?<![A-Z\d]){SCORE}", first)[0], row["value"])
        if "layer" in row:
            assert first.endswith(f" at layer {row['layer']}")
        if "strength" in row:
            assert f"strength {row['strength']:g} " in first
        if "translation" in first:
            assert f" in {row['pivot']} " in first
        if self.metric in DIFFERENCES:
            for clause, term in zip(others, DIFFERENCES[self.metric], strict=True):
                assert_printed(re.search(SCORE, clause)[0], self.beside(row, term))
            return
        for clause in others:
            called, score = clause.split(" gets ")
            assert_printed(score, self.baseline(row, called))


def assert_bounds(text, p_values):
    _, relation, number = text.split()
    assert p_values.max() < 0.05
    if relation == "=":
        assert_printed(number, p_values.item())
    else:
        assert p_values.max() <= float(number) < p_values.max() + 0.00101


@says(
    rf"For (?P<model>.+?){WHERE}, the score(?: at the best step)? "
    r"is (?P<how>no|not clearly) better than (?P<called>.+)\."
)
def _(facts, how, called, **where):
    for _, row in facts.peaks(facts.select(**where)).iterrows():
        assert (facts.lead(row, called) > 0) == (how == "not clearly")
        tests = facts.p_values("baseline", row.to_frame().T)
        if how == "not clearly" and len(tests) and called != "chance":
            assert tests["p_holm"].fillna(1).max() >= 0.05
        facts.falls_short.add(row.name)


@says(rf"For (?P<model>.+?){WHERE}, (?P<text>.+)\.")
def _(facts, text, **where):
    (row,) = (row for _, row in facts.select(**where).iterrows())
    facts.assert_describes(text, row)


@says(rf"The score is (?P<extreme>highest|lowest){WHERE}(?: \(as in (?P<joint>.+)\))?: (?P<text>.+)\.")
@says(rf"The (?P<joint>joint )?(?P<extreme>highest|lowest) score is that of (?P<model>.+?){WHERE}: (?P<text>.+)\.")
def check_extreme(facts, joint, extreme, text, **where):
    values = facts.peaks(facts.scores)["value"]
    row = facts.peaks(facts.select(**where)).iloc[0]
    assert row["value"] == (values.max() if extreme == "highest" else values.min())
    assert ((values == row["value"]).sum() > 1) == bool(joint)
    if joint and joint != "joint ":
        assert set(facts.select(places=joint)["value"]) == {row["value"]}
    facts.assert_describes(text, row)
    facts.extremes.append(row)


@says(r"Those two have overlapping intervals, so the gap may be chance\.")
def _(facts):
    highest, lowest = facts.extremes
    assert highest["low"] <= lowest["high"]


@says(
    r"(?:Every(?P<other> other)? score(?P<chosen> [a-z' ]+)? beats its baselines|"
    r"The score(?P<only> [a-z' ]+)? beats .+) "
    r"\((?P<p>p .+)\)\."
)
def _(facts, other, chosen, only, p):
    is_about_peaks = (chosen or only) in (" at a series's best step", " in the grid")
    assert is_about_peaks == (len(facts.peaks(facts.scores)) < len(facts.scores))
    assert bool(other) == bool(facts.falls_short)
    rows = facts.peaks(facts.scores).drop(list(facts.falls_short))
    for _, row in rows.iterrows():
        stored = set(facts.best.loc[facts.best["model"] == row["model"], "metric"])
        for called, prefix in BASELINES.items():
            assert prefix + facts.metric not in stored or facts.lead(row, called) > 0
    assert_bounds(p, facts.p_values("baseline", rows)["p_holm"])


@says(
    rf"(?P<top>.+?) (?:leads|has the (?:highest|lowest) .+?){WHERE}, by (?:(?P<least>{NUMBER}) to )?(?P<gap>{SCORE}) "
    r"(?:over|under) (?P<second>.+) \((?:95% interval .+, )?(?P<p>p .+)\)\."
)
def _(facts, top, least, gap, second, p, **where):
    gaps = []
    for _, rows in facts.peaks(facts.select(**where)).groupby("place"):
        assert rows["name"].iloc[0] == top
        assert second in (rows["name"].iloc[1], "the next model")
        gaps.append(abs(rows["value"].iloc[0] - rows["value"].iloc[1]))
    assert_printed(gap, max(gaps))
    assert_printed(re.sub(NUMBER, least, gap) if least else gap, min(gaps))
    assert_bounds(p, facts.p_values("models", facts.select(top, **where))["p_holm"])


@says(
    rf"(?P<top>.+?) (?P<how>scores best|shares the best score){WHERE}, \w+ cannot be told apart from (?P<rivals>.+)\."
)
def _(facts, top, how, rivals, **where):
    for _, rows in facts.peaks(facts.select(**where)).groupby("place"):
        at_top = rows[rows["value"] == rows["value"].iloc[0]]
        assert top in set(at_top["name"])
        assert (len(at_top) > 1) == (how != "scores best")
        tests = facts.p_values("models", at_top)
        named = rows if rivals == "any other" else rows[rows["name"].isin([top, *names(rivals)])]
        assert tests.loc[tests["other_model"].isin(named["model"]), "p_holm"].min() >= 0.05


@says(rf"Only (?P<only>.+) was scored{WHERE}\.")
def _(facts, only, **where):
    assert set(facts.select(**where)["name"]) == {only}


@says(rf"The scores{WHERE} do not rank the models, which differ in .+\.")
def _(facts, **where):
    assert facts.p_values("models", facts.select(**where))["unlike"].str.len().max() > 0


@says(r"A series is ranked at its best step\.")
def _(facts):
    assert len(facts.peaks(facts.scores)) < len(facts.scores)


def warned_of(facts, text):
    """The scores with a warning that reads like `text`, but for its numbers."""
    pattern = ".*".join(map(re.escape, re.split(r"\d[\d,.]*%?(?: to \d[\d,.]*%?)?", text)))
    return facts.scores[facts.scores["warning"].str.contains(pattern)]


@says(r"Warning on (?P<count>\d+) of the (?P<total>\d+) scores: (?P<text>.+)\.")
def _(facts, count, total, text):
    assert (len(warned_of(facts, text)), len(facts.scores)) == (int(count), int(total))


@says(rf"Warning for (?P<model>.+?){WHERE}: (?P<text>.+)\.")
def _(facts, text, **where):
    assert warned_of(facts, text).index.equals(facts.select(**where).index)


@says(rf"(?P<model>.+?) (?:peaks|is lowest){WHERE} at step (?P<step>[\d,]+)(?P<how>, .+ later)?: (?P<text>.+)\.")
def _(facts, how, step, text, **where):
    facts.run = facts.select(**where).sort_values("step")
    peak = facts.peaks(facts.run).iloc[0]
    assert peak["step"] == int(step.replace(",", ""))
    assert ((facts.run["value"] == peak["value"]).sum() > 1) == bool(how)
    facts.assert_describes(text, peak)


@says(
    rf"Its last checkpoint, step (?P<last_step>[\d,]+) \((?P<last>{SCORE})\), (?P<verdict>.+) its first, "
    rf"step (?P<first_step>[\d,]+) \((?P<first>{SCORE})\)(?:, at (?P<p>p .+))?\."
)
def _(facts, verdict, p, **ends):
    for end, position in {"first": 0, "last": -1}.items():
        assert facts.run["step"].iloc[position] == int(ends[f"{end}_step"].replace(",", ""))
        assert_printed(ends[end], facts.run["value"].iloc[position])
    assert_verdict(facts, facts.run, verdict)
    if p:
        assert_bounds(p, facts.p_values("steps", facts.run)["p_holm"])


@says(r"That step is from before the run's training\.")
def _(facts):
    assert facts.peaks(facts.run)["step"].iloc[0] == 0


def assert_verdict(facts, run, verdict):
    gain = facts.sign * (run["value"].iloc[-1] - run["value"].iloc[0])
    tests = facts.p_values("steps", run)
    if tests.empty:
        assert verdict == "could not be tested against"
    elif tests["p_holm"].item() >= 0.05:
        assert verdict == "cannot be told apart from"
    else:
        assert verdict == ("beats" if gain > 0 else "is worse than")


@says(
    r"Between those two, the score (?P<moved>rose|fell) at (?:layers .+, and most at )?layer (?P<layer>\d+), "
    rf"by (?P<gap>{SCORE})\."
)
def _(facts, moved, layer, gap):
    rows = facts.every_layer.query(f"metric == '{facts.metric}' and split == 'test' and layer == {layer}")
    first, last = (rows.merge(facts.run.iloc[[end]][["model", "place"]])["value"].item() for end in (0, -1))
    assert_printed(gap, last - first if moved == "rose" else first - last)


@says(r"Between those two, no layer's score changed clearly\.")
def _(facts):
    assert facts.p_values("layers", facts.run)["p_holm"].min() >= 0.05


@says(rf"(?P<model>.+?) (?:peaks|is lowest) (?:at step|between steps) (?P<steps>[\d,]+(?: and [\d,]+)?){WHERE}\.")
def _(facts, steps, **where):
    facts.series = where["model"]
    peaks = facts.peaks(facts.select(**where).sort_values("step"))["step"]
    assert {peaks.min(), peaks.max()} == {int(step.replace(",", "")) for step in steps.split(" and ")}


@says(rf"Its last checkpoint (?P<verdict>[a-z ]+) its first{WHERE}\.")
def _(facts, verdict, places):
    for _, run in facts.select(facts.series, places).sort_values("step").groupby("place"):
        assert_verdict(facts, run, verdict)


@says(r"Each layer of (?P<model>.+) against the one before, in (?P<language>.+): CKA is (?P<text>.+)\.")
@says(r"(?P<one>.+) against (?P<other>.+) in (?P<within>.+): CKA is (?P<text>.+)\.")
def check_likeness(facts, text, one=None, other=None, within=None, **own_layers):
    sides = own_layers or {"model": one, "other_model": other, "language": within}
    if one in set(facts.best["language"]):
        sides = {"language": one, "other_language": other, "model": within}
    pooling = facts.scores.merge(pd.DataFrame([sides]))["pooling"].item()
    rows = facts.every_layer.merge(pd.DataFrame([sides | {"pooling": pooling, "corresponds": True}]))
    by_layer = rows[rows["metric"] == "cka"].set_index("layer")["value"].dropna()
    text, _, floor = re.sub(r", which is no higher than the untrained twin \((.+)\)", r" gets \1", text).partition(
        " gets "
    )
    extremes = re.findall(rf"(lowest|highest) at layer (\d+) \(({SCORE})\)", text)
    for extreme, layer, score in extremes or [
        ("highest", *re.match(rf"({SCORE}) at layer (\d+)", text).groups()[::-1])
    ]:
        assert by_layer[int(layer)] == (by_layer.max() if extreme == "highest" else by_layer.min())
        assert_printed(score, by_layer[int(layer)])
    if floor:
        assert_printed(floor, rows.query(f"metric == 'untrained_cka' and layer == {layer}")["value"].item())


def check_findings(store, report=None):
    """Check every sentence, and return the sentences by the name of their task."""
    report = report or report_of(store)
    tasks = {section.title: section.name for section in report.sections}
    tests = report.data.get("comparisons", pd.DataFrame())
    sentences_by_task = {}
    for answer in report.sections[0].every_block:
        if not answer.statement:
            continue
        task = tasks[max((title for title in tasks if answer.title.startswith(title)), key=len)]
        facts = Facts(store, task, answer.title, tests)
        for sentence in chain(answer.statement.sentences, *answer.statement.details):
            known = [(match, check) for pattern, check in CHECKS if (match := pattern.fullmatch(sentence))]
            assert known, sentence
            match, check = known[0]
            try:
                check(facts, **match.groupdict())
            except Exception as error:
                raise AssertionError(sentence) from error
            sentences_by_task.setdefault(task, []).append(sentence)
    return sentences_by_task

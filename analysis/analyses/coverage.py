"""Which of the world's languages a model was trained on."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.inputs.atlas import Atlas
from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import warn
from probestore.common.text_columns import commonest_first
from probestore.core.resources.known_corpora import COVERAGE_CREDIT
from probestore.core.resources.languages import branches
from probestore.core.resources.models import Model
from probestore.core.settings.registry import Needs
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import MODEL
from probestore.declarations.views import Maps
from probestore.store.hashing import digest
from probestore.store.records import Part, Slot, StudyRecord, Update
from probestore.store.repository import Repository

# Shapes with no ISO number, and the code under which Glottolog lists their languages.
_UNNUMBERED = {"Somaliland": "SO", "Kosovo": "XK", "N. Cyprus": "CY"}
_COLUMNS = ["model", "language", "name", "coverage", "family", "branch", "region", "countries", "glottocode", "note"]


@dataclass(frozen=True)
class Coverage(Analysis):
    """Which languages each model was trained on, by its makers' list. A list says nothing of how much text."""

    name, title, version, position = "coverage", "Language coverage", 1, 90
    command = "coverage"
    needs = Needs()
    dimensions = (MODEL,)
    metrics = (Metric("languages", headline=True),)
    views = (Maps(),)
    finding = None
    credit = COVERAGE_CREDIT

    def cover(self, atlas: Atlas, models: Sequence[Model], repository: Repository | None) -> dict[str, pd.DataFrame]:
        """The models' tables, end to end. A `repository` keeps them, so that its report needs no download."""
        found = [_tables(atlas, model) for model in models]
        shapes = {"shapes": pd.DataFrame({"topojson": [atlas.shapes]})}
        if repository is not None:
            outlines = Part(self.name, "shapes", self.version).cell(Slot(), settings={"hash": digest(atlas.shapes)})
            scores = [self.scores.cell(Slot(model=model.name), settings=asdict(model.training)) for model in models]
            reason = "it needs only `probestore coverage`, with each model's list of languages"
            with repository.writing(Update(results=[outlines, *scores]), announce=False) as writer:
                writer.prepare()
                writer.declare(self.declaration)
                for result, tables in zip([outlines, *scores], [shapes, *found], strict=True):
                    writer.write(result, tables)
                writer.record_studies([StudyRecord(self.command, [score.address for score in scores], obstacle=reason)])
        return {name: pd.concat([own[name] for own in found], ignore_index=True) for name in found[0]} | shapes


def _tables(atlas: Atlas, model: Model) -> dict[str, pd.DataFrame]:
    """A model's `languages`, their counts (`scores`), `countries` and `tree`."""
    if not model.languages:
        raise ProbestoreError(
            f"No list of languages is known for {model.name}, and no card of it could be read that has one. "
            "Give the list with --trained-on."
        )
    marked = [(code, "seen") for code in model.languages] + [(code, "base-only") for code in model.base_languages]
    placed = [{"model": model.name, "coverage": mark, **atlas.place(code)} for code, mark in marked]
    languages = pd.DataFrame(placed, columns=_COLUMNS).fillna("").astype("str")
    languages = languages.drop_duplicates("language", ignore_index=True)
    if len(lost := languages[languages["family"] == ""]):
        warn(f"{model.name}: these could not be placed in Glottolog: {listing(lost['language'], len(lost))}.")
    seen = languages[languages["coverage"] == "seen"]
    found = {"scores": _counts(seen), "countries": _countries(atlas, seen), "tree": _tree(atlas, seen)}
    return {"languages": languages} | {name: table.assign(model=model.name) for name, table in found.items()}


def _counts(seen: pd.DataFrame) -> pd.DataFrame:
    seen = seen.assign(branch=(seen["family"] + ": " + seen["branch"]).where(seen["branch"] != "", seen["family"]))
    rows = [
        {"label": label or "Not placed", "metric": f"{level}_languages", "value": count}
        for level in ("family", "branch", "region")
        for label, count in commonest_first(seen[level]).items()
    ]
    return pd.DataFrame([{"label": "", "metric": "languages", "value": len(seen)}, *rows]).assign(n=len(seen))


def _countries(atlas: Atlas, seen: pd.DataFrame) -> pd.DataFrame:
    """For each shape: living languages spoken there, and how many of them the model covers."""
    import pycountry

    living = atlas.living[["glottocode", "Macroarea"]].assign(country=atlas.living["countries"].str.split(";"))
    living = living.explode("country").astype("str")
    covered = seen[seen["glottocode"].isin(atlas.living.index)]
    covered = covered[["glottocode", "name"]].assign(country=covered["countries"].str.split()).explode("country")
    rows = []
    for shape in json.loads(atlas.shapes)["objects"]["countries"]["geometries"]:
        name, country = shape["properties"]["name"], pycountry.countries.get(numeric=shape.get("id", ""))
        code = country.alpha_2 if country else _UNNUMBERED.get(name)
        spoken, own = living[living["country"] == code], covered[covered["country"] == code]
        # A standard variety can be listed for a country where its parent language is not.
        total, count = len({*spoken["glottocode"], *own["glottocode"]}), own["glottocode"].nunique()
        african = bool((spoken["Macroarea"] == "Africa").mean() >= 0.5)
        rows.append((name, code or "", african, count, total, count / total if total else None, ", ".join(own["name"])))
    return pd.DataFrame(rows, columns=["country", "code", "in_africa", "covered", "spoken", "share", "names"])


def _tree(atlas: Atlas, seen: pd.DataFrame) -> pd.DataFrame:
    """Each covered family's languages: those that are in, well-known ones that are not, and a count of the rest."""
    inside = seen[seen["family"] != ""]
    # Those with no note first, so that a language is not shown under the name of its dialect.
    known = pd.DataFrame([atlas.place(code) for code in branches()]).sort_values("note", kind="stable")
    outside = known[known["family"].isin(inside["family"]) & ~known["glottocode"].isin(inside["glottocode"])]
    leaves = pd.concat([inside.assign(covered=True), outside.drop_duplicates("glottocode").assign(covered=False)])
    rest = atlas.living[~atlas.living.index.isin(leaves["glottocode"])]["family"].value_counts()
    leaves = leaves.assign(others=leaves["family"].map(rest).fillna(0).astype(int))
    return leaves[["family", "branch", "name", "covered", "others"]].reset_index(drop=True)

"""Language coverage: which of the world's languages a model was trained on, by family, region and country.

`probestore coverage` runs this. It needs no vectors, only each model's list of languages and an `Atlas`, which holds
Glottolog's catalogue of languages and the outlines of countries.

- A language is *seen* if it is on the model's list.
- A *glottocode* is Glottolog's id for a language.
- A *result*, or `cell`, is a folder of tables that `repository` stores. Its `Part` is its kind, and its `Slot` its key.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.inputs.atlas import Atlas
from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import warn
from probestore.common.text_columns import count_commonest_first
from probestore.core.resources.country_codes import LETTERS_BY_NUMBER
from probestore.core.resources.known_corpora import COVERAGE_CREDIT
from probestore.core.resources.language_codes import read_branches
from probestore.core.resources.models import Model
from probestore.core.settings.registry import Needs
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import MODEL
from probestore.declarations.views import Maps
from probestore.store.hashing import digest
from probestore.store.records import Part, Slot, StudyRecord, Update
from probestore.store.repository import Repository

# Outlines that have no ISO number, with the country code under which Glottolog lists their languages.
_UNNUMBERED_COUNTRIES = {"Somaliland": "SO", "Kosovo": "XK", "N. Cyprus": "CY"}
_COLUMNS = ["model", "language", "name", "coverage", "family", "branch", "region", "countries", "glottocode", "note"]


@dataclass(frozen=True)
class Coverage(Analysis):
    """Which languages each model was trained on, by its makers' list. A list says nothing of how much text."""

    name = "coverage"
    title = "Language coverage"
    version = 1  # It rises when the scores change.
    position = 90  # The report's sections are sorted by this.
    command = "coverage"
    needs = Needs()
    methods_text = "Each model's training languages were placed in families and countries with Glottolog."
    dimensions = (MODEL,)
    metrics = (Metric("languages", headline=True),)
    views = (Maps(),)
    finding = None
    credit = COVERAGE_CREDIT

    def tabulate(self, atlas: Atlas, models: Sequence[Model], repository: Repository | None) -> dict[str, pd.DataFrame]:
        """Return the tables of all the models, by name. With a `repository`, store them too, for an offline report."""
        tables_by_model = [_make_tables(atlas, model) for model in models]
        if repository is not None:
            self._store(repository, atlas, models, tables_by_model)
        joined = {}
        for name in tables_by_model[0]:
            joined[name] = pd.concat([tables[name] for tables in tables_by_model], ignore_index=True)
        return joined | _tabulate_shapes(atlas)

    def _store(
        self,
        repository: Repository,
        atlas: Atlas,
        models: Sequence[Model],
        tables_by_model: Sequence[dict[str, pd.DataFrame]],
    ) -> None:
        """Write a result for the countries' outlines, and one for each model."""
        outlines = Part(self.name, "shapes", self.version).cell(Slot(), settings={"hash": digest(atlas.shapes)})
        results = [self.scores.cell(Slot(model=model.name), settings=asdict(model.training)) for model in models]
        # The store can write a study, a TOML file of settings, that repeats a run. `obstacle` tells users why no study
        # can make these results again.
        obstacle = "it needs only `probestore coverage`, with each model's list of languages"
        with repository.writing(Update(results=[outlines, *results]), announce=False) as writer:
            writer.prepare()
            writer.declare(self.declaration)
            writer.write(outlines, _tabulate_shapes(atlas))
            for result, tables in zip(results, tables_by_model, strict=True):
                writer.write(result, tables)
            addresses = [result.address for result in results]
            writer.record_studies([StudyRecord(self.command, addresses, obstacle=obstacle)])


def _tabulate_shapes(atlas: Atlas) -> dict[str, pd.DataFrame]:
    return {"shapes": pd.DataFrame({"topojson": [atlas.shapes]})}


def _make_tables(atlas: Atlas, model: Model) -> dict[str, pd.DataFrame]:
    """Return one model's tables: its `languages`, their counts (`scores`), its `countries` and its family `tree`."""
    languages = _list_languages(atlas, model)
    seen = languages[languages["coverage"] == "seen"]
    return {
        "languages": languages,
        "scores": _count_languages(seen).assign(model=model.name),
        "countries": _count_by_country(atlas, seen).assign(model=model.name),
        "tree": _list_family_members(atlas, seen).assign(model=model.name),
    }


def _list_languages(atlas: Atlas, model: Model) -> pd.DataFrame:
    """Return a row for each of the model's languages, with its place in Glottolog.

    `coverage` is `seen` if the model was trained on the language, and `base-only` if only the model that it was adapted
    from was.
    """
    if not model.languages:
        raise ProbestoreError(
            f"No list of languages is known for {model.name}, and no card of it could be read that has one. "
            "Give the list with --trained-on."
        )
    rows = []
    for coverage, codes in (("seen", model.languages), ("base-only", model.base_languages)):
        for code in codes:
            rows.append({"model": model.name, "coverage": coverage, **atlas.look_up(code)})
    languages = pd.DataFrame(rows, columns=_COLUMNS).fillna("").astype("str")
    languages = languages.drop_duplicates("language", ignore_index=True)
    unplaced = languages.loc[languages["family"] == "", "language"]
    if len(unplaced):
        warn(f"{model.name}: these could not be placed in Glottolog: {join_names(unplaced, len(unplaced))}.")
    return languages


def _count_languages(seen: pd.DataFrame) -> pd.DataFrame:
    """Return how many languages the model saw: in all, and in each family, branch and region."""
    full_branch = seen["family"] + ": " + seen["branch"]
    seen = seen.assign(branch=full_branch.where(seen["branch"] != "", seen["family"]))
    rows = [{"label": "", "metric": "languages", "value": len(seen)}]
    for level in ("family", "branch", "region"):
        for label, count in count_commonest_first(seen[level]).items():
            rows.append({"label": label or "Not placed", "metric": f"{level}_languages", "value": count})
    return pd.DataFrame(rows).assign(n=len(seen))


def _count_by_country(atlas: Atlas, seen: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each country on the map: how many living languages it has, and how many the model saw."""
    # Both tables get a row for each language and country.
    living = atlas.living[["glottocode", "Macroarea"]].assign(country=atlas.living["countries"].str.split(";"))
    living = living.explode("country").astype("str")
    covered = seen[seen["glottocode"].isin(atlas.living.index)]
    covered = covered[["glottocode", "name"]].assign(country=covered["countries"].str.split()).explode("country")

    rows = []
    for shape in json.loads(atlas.shapes)["objects"]["countries"]["geometries"]:
        name = shape["properties"]["name"]
        code = LETTERS_BY_NUMBER.get(shape.get("id", "")) or _UNNUMBERED_COUNTRIES.get(name)
        spoken_here = living[living["country"] == code]
        covered_here = covered[covered["country"] == code]
        # Glottolog can list a language's standard form (a dialect, to Glottolog) for a country where it does not list
        # the language itself. So the model's languages are added in.
        n_spoken = len(set(spoken_here["glottocode"]) | set(covered_here["glottocode"]))
        n_covered = covered_here["glottocode"].nunique()
        share = n_covered / n_spoken if n_spoken else None
        # A country counts as in Africa if at least half of its languages are African.
        in_africa = bool((spoken_here["Macroarea"] == "Africa").mean() >= 0.5)
        rows.append((name, code or "", in_africa, n_covered, n_spoken, share, ", ".join(covered_here["name"])))
    return pd.DataFrame(rows, columns=["country", "code", "in_africa", "covered", "spoken", "share", "names"])


def _list_family_members(atlas: Atlas, seen: pd.DataFrame) -> pd.DataFrame:
    """Return the leaves of the family tree: the languages that the model saw, and their well-known relatives.

    The relatives come from `core/resources/branches.toml`, and `covered` is false for them. `others` counts the
    family's living languages that have no row.
    """
    covered = seen[seen["family"] != ""]
    # A dialect can share its language's glottocode, and then has a `note`. Rows with no note come first, so that
    # `drop_duplicates` keeps the language's own name.
    well_known = pd.DataFrame([atlas.look_up(code) for code in read_branches()]).sort_values("note", kind="stable")
    is_relative = well_known["family"].isin(covered["family"])
    is_covered = well_known["glottocode"].isin(covered["glottocode"])
    relatives = well_known[is_relative & ~is_covered].drop_duplicates("glottocode")
    leaves = pd.concat([covered.assign(covered=True), relatives.assign(covered=False)])

    unlisted = atlas.living[~atlas.living.index.isin(leaves["glottocode"])]
    others_by_family = unlisted["family"].value_counts()
    leaves = leaves.assign(others=leaves["family"].map(others_by_family).fillna(0).astype(int))
    return leaves[["family", "branch", "name", "covered", "others"]].reset_index(drop=True)

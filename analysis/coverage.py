"""Which of the world's languages a model was trained on, by Glottolog."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pycountry

from probestore.errors import ProbestoreError, listing
from probestore.messages import warn
from probestore.store import root as store_root
from probestore.store.cells import Cell
from probestore.store.files import digest
from probestore.studies.languages import branches, display_name, iso_code, variety
from probestore.studies.models import Model

# Glottolog files these as families, though they hold no natural language that is attested.
_NOT_LANGUAGES = ["Bookkeeping", "Unattested", "Unclassifiable", "Artificial Language", "Speech Register"]
# Shapes with no ISO number, and the code under which Glottolog lists their languages.
_UNNUMBERED = {"Somaliland": "SO", "Kosovo": "XK", "N. Cyprus": "CY"}
_COLUMNS = ["model", "language", "name", "coverage", "family", "branch", "region", "countries", "glottocode", "note"]


@dataclass(frozen=True)
class Atlas:
    """Glottolog's languages and dialects by ISO code, the living languages, and the countries' shapes."""

    by_code: pd.DataFrame
    living: pd.DataFrame
    shapes: str

    @classmethod
    def read(cls, glottolog: Path, shapes: Path) -> "Atlas":
        rows = pd.read_csv(glottolog, dtype=str, keep_default_na=False, index_col="ID")
        rows = rows.assign(glottocode=rows["Language_ID"].where(rows["Level"] == "dialect", rows.index))
        parent = rows.reindex(rows["glottocode"]).set_axis(rows.index)
        rows = rows.assign(
            family=rows["Family_ID"].map(rows["Name"]).fillna("Isolate"),
            parent=parent["Name"],
            countries=rows["Countries"].where(rows["Countries"] != "", parent["Countries"]),
        )
        rows.loc[parent["Family_ID"] == "", "family"] = "Isolate"
        spoken = (rows["Last_Year_Of_Documentation"] == "") & ~rows["family"].isin(_NOT_LANGUAGES)
        coded = rows[(rows["ISO639P3code"] != "") & (rows["Level"] != "family")]
        return cls(
            coded.drop_duplicates("ISO639P3code").set_index("ISO639P3code"),
            rows[spoken & (rows["Level"] == "language")],
            shapes.read_text("utf-8"),
        )

    def place(self, given: str) -> dict[str, str]:
        """Where a code or a name stands in Glottolog, with a note on any step that it took."""
        code = iso_code(given)
        found = next((c for c in (code, variety(given)) if c in self.by_code.index), None)
        if found is None:
            return {"language": code or given, "name": display_name(given), "note": "could not be placed"}
        entry = self.by_code.loc[found]
        notes = [
            f"macrolanguage {code}, taken as {found}" if found != code else "",
            f"dialect of {entry['parent']}" if entry["Level"] == "dialect" else "",
            "extinct or artificial" if entry["glottocode"] not in self.living.index else "",
        ]
        return {
            "language": found,
            "name": display_name(str(code)),
            "family": entry["family"],
            "branch": branches().get(found, ""),
            "region": entry["Macroarea"],
            "countries": entry["countries"].replace(";", " "),
            "glottocode": entry["glottocode"],
            "note": "; ".join(filter(None, notes)),
        }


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
        for label, count in seen[level].value_counts().items()
    ]
    return pd.DataFrame([{"label": "", "metric": "languages", "value": len(seen)}, *rows]).assign(n=len(seen))


def _countries(atlas: Atlas, seen: pd.DataFrame) -> pd.DataFrame:
    """For each shape: living languages spoken there, and how many of them the model covers."""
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
        african = bool((spoken["Macroarea"] == "Africa").sum() * 2 >= max(len(spoken), 1))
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


def cover(atlas: Atlas, models: Sequence[Model], root: Path | None) -> dict[str, pd.DataFrame]:
    """The models' tables, end to end. A store at `root` keeps them, so that its report needs no download."""
    found = [_tables(atlas, model) for model in models]
    shapes = {"shapes": pd.DataFrame({"topojson": [atlas.shapes]})}
    if root is not None:
        store_root.create(root)
        Cell("coverage", "shapes", {}, [], {"hash": digest(atlas.shapes)}).write(root, shapes)
        for model, own in zip(models, found, strict=True):
            Cell("coverage", "scores", {"model": model.name}, [], model.training).write(root, own, split="")
    return {name: pd.concat([own[name] for own in found], ignore_index=True) for name in found[0]} | shapes

"""The world's languages and countries, by Glottolog."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from probestore.core.resources.languages import branches, display_name, iso_code, variety

# Glottolog files these as families, though they hold no natural language that is attested.
_NOT_LANGUAGES = ["Bookkeeping", "Unattested", "Unclassifiable", "Artificial Language", "Speech Register"]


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

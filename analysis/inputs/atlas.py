"""Looks languages up in Glottolog, for their family, region and countries.

The coverage analysis, which describes the languages that a model was trained on, uses this.
"""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from probestore.core.resources.language_codes import iso_code, language_name, read_branches, variety_code

# Glottolog files these as families, though they hold no attested natural language.
_NOT_LANGUAGES = ["Bookkeeping", "Unattested", "Unclassifiable", "Artificial Language", "Speech Register"]


@dataclass(frozen=True)
class Atlas:
    """Glottolog's table of languages, and a map of the world.

    Attributes
    ----------
    by_code
        The languages and dialects that have an ISO 639-3 code, indexed by it.
    living
        The living natural languages, indexed by Glottocode, which is Glottolog's own ID.
    shapes
        The text of the file of the countries' outlines.
    """

    by_code: pd.DataFrame
    living: pd.DataFrame
    shapes: str

    @classmethod
    def read(cls, glottolog: Path, shapes: Path) -> "Atlas":
        """Read Glottolog's table of languages, and the file of the countries' outlines."""
        rows = pd.read_csv(glottolog, dtype=str, keep_default_na=False, index_col="ID")
        # A dialect takes its language's Glottocode, and that language is its parent. Anything else is its own parent.
        rows = rows.assign(glottocode=rows["Language_ID"].where(rows["Level"] == "dialect", rows.index))
        parents = rows.reindex(rows["glottocode"]).set_axis(rows.index)
        rows = rows.assign(
            family=rows["Family_ID"].map(rows["Name"]).fillna("Isolate"),
            parent=parents["Name"],
            countries=rows["Countries"].where(rows["Countries"] != "", parents["Countries"]),
        )
        rows.loc[parents["Family_ID"] == "", "family"] = "Isolate"

        # A language counts as living if Glottolog gives it no last year of documentation.
        is_spoken = (rows["Last_Year_Of_Documentation"] == "") & ~rows["family"].isin(_NOT_LANGUAGES)
        with_code = rows[(rows["ISO639P3code"] != "") & (rows["Level"] != "family")]
        return cls(
            by_code=with_code.drop_duplicates("ISO639P3code").set_index("ISO639P3code"),
            living=rows[is_spoken & (rows["Level"] == "language")],
            shapes=shapes.read_text("utf-8"),
        )

    def look_up(self, language: str) -> dict[str, str]:
        """Return Glottolog's facts about a language, given by code or by name, as one row of a table.

        The row's `note` says if the language is missing, extinct or a dialect, or is a macrolanguage: one that ISO
        639-3 divides into several, such as Swahili.
        """
        code = iso_code(language)
        # Glottolog has no entry for a macrolanguage, so its standard variety stands for it, as `swh` does for `swa`.
        listed_code = code if code in self.by_code.index else variety_code(language)
        if listed_code is None or listed_code not in self.by_code.index:
            return {"language": code or language, "name": language_name(language), "note": "could not be placed"}

        entry = self.by_code.loc[listed_code]
        notes = []
        if listed_code != code:
            notes.append(f"macrolanguage {code}, taken as {listed_code}")
        if entry["Level"] == "dialect":
            notes.append(f"dialect of {entry['parent']}")
        if entry["glottocode"] not in self.living.index:
            notes.append("extinct or artificial")
        return {
            "language": listed_code,
            "name": language_name(str(code)),
            "family": entry["family"],
            "branch": read_branches().get(listed_code, ""),  # Such as Bantu, from probestore's own list.
            "region": entry["Macroarea"],
            "countries": entry["countries"].replace(";", " "),
            "glottocode": entry["glottocode"],
            "note": "; ".join(notes),
        }

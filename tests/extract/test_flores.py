"""FLORES+ names some languages by their dialect."""

import json
from pathlib import Path

import pytest
from made import read_corpus, write

from probestore import ProbestoreError
from probestore.core.resources.language_codes import LANGUAGE_GROUPS, resolve_language

NORTH, SOUTH, VALENCIAN = "apc_Arab_nort3139", "apc_Arab_sout3123", "cat_Latn_vale1252"
IN_FLORES_200 = {"eng_Latn", *(code for group in LANGUAGE_GROUPS.values() for code in group)}
PUBLISHED = sorted(IN_FLORES_200 - {"apc_Arab", "zho_Hans"} | {"cmn_Hans", NORTH, SOUTH, VALENCIAN})


@pytest.mark.slow
def test_the_default_languages_are_read_and_make_up_every_group():
    folder = Path("openlanguagedata/flores_plus")  # `datasets` takes a folder of this name for the hub's.
    configurations = [
        {"config_name": code, "data_files": [{"split": "devtest", "path": f"{code}.jsonl"}]} for code in PUBLISHED
    ]
    write(folder / "README.md", f"---\nconfigs: {json.dumps(configurations)}\n---\n")
    for code in PUBLISHED:
        write(folder / f"{code}.jsonl", "".join(f'{{"id": {n}, "text": "Text {n} of {code}"}}\n' for n in range(3)))
    read = [language for language, _ in read_corpus("flores", tasks=["language"])]
    assert set(read) == set(PUBLISHED) - {SOUTH, VALENCIAN}
    assert {resolve_language(code, read) for code in IN_FLORES_200} == set(read)


def test_a_dialect_is_taken_only_by_its_own_name_or_for_want_of_another():
    assert [resolve_language(name, PUBLISHED) for name in ("Catalan", VALENCIAN.lower())] == ["cat_Latn", VALENCIAN]
    assert resolve_language("apc", [NORTH, "eng_Latn"]) == NORTH
    with pytest.raises(ProbestoreError, match=f"any of {NORTH}, {SOUTH}"):
        resolve_language("apc", PUBLISHED)
    with pytest.raises(ProbestoreError, match="no language"):
        resolve_language(SOUTH, [NORTH])

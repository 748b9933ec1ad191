"""A report changes only what it wrote."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from made import plant_layers, stamps, write

from probestore import ProbestoreError, api

OUT = Path("reports/out")


@pytest.fixture(autouse=True)
def analysed():
    plant_layers(Path("features"), [1, 0.5], train=100)
    api.analyse(tasks="pos", seeds=1, workers=0, probe={"max_epochs": 2})


def test_a_page_that_is_not_a_report_s_is_left_alone():
    page = write(OUT / "index.html", "my homepage")
    for call in (api.report, api.run):
        with pytest.raises(ProbestoreError, match="was not written by a report"):
            call()
    assert list(stamps(OUT)) == [page]
    assert page.read_text() == "my homepage"


def test_users_files_and_edits_stay(caplog):
    api.report()
    theirs = [write(path, "mine") for path in (next(OUT.glob("tables/*.tex")), OUT / "tables/mine.csv")]
    api.report(text=False)
    assert [path.read_text() for path in theirs] == ["mine", "mine"]
    assert theirs[0].name in caplog.text


@pytest.mark.slow
def test_a_figure_is_exported_by_its_number_and_exports_stay_while_they_are_current():
    page = api.report(figures="2.1").read_text("utf-8")
    name_by_number = {number: name for name, number in re.findall(r'<figure id="(.*)">\s*.*?<span>(.*?)<', page)}
    first = stamps(OUT, "figures/*")
    assert {(path.name.startswith(name_by_number["2.1"]), path.suffix) for path in first} == {(True, ".pdf")}

    before = stamps(OUT)
    for number, problem in (("9.9", "no figure '9.9'"), ("2.3", "2.3 is a table")):
        with pytest.raises(ProbestoreError, match=rf"{problem}.* 2\.1, 2\.2, 2\.4"):
            api.report(figures=["2.1", number])
    assert stamps(OUT) == before

    api.report(figures="2.2, 2.4", exports="svg")
    chosen = {path.name for path in OUT.glob("figures/*.svg")}
    api.report(exports="svg")
    everything = {path.name for path in OUT.glob("figures/*.svg")}
    assert chosen == {name for name in everything if name.startswith((name_by_number["2.2"], name_by_number["2.4"]))}
    assert chosen < everything
    assert stamps(OUT, "figures/*.pdf") == first

    figures = stamps(OUT, "figures/*")
    api.report(text=False)
    api.analyse(tasks="mdl", seeds=1, workers=0, probe={"max_epochs": 2})
    api.report()
    assert stamps(OUT, "figures/*") == figures != {}
    api.analyse(tasks="pos", seeds=2, workers=0, probe={"max_epochs": 2})
    api.report()
    assert not stamps(OUT, "figures/*")


@pytest.mark.slow
def test_a_folder_that_the_first_release_wrote_keeps_its_edits_and_its_figures():
    api.report(exports="svg")
    names = [path.relative_to(OUT).as_posix() for path in stamps(OUT) if path.name != ".report.json"]
    write(OUT / ".report.json", json.dumps({"stamp": "old", "files": names}))
    edited = write(next(OUT.glob("tables/*.tex")), "mine")
    os.utime(edited, (time.time() + 5,) * 2)
    api.report()
    assert edited.read_text() == "mine"
    assert all((OUT / name).exists() for name in names)

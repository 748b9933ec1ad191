"""What differs between the places where probestore is installed."""

import sys
import tomllib

import pandas as pd
import pytest
from made import REPOSITORY
from packaging.requirements import Requirement

from probestore import ProbestoreError
from probestore.analysis.methods.identification import load_identifier
from probestore.common.text_columns import as_text, count_commonest_first, text_array


@pytest.mark.parametrize("file", ["constraints.txt", "constraints-colab.txt"])
def test_the_ranges_admit_the_tested_versions(file):
    lines = (REPOSITORY / file).read_text("utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
    pinned = [own for own in map(Requirement, project["dependencies"]) if own.name in pins]
    assert len(pinned) > 25
    assert [str(own) for own in pinned if pins[own.name] not in own.specifier] == []


def test_a_missing_pycld2_is_one_message(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycld2", None)
    with pytest.raises(ProbestoreError, match=r"pip install pycld2.*--identifier geezswitch"):
        load_identifier.__wrapped__("cld2")


def test_what_is_missing_is_not_spelt_out():
    assert as_text(pd.Series([3, None], dtype="Int64"), "–").tolist() == ["3", "–"]
    assert as_text(pd.Series(["nan", None, float("nan")])).tolist() == ["nan", "", ""]
    assert pd.isna(text_array(["a", None])).tolist() == [False, True]


def test_equal_counts_keep_the_order_in_which_they_came():
    names = [str(number) for number in range(100)]
    assert count_commonest_first(pd.Series(names + names[::2])).index.tolist() == names[::2] + names[1::2]

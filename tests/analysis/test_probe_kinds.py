"""A kind of probe is one class and one entry in `PROBE_KINDS`."""

import frames
import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.methods import Probe, online_code
from probestore.analysis.methods.epochs import Fitted
from probestore.analysis.methods.probe_kinds import PROBE_KINDS, ProbeKind


class CentroidKind(ProbeKind):
    needs_dev = False

    def fit(self, probe, seed, features, labels, score_on_dev, by_log_loss):
        return Fitted(NearestCentroid().fit(features, labels), epochs=0, converged=True)

    def describe(self, identity, is_numeric):
        return "The probe takes the nearest centroid."


@pytest.fixture(autouse=True)
def _centroid_kind(monkeypatch):
    monkeypatch.setitem(PROBE_KINDS, "centroid", CentroidKind())


def test_a_new_kind_is_analysed_described_and_given_back():
    words = frames.words()
    api.import_vectors("theirs", frames.holding(words["pos"]), data=words, corpus="made", language="swa")
    api.analyse(tasks="pos", probe="centroid", seeds=1, workers=0)

    assert set(api.results("pos")["probe"]) == {"centroid"}
    assert "The probe takes the nearest centroid." in api.report().read_text("utf-8")
    assert isinstance(probestore.open_store().probe("pos").estimator_, NearestCentroid)


def test_a_kind_refuses_what_it_does_not_offer():
    with pytest.raises(ProbestoreError, match="centroid gives none"):
        online_code(np.eye(2), ["a", "b"], probe="centroid")
    with pytest.raises(ProbestoreError, match="no scikit-learn estimator to build"):
        Probe("centroid").build(0, (2, 2))

"""Every registered analysis, and the manual's plug-in, goes through the same checks."""

import io
import shutil
from unittest import mock

import pandas as pd
import pytest
import treebanks
from fact_checking import check_findings
from made import invoke, stamps
from plug_ins import installed
from released import FORMAT_1, made_up_atlas, unpack

import probestore
from probestore import ProbestoreError, api
from probestore.core.settings import registry
from probestore.declarations.score_warnings import SEPARATOR
from probestore.reports.page import render_page
from probestore.store.query import DESCRIPTIVE

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    """A store of the model `one` in two languages, with no results."""
    folder = tmp_path_factory.mktemp("vectors")
    whole = unpack(FORMAT_1, folder)
    shutil.rmtree(whole / "results")
    api.copy(store=whole, to=folder / "part", model="one", languages=["eng", "swa"])
    return folder / "part"


@pytest.fixture
def root(vectors, tmp_path):
    with installed(tmp_path / "site"), made_up_atlas():
        yield shutil.copytree(vectors, tmp_path / "features")


def run(analysis, tiny):
    """Run it by its own command, for a model that is stored as `one`."""
    small = {"languages": ["eng"], "precision": "fp32"}
    quick = {"seeds": 1, "probe": {"max_epochs": 2}, "workers": 0}
    if analysis.command == "analyse":
        poolings = [] if analysis.name == "pooling" else ["first"]
        api.analyse(tasks=analysis.name, model="one", umap_layers="none", poolings=poolings, **quick)
    elif analysis.command == "finetune":
        api.finetune(model=f"one={tiny()}", task="pos", epochs=1, max_train_sentences=20, **small)
    elif analysis.command == "erase":
        api.erase(model=f"one={tiny('gpt2')}", task="pos", layers="0,1", seeds=1, max_train_sentences=20, **small)
    elif analysis.command == "generate":
        api.generate(model=f"one={tiny('gpt2')}", samples=1, max_new_tokens=4, **small)
    elif analysis.command == "steer":
        api.steer(
            model=f"one={tiny('gpt2')}",
            corpus="parallel",
            to="swa",
            strength="1,2",
            max_new_tokens=4,
            max_test_sentences=5,
            **small,
        )
    elif analysis.name == "minimal-pairs":
        pairs = pd.DataFrame({"good": ["We see it.", "He sees it."], "bad": ["We sees it.", "He see it."]})
        api.likelihood(model=f"one={tiny('gpt2')}", data=pairs, **small)
    elif analysis.command == "coverage":
        api.coverage(model="one", trained_on="swa", store="features")
    elif analysis.from_figures:  # Extraction recorded its figures. A report needs some result beside them.
        api.analyse(task="pos", model="one", layers=0, **quick)
    else:  # A command that needs other arguments, or an encoder, gets a branch of its own above.
        getattr(api, analysis.command.replace("-", "_"))(model=f"one={tiny('gpt2')}", **small)


@pytest.mark.parametrize("name", [*registry.available(), "anisotropy"])
def test_it_plans_reruns_prints_copies_reports_and_is_removed(name, root, tiny):
    analysis = registry.available()[name]
    declaration = analysis.declaration
    if name in ("tree", "relation", "morphology"):  # The sample has no trees and no features.
        shutil.rmtree(root)
        treebanks.stored(root.with_name("banks"), model="one")
    run(analysis, tiny)
    before = stamps(root)
    run(analysis, tiny)
    assert stamps(root) == before
    assert api.verify().empty

    rows, best = (api.results(name, model="one", best=best) for best in (False, True))
    dimensions = [dimension.name for dimension in declaration.dimensions if not dimension.optional]
    assert set(dimensions) <= set(rows)
    assert not rows.duplicated(
        [column for column in rows if column not in DESCRIPTIVE] + ["metric", *{"split"} & set(rows)]
    ).any()
    # A choice of layer can add a warning, and drops none.
    chosen = best.merge(rows.rename(columns={"warning": "as_stored"}))
    assert 0 < len(best) == len(chosen) <= len(rows)
    if "as_stored" in chosen:
        assert all(part in row.warning for row in chosen.itertuples() for part in row.as_stored.split(SEPARATOR))
    if "layer" in rows:
        others = [dimension for dimension in dimensions if dimension != "layer"]
        assert (best.groupby([*others, "metric"])["layer"].nunique() == 1).all()
    asked = ["results", "--task", name, "--model", "one", "--best"]
    assert pd.read_csv(io.StringIO(invoke(*asked, "--format", "csv")))["value"].tolist() == pytest.approx(
        best["value"].tolist(), nan_ok=True
    )
    assert invoke(*asked).startswith(declaration.title)
    assert r"\toprule" in invoke(*asked, "--format", "latex")

    api.copy(to="copy", model="one", vectors=False)
    pd.testing.assert_frame_equal(api.results(name, store="copy", model="one"), rows)
    assert probestore.open_store("copy").declaration(name) == declaration
    with mock.patch("probestore.reports.page.render_page", wraps=render_page) as rendering:
        page = api.report(store="copy").read_text("utf-8")
    section = page.partition(f'data-name="{name}">')[2].partition("</section>")[0]
    assert "<figure " in section
    assert "does not suit" not in section
    assert (name in check_findings("copy", report=rendering.call_args.args[0])) == bool(declaration.finding)

    api.remove(model="one")
    with pytest.raises(ProbestoreError, match=r"no (model 'one'|results|current)"):
        api.results(name, model="one")
    assert api.verify().empty

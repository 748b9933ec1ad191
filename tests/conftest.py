import gc
import os
import re
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import clusters
import dask
import pytest
from browsing import chromium, ready
from forking import DASK_START_METHOD
from hypothesis import HealthCheck, settings
from lazy_umap import import_umap
from servers import Service, serving

from probestore import api

# Each takes seconds to set up, so a test that uses one counts as slow without being marked.
COSTLY_FIXTURES = {"browser", "own_cluster", "scheduler", "studied"}
MEMORY_DISK = Path("/dev/shm")
ROOM_FOR_FILES = 4 * 10**9  # In bytes. A whole run writes under half of this.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes about a second or more, so `make check` leaves it out")
    # Importing the libraries makes millions of lasting objects, which frequent collections would go through again.
    gc.set_threshold(100_000)
    # A local Dask cluster forks its workers, unless the test takes `fresh_workers`.
    dask.config.set({DASK_START_METHOD: "forkserver"})
    _keep_files_in_memory(config)


def _keep_files_in_memory(config):
    """Put the tests' many small files in Linux's memory disk if it has room, and delete them at the end.

    To look at a failed test's files, name a folder for them with `--basetemp`.
    """
    if config.option.basetemp or not os.access(MEMORY_DISK, os.W_OK):
        return
    if shutil.disk_usage(MEMORY_DISK).free > ROOM_FOR_FILES:
        config.option.basetemp = tempfile.mkdtemp(prefix="pytest-", dir=MEMORY_DISK)
        config.add_cleanup(partial(shutil.rmtree, config.option.basetemp, ignore_errors=True))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the users of costly fixtures as slow, and share the tests out among pytest's processes.

    All users of `studied` run in one process, since building it takes a minute. Otherwise the slow tests of a file do,
    so that what they share is made once. Quick tests come last, so that no process is left with a long test at the end.
    """
    for item in items:
        if COSTLY_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if "studied" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("studied"))
        elif item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


@pytest.fixture(autouse=True)
def _quick_garbage_collection():
    """Each extraction collects garbage, and would walk every object of torch and transformers to do so."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a tiny model of an architecture."""
    from tiny import build

    folder = tmp_path_factory.mktemp("models")
    return cache(lambda architecture="bert": build(folder / architecture, architecture))


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The address of separately started Dask processes, which the tests share to save their start-up."""
    with clusters.cluster(tmp_path_factory.mktemp("dask"), 2) as (address, _):
        yield address


@pytest.fixture
def own_cluster(tmp_path):
    with clusters.cluster(tmp_path, 2) as cluster:
        yield cluster


@pytest.fixture
def fresh_workers():
    """A local Dask cluster starts each worker as a new Python, as it does for users."""
    with dask.config.set({DASK_START_METHOD: "spawn"}):
        yield


@pytest.fixture(scope="session")
def analyse(scheduler):
    return lambda *study, **given: api.analyse(*study, **{"scheduler": scheduler, "seeds": 1} | given)


@pytest.fixture(scope="session")
def studied(tmp_path_factory, tiny, analyse):
    """A store with two models on the sample, and every analysis. Tests that change it take `store`."""
    root = tmp_path_factory.mktemp("studied") / "features"
    api.extract(store=root, models=[tiny("bert")], poolings=["first", "mean"], precision="fp32")
    api.extract(store=root, models=[tiny("albert")], tasks=["pos", "language"], layers="0,4", precision="fp32")
    analyse(store=root, tasks=["pos", "topic", "retrieval"], seeds=2)
    # A tiny model finds few entities, so these probes train for the most epochs.
    analyse(store=root, tasks=["ner"], models=["bert"], layers="0,2,4", seeds=2)
    analyse(store=root, tasks=["ner"], models=["albert"], seeds=2)
    analyse(store=root, tasks=["language"], umap_layers="none", seeds=2)
    # In this process, since each worker would take a minute to compile UMAP.
    import_umap()
    api.analyse(store=root, tasks=["language"], umap_layers="2", seeds=2, workers=0)
    analyse(store=root, tasks=["transfer", "pooling"], models=["bert"], seeds=2)
    analyse(store=root, tasks=["mdl", "entity-type"], models=["bert"], poolings=["first"], languages=["swa"])
    return root


@pytest.fixture
def store(studied, tmp_path):
    return shutil.copytree(studied, tmp_path / "features")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def browse(browser):
    """Opens a page in Chromium; afterwards, it must have had no error and made no request."""
    page, problems = browser.new_page(), []
    page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda sent: re.match(r"blob:|file:.*index.html", sent.url) or problems.append(sent.url))

    def visit(path, view=""):
        page.goto("about:blank")
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(path.resolve().as_uri() + view)
        return ready(page)

    yield visit
    page.close()
    assert problems == []


@pytest.fixture
def service(monkeypatch):
    running = Service()
    with serving(running.handler()) as address:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "key-for-tests-only")
        yield running


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """Two sets of weights whose folders are both called `final`."""
    from tiny import build

    folder = tmp_path_factory.mktemp("runs")
    return [build(folder / name / "final", seed=seed) for seed, name in enumerate(["runA", "runB"])]


@pytest.fixture
def no_model_runs(monkeypatch):
    """Call it, and from then on loading a model's weights fails the test."""
    from probestore.extract.models.loading import checkpoints

    return lambda: monkeypatch.setattr(checkpoints, "load_weights", lambda *_, **__: pytest.fail("a model was loaded"))

"""What keeps a new analysis to one file."""

import ast

from made import REPOSITORY

from probestore.studies import registry

# These are columns of the results too.
ALSO_COLUMNS = {"language", "pooling", "coverage"}


def texts_in(path):
    return {node.value for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Constant)}


def test_the_store_and_the_reports_name_no_task():
    tasks = set(registry.available()) - ALSO_COLUMNS
    paths = [*REPOSITORY.glob("store/**/*.py"), *REPOSITORY.glob("reports/**/*.py")]
    # The one of coverage's tables that holds the families of languages.
    assert {path.name: named for path in paths if (named := texts_in(path) & tasks)} == {"maps.py": {"tree"}}


def test_an_analysis_that_analyse_runs_is_named_in_its_own_file_alone():
    folders = ("analysis", "api", "declarations", "extract", "reports", "store", "studies")
    paths = [*REPOSITORY.glob("*.py"), *(path for folder in folders for path in REPOSITORY.glob(f"{folder}/**/*.py"))]
    for name in ("retrieval", "transfer", "mdl"):
        assert [path.name for path in paths if name in texts_in(path)] == [f"{name}.py"]

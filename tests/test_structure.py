"""What keeps a new analysis to one file."""

import ast
import sys
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions

from made import REPOSITORY
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from probestore.core.settings import registry

# These are columns of the results too.
ALSO_COLUMNS = {"language", "pooling", "coverage"}


def texts_in(path):
    return {node.value for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Constant)}


def source_files():
    folders = ("analysis", "api", "common", "core", "declarations", "extract", "reports", "store")
    return [*REPOSITORY.glob("*.py"), *(path for folder in folders for path in REPOSITORY.glob(f"{folder}/**/*.py"))]


def test_the_store_and_the_reports_name_no_task():
    tasks = set(registry.available()) - ALSO_COLUMNS
    paths = [*REPOSITORY.glob("store/**/*.py"), *REPOSITORY.glob("reports/**/*.py")]
    # The one of coverage's tables that holds the families of languages.
    assert {path.name: named for path in paths if (named := texts_in(path) & tasks)} == {"maps.py": {"tree"}}


def test_an_analysis_that_analyse_runs_is_named_in_its_own_file_alone():
    paths = source_files()
    for name in ("retrieval", "transfer", "mdl"):
        assert [path.name for path in paths if name in texts_in(path)] == [f"{name}.py"]


def test_no_two_source_files_share_a_name_and_only_entry_points_are_at_the_root():
    names = Counter(path.name for path in source_files() if path.name != "__init__.py")
    assert [name for name, count in names.items() if count > 1] == []
    assert {path.name for path in REPOSITORY.glob("*.py")} == {"__init__.py", "cli.py"}


def test_the_source_imports_every_dependency_and_nothing_else():
    modules = set()
    for path in source_files():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, "probestore", "geezswitch", "distributed"}  # The last two come as extras.
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    installed = packages_distributions()
    providers = {module: set(map(canonicalize_name, installed[module])) for module in modules}
    assert [module for module in modules if not providers[module] & declared] == []
    assert declared - set().union(*providers.values()) == set()


FILE_SYSTEM_CALLS = {
    *("exists", "is_dir", "is_file", "stat", "iterdir", "glob", "rglob", "open", "read_bytes", "read_text"),
    *("write_bytes", "write_text", "mkdir", "touch", "unlink", "rmdir"),
}


def test_the_store_calls_the_file_system_in_one_module():
    callers = set()
    for path in REPOSITORY.glob("store/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute) and node.attr in FILE_SYSTEM_CALLS:
                is_ours = isinstance(node.value, ast.Name) and node.value.id == "files"
            elif isinstance(node, ast.Import):
                is_ours = not {"shutil", "tempfile", "glob"} & {alias.name for alias in node.names}
            else:
                continue
            if not is_ours:
                callers.add(path.name)
    assert callers == {"files.py", "publication.py", "published_paths.py", "transport.py"}  # Those are for addresses.


def test_the_other_stages_import_at_most_six_of_the_store_s_modules():
    imported = set()
    for path in source_files():
        for node in (
            ast.walk(ast.parse(path.read_text("utf-8"))) if path.parts[len(REPOSITORY.parts)] != "store" else ()
        ):
            if isinstance(node, ast.ImportFrom) and node.module == "probestore.store":
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("probestore.store."):
                imported.add(node.module.removeprefix("probestore.store."))
    assert imported == {"files", "hashing", "maintenance", "query", "records", "repository"}

"""The package's layers, its cost of import, and the lock file."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.metadata import metadata, packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import uqlib
from tools.lock import needed

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PAPERS_METHODS = {"chaos", "inputs", "swing"}
MOST_LINES_OF_PAPERS_METHODS = 2500
MAY_IMPORT = {
    "chaos": set(),
    "inputs": set(),
    "swing": set(),
    "grid": set(),
    "tables": set(),
    "report": PAPERS_METHODS | {"grid"},
    "propagation": {"chaos", "inputs", "grid"},
    "inertia": {"swing", "tables"},
    "study": {"inputs", "grid", "tables", "propagation"},
}
OPTIONAL_IMPORTS = {"dask", "distributed"}
NEEDED_WITHOUT_IMPORT = {
    "sympy",  # ANDES generates the device models' code with it, and itself allows far older releases
}
SHARED = {path.stem for path in ROOT.glob("uqlib/[a-z]*.py")}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("uqlib/**/*.py")
    if "assets" not in path.parts  # a notebook, which sits above every layer
}


def imports(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def loaded_by(statement):
    code = f"{statement}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_every_package_has_a_layer():
    assert {path.parent.name for path in ROOT.glob("uqlib/*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_down(layer):
    allowed = MAY_IMPORT[layer] | {layer} | SHARED
    wrong = [
        f"{module} imports {name}"
        for module, path in MODULES.items()
        if module.startswith(f"uqlib.{layer}")
        for name in imports(path)
        if name.startswith("uqlib.") and name.split(".")[1] not in allowed
    ]
    assert not wrong


def imported_modules(module):
    """Imports inside functions count too: they only put a circle off."""
    names = (name if name in MODULES else name.rpartition(".")[0] for name in imports(MODULES[module]))
    return {name for name in names if name in MODULES}


def test_no_modules_import_each_other():
    TopologicalSorter({module: imported_modules(module) for module in MODULES}).prepare()  # or CycleError


def test_no_folders_import_each_other():
    folders = defaultdict(set)
    for module, path in MODULES.items():
        others = {MODULES[name].parent for name in imported_modules(module)}
        # A folder's own files are shared with its subfolders, and call on them in turn.
        folders[path.parent] |= {other for other in others if not path.is_relative_to(other)}
    TopologicalSorter(folders).prepare()


def test_the_papers_methods_stay_small():
    paths = [path for layer in PAPERS_METHODS for path in ROOT.glob(f"uqlib/{layer}/*.py")]
    assert sum(len(path.read_text("utf-8").splitlines()) for path in paths) <= MOST_LINES_OF_PAPERS_METHODS


def test_importing_the_package_loads_no_third_party_library():
    new = {name.partition(".")[0] for name in loaded_by("import uqlib") - loaded_by("pass")}
    assert new - sys.stdlib_module_names == {"uqlib"}


def test_torch_loads_only_when_a_network_is_used():
    assert "torch" not in loaded_by(
        "import uqlib as uq; uq.propagate, uq.fit_copula, uq.read_table, uq.GridModel"
    )


@pytest.mark.parametrize("name", uqlib.__all__)
def test_public_names_resolve(name):
    assert callable(getattr(uqlib, name))


def test_the_libraries_imported_are_the_dependencies_declared():
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    modules = {name.partition(".")[0] for path in ROOT.glob("uqlib/**/*.py") for name in imports(path)}
    third_party = modules - sys.stdlib_module_names - {"uqlib"} - OPTIONAL_IMPORTS
    providers = packages_distributions()
    imported = {name: set(map(canonicalize_name, providers[name])) for name in third_party}
    assert not [name for name, distributions in imported.items() if not distributions & declared]
    assert not declared - set().union(*imported.values()) - NEEDED_WITHOUT_IMPORT


def test_the_oldest_python_allowed_can_install_the_lock():
    oldest = PROJECT["requires-python"].removeprefix(">=")
    assert not [
        name for name in needed() if oldest not in SpecifierSet(metadata(name).get("Requires-Python", ""))
    ]


def test_the_lock_pins_every_dependency_to_a_public_version():
    lines = [
        line for line in (ROOT / "requirements.lock").read_text().splitlines() if not line.startswith("#")
    ]
    assert all(re.fullmatch(r"[a-z0-9-]+==[0-9a-z.]+", line) for line in lines)
    pins = dict(line.split("==") for line in lines)
    assert needed() <= set(pins)
    for requirement in map(Requirement, PROJECT["dependencies"]):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_citation_and_changelog_name_this_version():
    assert f"\nversion: {uqlib.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"## {uqlib.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")

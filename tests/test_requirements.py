"""Whatever we import is asked for by name, and not left to arrive with something else."""

import ast
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
LINES = (ROOT / "requirements.txt").read_text().splitlines()
REQUIRED = [Requirement(line) for line in LINES if not line.startswith("#")]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
OURS = {"egoaco_jax", "benchmarks", "tests"}
DISTRIBUTIONS = {
    "absl": "absl-py",
    "cv2": "opencv-python-headless",
    "odf": "odfpy",
    "orbax": "orbax-checkpoint",
    "PIL": "pillow",
}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folders", "extras"),
    [
        (("egoaco_jax", "data_prep", "configs"), EXTRAS.keys() - {"test", "reference", "lint"}),
        (("benchmarks", "tests"), EXTRAS.keys()),
    ],
    ids=["product", "development"],
)
def test_every_import_is_required_or_in_an_extra(folders, extras):
    asked = [*REQUIRED, *(Requirement(line) for extra in extras for line in EXTRAS[extra])]
    names = {canonicalize_name(requirement.name) for requirement in asked}
    unnamed = {
        f"{file.relative_to(ROOT)} imports {module}"
        for folder in folders
        for file in (ROOT / folder).rglob("*.py")
        for module in set(imported(file)) - sys.stdlib_module_names - OURS
        if canonicalize_name(DISTRIBUTIONS.get(module, module)) not in names
    }
    # An extra would bring OpenVINO's telemetry, so the benchmark says to install it with --no-deps.
    assert not unnamed - {"benchmarks/runtime_contenders.py imports openvino"}


def test_every_requirement_has_a_lower_bound():
    assert not [each.name for each in REQUIRED if ">=" not in {bound.operator for bound in each.specifier}]

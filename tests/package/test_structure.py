"""The direction of imports, lazy loading of large libraries, and the public signatures."""

import ast
import inspect
import pydoc
import tomllib

import pytest

import mmab_env
from mmab_env.envs.single_agent_env import SingleAgentEnv, SingleAgentVectorEnv
from mmab_env.game.settings import SETTING_NAMES
from mmab_env.testing import check_game
from tests.support.subprocesses import ROOT, run_program

# A layer may import only the layers before it.
LAYERS = (
    "support", "jit", "draws", "features", "game", "channel", "engine", "agents", "simulation", "envs", "testing",
    "training", "reporting", "bench", "cli",
)  # fmt: skip
ALLOWED_IMPORTS = {layer: set(LAYERS[: index + 1]) for index, layer in enumerate(LAYERS)}
ALLOWED_IMPORTS["baselines"] = {"baselines", *ALLOWED_IMPORTS["engine"]}
ENTRY_MODULES = {ROOT / "mmab_env" / "__init__.py", ROOT / "mmab_env" / "__main__.py"}


def get_layer(name):
    """Return the layer that defines the dotted `name`, or None outside the project."""
    package, *parts = name.split(".")
    if package != "mmab_env" or not parts or parts[0] in ("ENV_ID", "__version__"):
        return package if package == "baselines" else None
    is_export = parts[0] not in LAYERS and parts[0] in mmab_env.__all__
    return get_layer(getattr(mmab_env, parts[0]).__module__) if is_export else parts[0]


@pytest.fixture(scope="module")
def imports():
    """The pairs (module, imported name), including the imports inside functions."""
    pairs = set()
    for path in {*ROOT.glob("mmab_env/**/*.py"), *ROOT.glob("baselines/**/*.py")} - ENTRY_MODULES:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                pairs.update((module, prefix + alias.name) for alias in node.names)
    return pairs


def test_imports_follow_layer_order(imports):
    assert {get_layer(module) for module, _ in imports} == ALLOWED_IMPORTS.keys()
    violations = [pair for pair in imports if get_layer(pair[1]) not in {None, *ALLOWED_IMPORTS[get_layer(pair[0])]}]
    assert violations == []


def test_only_jit_package_imports_numba(imports):
    assert {get_layer(module) for module, name in imports if name.split(".")[0] in ("numba", "llvmlite")} == {"jit"}


@pytest.mark.parametrize(
    ("code", "unused_modules"),
    [
        ("import mmab_env.cli.main", "numba scipy matplotlib torch baselines"),
        ("import mmab_env; mmab_env.parallel_env().reset()", "matplotlib torch joblib pydantic baselines"),
        (
            "from mmab_env.cli.agents import list_agents; list_agents()",
            "matplotlib torch stable_baselines3 distributed",
        ),
    ],
)
def test_unused_libraries_are_not_imported(code, unused_modules, tmp_path):
    program = f"{code}; import sys; print([name for name in {unused_modules.split()} if name in sys.modules])"
    assert run_program(program, tmp_path).splitlines()[-1] == "[]"


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(mmab_env, name) for name in ("parallel_env", "env", "vector_env", "simulate", "trace")),
        SingleAgentEnv,
        SingleAgentVectorEnv,
        check_game,
    ],
)
def test_signature_and_help_list_every_setting(function):
    parameters = inspect.signature(function).parameters
    assert parameters.keys() >= set(SETTING_NAMES)
    assert all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values())
    assert "allow_idle: bool = False" in pydoc.plain(pydoc.render_doc(function))


def test_returned_types_are_exported():
    game = {"means": [0.5], "n_players": 1, "horizon": 1}
    result = mmab_env.simulate("random", **game)
    values = result, mmab_env.trace("random", **game), mmab_env.parallel_env().layout, result.settings
    assert list(map(type, values)) == [mmab_env.Result, mmab_env.Trace, mmab_env.Layout, mmab_env.Settings]
    assert {"Result", "Trace", "Layout", "Settings", "Population"} <= set(mmab_env.__all__)


def test_version_equals_project_version():
    assert mmab_env.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

"""What a user's program sees of the package: its names, their types, and what importing it costs."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

import grimp
import pytest
from click.testing import CliRunner

import nncontrol
from nncontrol.cli import COMMANDS, main

ROOT = Path(__file__).parent.parent
TYPED = {
    'nncontrol.load("arm")': "Scenario",
    'nncontrol.load("arm").resolve()': "System",
    'nncontrol.load("arm").run().metrics["iae"]': "float",
    'nncontrol.run("arm").output': "ndarray",
    'nncontrol.run("arm").segments[0].start': "float",
    'nncontrol.run("arm").plot()': "Figure",
    '(timing := nncontrol.run("arm").timing) and timing["cpu_load"]': "float",
    'nncontrol.Simulation(nncontrol.load("arm")).output': "float",
    'nncontrol.tune("arm").pid["kp"]': "float",
    'nncontrol.compare("arm").controllers["pid"]["iae_median"]': "float",
    'nncontrol.latency("arm").modes["online"]["fits"]': "bool",
    'nncontrol.check("arm").verdicts[0].rows[0].now': "float",
    'nncontrol.sweep("arm").diverged': "int",
    'nncontrol.export("arm", "out").ram_bytes': "int",
    'nncontrol.verify("out").functions["step"]["cycles"]': "int",
    'nncontrol.identify(nncontrol.read_log("log.csv", "u", "y")).validation.rmse[0]': "float",
    "nncontrol.excite(0, 1, 0.1, 60).values": "ndarray",
    'nncontrol.new("fan").plant': "Path",
    'nncontrol.list().plants["arm"]': "str",
}
MISSPELT = [
    'nncontrol.lod("arm")',
    'nncontrol.run("arm").ouput',
    'nncontrol.compare("arm", seed=3)',
    'nncontrol.latency("arm").modes["online"]["fit"]',
    'nncontrol.export("net.npz", "out", max_eror=0.1)',
]


def test_mypy_knows_every_public_name_and_catches_a_misspelling(tmp_path):
    asked = [*TYPED, *(f"nncontrol.{name}" for name in nncontrol.__all__)]
    lines = [*(f"reveal_type({expression})" for expression in asked), *MISSPELT]
    (tmp_path / "user.py").write_text("\n".join(["import nncontrol", *lines]))
    # In the project's folder, mypy finds the source and the cache that `make lint` has filled.
    command = [sys.executable, "-m", "mypy", tmp_path / "user.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    types = dict(zip(asked, re.findall(r'Revealed type is "(.*)"', said), strict=True))
    assert "Any" not in types.values()
    assert [expression for expression, name in TYPED.items() if name not in types[expression]] == []
    assert [lines[int(number) - 2] for number in re.findall(r"user.py:(\d+): error", said)] == MISSPELT


def test_every_public_name_is_there_and_every_command_is_a_function():
    assert all(callable(getattr(nncontrol, name)) for name in [*nncontrol.__all__, *COMMANDS])
    assert "list" not in nncontrol.__all__


def test_new_run_list_and_export_print_what_their_commands_do(tmp_path, monkeypatch):
    calls = {
        "new fan": lambda: nncontrol.new("fan"),
        "run fan.toml --set duration=5": lambda: nncontrol.run("fan.toml", {"duration": 5}),
        "list": nncontrol.list,
        "export narendra --untrained --out c": lambda: nncontrol.export("narendra", "c", untrained=True),
    }
    for folder in ("commands", "functions"):
        (tmp_path / folder).mkdir()
    for words, call in calls.items():
        monkeypatch.chdir(tmp_path / "commands")
        printed = CliRunner().invoke(main, words.split()).stdout
        monkeypatch.chdir(tmp_path / "functions")
        assert printed == f"{call()}\n"


def test_export_refuses_an_unknown_option(tmp_path):
    with pytest.raises(nncontrol.InputError, match=r"no option 'max_eror'.*max_error"):
        nncontrol.export("net.npz", tmp_path, max_eror=0.1)


@pytest.mark.parametrize(
    ("words", "unneeded"),
    [
        ("--help", {"matplotlib", "pandas", "numba", "numpy", "scipy"}),
        ("run narendra", {"matplotlib", "pandas", "scipy.signal"}),
        ("compare narendra --seeds 1", {"matplotlib", "pandas"}),
    ],
)
def test_a_command_imports_only_what_it_needs(words, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "nncontrol", *words.split()]
    imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert "click" in imported and not imported & unneeded


def test_no_module_is_in_an_import_cycle():
    """lint-imports compares siblings, so it would miss a module that imports its own package."""
    graph = grimp.build_graph("nncontrol", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()

"""Every reader, given a damaged file, answers or exits with 2 and the cause. DAMAGED_FILES sets how many are tried."""

import io
import json
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from exported import random_network
from scipy.io import savemat
from test_network_programs import glorot, onnx_file

import nncontrol
from nncontrol.cli import main
from nncontrol.firmware.interface import read_interface
from nncontrol.firmware.networks import network_program

TRIES = int(os.environ.get("DAMAGED_FILES", 40))
WORDS = [b"", b"-1", b"0", b"1e308", b"-1e308", b"1e-320", b"nan", b"inf", b"9" * 30, b'"', b"\r", b"\0", b"\xff", b"x"]
VALUES = [None, True, -1, 0, 1, 10**6, 10**30, 1e308, 1e-320, "", "é */", [], [0], [[]], {}]
LOOP = """
period = 0.01
duration = 1.0
plant = { kind = "motor" }
reference = { kind = "steps", values = [100], hold = 1.0 }
controller = { kind = "pid", pid = { kp = 0.1, ki = 4.0 } }
events = [{ at = 0.5, actuator = { load = 1.0 } }]
"""
K = np.arange(60)
LOG = {"time": K / 4, "u": (K * 7 % 11) / 4, "y": np.convolve(K * 7 % 11, 0.5**K)[:60].round(3)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "my rig é").mkdir()
    monkeypatch.chdir(tmp_path / "my rig é")


def cli(*words):
    done = CliRunner().invoke(main, words, catch_exceptions=False)
    assert done.exit_code in (0, 1) or (done.exit_code == 2 and done.stderr.startswith("Error: "))
    return done


def damaged(content, rng):
    """Cut short, or with a byte changed, a stretch lost or repeated, or a number replaced."""
    start, end = sorted(rng.choices(range(len(content)), k=2))
    number = rng.choice(list(re.finditer(rb"-?[\d.]+|$", content)))
    return rng.choice(
        [
            content[:end],
            content[:start] + content[end:],
            content[:end] + content[start:],
            *[content[:start] + rng.randbytes(1) + content[start + 1 :]] * 2,
            *[content[: number.start()] + rng.choice(WORDS) + content[number.end() :]] * 3,
        ]
    )


def edited(content, rng):
    """Still JSON, with one value replaced or removed."""
    holder = data = json.loads(content)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.8):
            break
        holder = holder[key]
    holder[key] = rng.choice(VALUES)
    if rng.random() < 0.2:
        del holder[key]
    return json.dumps(data).encode()


def repacked(content, rng):
    """Still a ZIP file, with one member damaged."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if name == chosen else old.read(name))
    return file.getvalue()


def versions(path, *ways, tries=TRIES):
    """Puts each damaged version in the file's place in turn."""
    content = Path(path).read_bytes()
    for seed in range(tries):
        Path(path).write_bytes(ways[seed % len(ways)](content, random.Random(seed)))
        yield
    Path(path).write_bytes(content)


def write_log(name):
    if name.endswith(".mat"):
        savemat(name, LOG, do_compression="packed" in name)
    else:
        np.savetxt(name, np.column_stack(list(LOG.values())), "%g", ",", header="time,u,y", comments="")


@pytest.mark.parametrize(("name", "tries"), [("log.csv", 5 * TRIES), ("packed.mat", 3), ("plain.mat", TRIES // 10)])
def test_a_log(name, tries):
    write_log(name)
    for _ in versions(name, damaged, tries=tries):
        try:
            record = nncontrol.read_log(name, "u", "y")
        except nncontrol.InputError as error:
            assert name in str(error)
        else:
            assert np.isfinite([*record.u, *record.y]).all() and 0 < record.period < np.inf


def test_a_matlab_file_that_crashes_scipy():
    write_log("log.mat")
    content = Path("log.mat").read_bytes()
    doubles = bytes([9, 0, 0, 0]) + (8 * len(K)).to_bytes(4, "little")  # the type and size of a vector's data
    Path("log.mat").write_bytes(content.replace(doubles, b"\0" + doubles[1:], 1))
    done = cli("identify", "log.mat", "--input", "u", "--output", "y")
    assert done.exit_code == 2 and "not a readable MATLAB file" in done.stderr


def test_a_log_as_far_as_its_model():
    write_log("log.csv")
    for _ in versions("log.csv", damaged, tries=TRIES // 5):
        cli("identify", "log.csv", "--input", "u", "--output", "y", "--test", "log.csv", "--json")


def test_the_cache_of_identifys_compiled_loops():
    def identified():
        command = [sys.executable, "-m", "nncontrol", "identify", "log.csv", "--input", "u", "--output", "y"]
        return subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": "cache"}, capture_output=True, check=True)

    write_log("log.csv")
    first, files = identified(), list(Path("cache").rglob("*.nb?"))
    for path in files:
        path.write_bytes(path.read_bytes()[:100])
    assert files and identified().stdout == first.stdout and all(path.stat().st_size > 100 for path in files)


def test_a_model():
    write_log("log.csv")
    assert cli("identify", "log.csv", "--input", "u", "--output", "y", "--out", "model.json").exit_code == 0
    for _ in versions("model.json", edited, edited, damaged):
        try:
            model = nncontrol.load_model("model.json")
        except nncontrol.InputError:
            assert cli("export", "model.json", "--out", "c").exit_code == 2
        else:
            assert np.isfinite(model.simulate(LOG["u"], [0.0])).all()
            refused_or_traced("model.json")


def refused_or_traced(path):
    """As far as `export` goes before it compiles."""
    for format in ("q15", "float32"):
        try:
            network = network_program(path, format=format)
        except nncontrol.InputError:
            assert cli("export", str(path), "--out", "c", "--format", format).exit_code == 2
        else:
            assert np.isfinite([*network.input["scale"], *network.output["scale"]]).all()


def test_an_npz():
    random_network("net.npz", (2, 3, 1))
    for _ in versions("net.npz", repacked, damaged):
        refused_or_traced("net.npz")


def test_an_onnx_file():
    a, b = glorot((3, 2, 1))
    steps = [("Div", [[2, 1, 4]], {}), ("Gemm", a, {"transB": 1}), ("LeakyRelu", [], {"alpha": 0.1})]
    path = onnx_file(Path(), [*steps, ("MatMul", [b[0].T], {}), ("Add", [b[1]], {})])
    for _ in versions(path, damaged):
        refused_or_traced(path)


def test_a_baseline():
    Path("loop.toml").write_text(LOOP)
    assert cli("check", "loop.toml", "--update").exit_code == 0
    for _ in versions("loop.baseline.toml", damaged):
        cli("check", "loop.toml")


def test_a_sweeps_journal():
    def interrupt(done):
        if done > 0.7:
            raise KeyboardInterrupt

    Path("loop.toml").write_text(LOOP)
    vary = {"controller.pid.kp": [0.1, 0.2]}
    whole = nncontrol.sweep("loop.toml", vary, seeds=3).to_pandas()
    with pytest.raises(KeyboardInterrupt):
        nncontrol.sweep("loop.toml", vary, seeds=3, out="out", progress=interrupt)
    for _ in versions(next(Path("out").glob(".*.part")), damaged):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("nncontrol.studies.sweep.Sweep.files", lambda *given: {})  # drawing is slow
            assert nncontrol.sweep("loop.toml", vary, seeds=3, out="out").to_pandas().equals(whole)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    random_network(folder / "net.npz", (2, 3, 1))
    nncontrol.export(folder / "net.npz", folder / "c", learn=True)
    return folder / "c"


@pytest.mark.parametrize(("name", "way"), [("export.json", edited), ("vectors.npz", repacked)])
def test_an_exported_folder(name, way, exported):
    shutil.copytree(exported, "c")
    for _ in versions(f"c/{name}", way, way, damaged):
        cli("verify", "c")


def test_a_checkpoint(exported):
    shutil.copytree(exported, "c")
    weights = {each.name: np.full(each.shape, 0.5) for each in read_interface("c").weights}
    Path("block").write_bytes(nncontrol.make_checkpoint("c", weights))
    for name, way in (("block", damaged), ("c/export.json", edited)):
        for _ in versions(name, way):
            try:
                found = nncontrol.read_checkpoint("c", Path("block").read_bytes())
            except nncontrol.InputError:
                continue
            assert {key: value.tolist() for key, value in found.items()} == {k: v.tolist() for k, v in weights.items()}


def test_a_name_that_the_console_cannot_print():
    command = [sys.executable, "-m", "nncontrol", "new", "\u7089 \u03c9"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"") and b"\\u7089" in done.stdout


@pytest.mark.parametrize(
    "line",
    [
        "identify log.csv --input u --output y --time time --period 1e-320",
        "excite --low -1e308 --high 1e308 --period 1 --duration 100",
        "excite --low 0 --high 1 --period 1e-300 --duration 1e-298",
        "export net.npz --out c --input-range -1e308 1e308",
        "export net.npz --out c --name r\u00e9gulateur",
        "sweep motor --out out --draw sensor.bits=8.5:12:int --draws 2",
    ],
)
def test_an_absurd_option_is_refused(line):
    write_log("log.csv")
    random_network("net.npz", (2, 1))
    assert cli(*line.split()).exit_code == 2

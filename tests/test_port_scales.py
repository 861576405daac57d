"""An export's counts are as fine as the run that the user saw, and mean what the user's converters mean."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from exported import heater, run_main

import nncontrol
from nncontrol import InputError
from nncontrol.cli import main

LAG = {"kind": "state-space", "a": -10, "b": 10, "c": 1, "input_range": [-4, 4], "output_range": [-3000, 3000]}
LONG_TRAVEL = {
    "period": 0.01,
    "duration": 10.0,
    "plant": LAG,
    "reference": {"kind": "sine", "amplitude": 0.2, "period": 10.0},
    "controller": {"kind": "pid", "pid": {"kp": 4.0, "ki": 80.0}},
}


@pytest.mark.parametrize("arithmetic", ["float64", "fixed"])
def test_the_counts_are_as_fine_as_the_encoder(arithmetic, tmp_path):
    scenario = nncontrol.Scenario(LONG_TRAVEL, {"sensor.encoder.resolution": 0.001})
    export = nncontrol.export(scenario.with_settings({"cpu.arithmetic": arithmetic}), tmp_path)
    assert 0.0005 < export["measured"]["scale"][0] <= 0.001 and nncontrol.verify(tmp_path).passed
    assert export["quantisation"]["tracking"]["fixed"]["rmse"] == pytest.approx(scenario.run().metrics["rmse"], rel=0.1)


def test_finer_counts_leave_the_checkpoints_identity_alone(tmp_path):
    sensors = {"fine": {"encoder": {"resolution": 1e-4}}, "plain": {}}
    fine, plain = (nncontrol.export(heater({"sensor": keys}), tmp_path / name) for name, keys in sensors.items())
    assert fine["measured"]["top"] > plain["measured"]["top"] and fine["identity"] == plain["identity"]


TWO_LAGS = {"a": [[-10, 0], [0, -10]], "b": [[10, 0], [0, 10]], "c": [[1, 0], [0, 1]]}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"cpu.arithmetic": "fixed"},
        {"plant.output_range": [-1, 1], "plant.input_range": [-3e4, 3e4]},
        {  # the first output's large error must not hide the second's
            "plant": LAG | TWO_LAGS | {"input_range": [[-4, 4]] * 2, "output_range": [[-9, 9], [-3000, 3000]]},
            "reference.amplitude": [8.0, 0.2],
        },
    ],
)
def test_assumed_bits_that_would_coarsen_the_run_are_refused(changes, tmp_path):
    with pytest.raises(InputError, match=r"assumed sensor\.bits = 16 and actuator\.bits = 16"):
        nncontrol.export(nncontrol.Scenario(LONG_TRAVEL, changes), tmp_path)


def test_a_loop_at_rest_is_not_refused_for_half_a_count(tmp_path):
    scenario = nncontrol.Scenario(LONG_TRAVEL, {"reference": {"values": [0.0]}, "plant.output_range": [-1, 1]})
    assert nncontrol.export(scenario, tmp_path)["quantisation"]["tracking"]["float64"]["rmse"] < 1e-9


def test_a_format_too_slow_for_the_scenarios_chip_is_refused(tmp_path):
    cpu = {"arithmetic": "fixed", "target": "cortex-m0plus", "clock": 4e5}
    scenario = nncontrol.load("arm", {"cpu": cpu, "duration": 20, "events": [], "learning.mode": "frozen"})
    with pytest.raises(InputError, match="in float32"):
        nncontrol.export(scenario, tmp_path, format="float32")


def test_an_identified_plant_needs_the_real_ranges_and_every_scale_is_printed(tmp_path):
    v1 = shutil.copytree(Path(__file__).parent / "released/v1", tmp_path / "v1")
    words = ["export", f"{v1}/loop.toml", "--out", f"{v1}/out", "--set", "events=[]", "--set", "plant.kind=model.json"]
    for key, span in {"plant.input_range": "[0, 511.5]", "plant.output_range": "[0, 409.5]"}.items():
        done = CliRunner().invoke(main, words)
        assert done.exit_code == 2 and f"Give {key}" in done.stderr
        words += ["--set", f"{key}={span}"]
    rows = [line.split() for line in CliRunner().invoke(main, words).stdout.splitlines()]
    assert ["measured", "0", "to", "4,095", "0", "409.5", "0.1"] in rows
    assert ["command", "0", "to", "1,023", "0", "511.5", "0.5"] in rows


def test_a_reading_beyond_its_range_is_a_bad_sample_and_a_set_point_is_the_nearest_count(tmp_path):
    nncontrol.export(heater({"controller.kind": "pid"}), tmp_path)
    count = 300 / 4095
    reals = np.array([20 - 0.51 * count, 20 - 0.49 * count, 320 + 0.49 * count, 320 + 0.51 * count, 0, 900])
    calls = [f"CTL_{port.upper()}_TO_COUNTS({x})" for port in ("measured", "setpoint") for x in reals]
    calls += [f"ctl_{port}_to_counts({round(x * 1e6)})" for port in ("measured", "setpoint") for x in reals]
    prints = "".join(f'printf("%d ", {call});' for call in calls)
    printed = run_main([tmp_path], f'#include "ctl.h"\nint main(void) {{ {prints} }}', tmp_path)
    assert printed == [-1, 0, 4095, -1, -1, -1, 0, 0, 4095, 4095, 0, 4095] * 2

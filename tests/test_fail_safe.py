"""When a signal cannot be trusted, every controller goes to the safe command and says so."""

from dataclasses import dataclass

import numpy as np
import pytest
from exported import run_main
from loops import scenario

import nncontrol
from nncontrol import InputError
from nncontrol.blocks.status import Status
from nncontrol.compiler.reuse import reusing_programs
from nncontrol.scenario import built_in_scenarios

PERIOD, TIMEOUT, FULL_POWER = 2.0, 25, 400.0  # the heater's seconds, ticks and watts
FAULT = 500  # the tick at which it comes


@dataclass
class Proportional(nncontrol.Controller):
    def step(self, signals):
        return 8 * signals.error


each_controller = pytest.mark.parametrize("kind", ["pid", "feedback-error", "narma-l2", "bp-pid", Proportional])


def heater(kind="pid", setpoints=(195.0,), **keys):
    reference = {"kind": "steps", "values": list(setpoints), "hold": 900.0, "smoothing": 60.0}
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return nncontrol.load(
        "heater", {"controller.kind": kind, "duration": 3600.0, "events": [], "reference": reference} | keys
    )


def sensor(ticks=None, at=FAULT, **fault):
    return [{"at": at * PERIOD, "sensor": fault} | ({"duration": ticks * PERIOD} if ticks else {})]


def spells(result):
    return [(trip.loop, trip.status) for trip in result.trips if trip.status >= Status.BAD_SENSOR]


@each_controller
@pytest.mark.parametrize("fault", ["missing", "nan"])
def test_a_dead_sensor_holds_the_command_and_then_gives_the_safe_one(kind, fault):
    result = heater(kind, events=sensor(**{fault: True})).run()
    assert (result.command[FAULT : FAULT + TIMEOUT] == result.command[FAULT - 1]).all()
    assert (result.status[: FAULT + TIMEOUT] < Status.BAD_SENSOR).all()
    assert (result.command[FAULT + TIMEOUT :] == 0).all() and (result.status[FAULT + TIMEOUT :] == 5).all()
    assert "At 1050 s, bad sensor (status 5)" in repr(result) and "actuator" not in repr(result)


def test_the_plot_shades_the_time_under_the_safe_command():
    (shade,) = heater(events=sensor(100, missing=True)).run().plot().axes[2].patches
    assert (shade.get_x(), shade.get_width()) == (1050, 150)


def test_the_time_out_and_the_safe_command_can_be_given():
    result = heater(events=sensor(missing=True), sensor__timeout=6.0, actuator__safe=30.0).run()
    assert result.command[FAULT + 2] == result.command[FAULT - 1]
    assert result.command[FAULT + 3 :] == pytest.approx(30.0)
    with pytest.raises(InputError, match=r"actuator\.safe"):
        heater(actuator__safe=500.0).run()


def test_the_safe_command_is_the_one_nearest_zero():
    result = heater(events=sensor(missing=True), plant__input_range=[40.0, 400.0]).run()
    assert result.command[-1] == pytest.approx(40.0)


@each_controller
def test_power_up_gives_the_safe_command_until_the_first_good_reading(kind):
    result = heater(kind, events=sensor(5, at=0, missing=True)).run()
    assert (result.command[:5] == 0).all() and (result.status[:5] == 5).all() and (result.status[5:] < 5).all()


@each_controller
def test_control_resumes_without_a_bump(kind):
    result, back = heater(kind, events=sensor(100, missing=True)).run(), FAULT + 100
    assert result.output[back] < 150 and spells(result) == [(1, 5)]
    assert np.diff(result.command[back - 1 : back + 5]).max() < 0.03 * FULL_POWER
    assert result.output[back:].max() < 205 and result.output[-1] == pytest.approx(195, abs=12)


@each_controller
@pytest.mark.parametrize("fault", [{"stuck": True}, {"offset": -400.0}], ids=["stuck", "at its rail"])
def test_a_reading_that_does_not_answer_full_power_latches_the_safe_command(kind, fault):
    result = heater(kind, (150.0, 280.0, 280.0, 280.0), events=sensor(600, at=440, **fault)).run()
    tripped = np.argmax(result.status == Status.NO_RESPONSE)
    assert 440 < tripped < 1040 and result.command[tripped - 1] == pytest.approx(FULL_POWER, abs=0.01)
    assert (result.command[tripped + 1 :] == 0).all() and (result.status[tripped:] == 6).all()
    assert "no response (status 6)" in repr(result)


@pytest.mark.parametrize("noise", [0.6, 0.0])
@pytest.mark.parametrize(
    "keys",
    [
        {"events": [{"at": 500.0, "actuator": {"supply": 0.2}}]},
        {"plant__input_range": [0.0, 60.0], "plant__start": 80.0},
        {"plant__heat_capacity": 2e4, "plant__start": 100.0},
        {"plant__start": 20.0},
        {"plant__start": 0.0, "plant__ambient": 0.0},
        {"setpoints": (280.0, 20.0, 20.0, 20.0), "duration": 7200.0},
    ],
    ids=[
        "a sagging supply",
        "a weak heater",
        "a slow plant",
        "a cold start",
        "a start below the range",
        "switched off",
    ],
)
def test_a_working_sensor_does_not_trip(keys, noise):
    result = heater(sensor__noise=noise, **keys).run()
    assert max(part.metrics["saturated"] for part in result.segments) > 0 and not spells(result)


@pytest.mark.parametrize(("bits", "noise"), [(8, 0.0), (12, 0.0), (8, 0.6), (12, 0.1), (12, 0.6)])
def test_a_supply_that_is_only_just_too_weak_does_not_trip(bits, noise):
    case = heater(sensor__bits=bits, sensor__noise=noise)
    with reusing_programs():
        for supply in np.arange(0.2, 0.36, 0.005):
            sagging = case.with_settings({"events": [{"at": 500.0, "actuator": {"supply": supply}}]})
            assert not spells(sagging.run(trace=False)), supply


@pytest.mark.parametrize(("bits", "noise"), [(8, 0.0), (12, 0.0), (12, 0.6)])
def test_whenever_the_reading_sticks_the_heater_does_not_stay_at_full_power(bits, noise):
    """It is cooling fast when the set point jumps, at tick 100."""
    reference = {"values": [100.0, 280.0, *[280.0] * 20], "hold": 200.0}
    case = heater(reference=reference, sensor__bits=bits, sensor__noise=noise, plant__start=280.0)
    with reusing_programs():
        for tick in range(90, 190, 2):
            result = case.with_settings({"events": sensor(at=tick, stuck=True)}).run()
            assert (result.command > 0.999 * FULL_POWER).sum() < 150, tick


def test_a_reading_that_is_only_noise_trips():
    result = heater(setpoints=(195.0, 230.0, 230.0, 230.0), events=[{"at": 800.0, "plant": {"sensor_lag": 1e9}}]).run()
    assert spells(result) == [(1, 6)] and result.trips[0].start < 1500


def test_ticks_with_a_held_command_count_toward_the_trip():
    stuck, gaps = sensor(at=440, stuck=True), [{"at": 1100.5, "duration": 18.0, "every": 20.0, "sensor": {"nan": True}}]
    keys = {"setpoints": (150.0, 280.0, 280.0, 280.0), "sensor__stuck_timeout": 400.0}
    steady, intermittent = (heater(events=events, **keys).run().trips[0] for events in (stuck, stuck + gaps))
    assert steady.status == 6 and steady.start - 400 < 1100 and intermittent == steady


def test_a_coarse_reading_that_sticks_while_a_servo_slews_trips():
    servo = {"numerator": [10], "denominator": [0.05, 1, 0], "input_range": [-1, 1], "output_range": [-10, 10]}
    tables = {"period": 0.005, "duration": 5.0, "plant": servo | {"kind": "transfer-function"}, "sensor": {"bits": 8}}
    tables |= {"reference": {"values": [8.0]}, "controller": {"kind": "pid", "pid": {"kp": 1.0}}}
    result = nncontrol.Scenario(tables | {"events": [{"at": 0.3, "sensor": {"stuck": True}}]}).run()
    assert spells(result) == [(1, 6)] and result.output.max() < 8


@dataclass
class ShallowTank(nncontrol.Plant):
    """Its equations fail at once if the pump is reversed."""

    input_range, output_range, initial_state = (-1.0, 1.0), (0.0, 2.0), (0.001,)

    def derivative(self, t, x, u):
        return [u - 0.5 * np.sqrt(x[0])]

    def output(self, x):
        return x[0]


def test_the_time_out_comes_from_the_limit_that_the_plant_survives():
    assert scenario(ShallowTank, "pid", controller__pid={"kp": 1.0}).resolve().summary()["stuck_timeout"] == [2.5]


def test_a_stale_derivative_does_not_end_the_ramp_back():
    keys = {"controller__pid": {"kp": 20.0, "ki": 0.13, "kd": 200.0, "filter": 2.0}, "reference__smoothing": 0.0}
    result = heater(setpoints=(195.0, 240.0), events=sensor(50, at=455, missing=True), **keys).run()
    assert np.diff(result.command[504:515]).max() < 0.03 * FULL_POWER < result.command[515]


@pytest.mark.parametrize("name", built_in_scenarios())
def test_no_built_in_scenario_trips(name):
    assert not spells(nncontrol.load(name).run(trace=False))


@dataclass
class TwoLags(nncontrol.Plant):
    input_range = output_range = ((0.0, 1.0), (0.0, 1.0))
    initial_state = initial_input = (0.5, 0.5)

    def derivative(self, t, x, u):
        return u - x

    def output(self, x):
        return x


@pytest.mark.parametrize("kind", ["pid", "feedback-error", "bp-pid"])
@pytest.mark.parametrize(("fault", "status"), [("missing", 5), ("stuck", 6)])
def test_a_bad_sensor_stops_only_its_own_loop(kind, fault, status):
    reference = {"kind": "steps", "values": [[0.5, 0.5], [0.7, 0.8]], "hold": 30.0, "smoothing": 1.0}
    keys = {"reference": reference, "duration": 60.0, "controller__pid": {"kp": 1.0, "ki": 1.0}}
    result = scenario(TwoLags, kind, events=[{"at": 20.0, "sensor": {fault: [False, True]}}], **keys).run()
    assert spells(result) == [(2, status)] and result.command[-1, 1] == 0
    assert result.output[-1, 0] == pytest.approx(0.7, abs=0.005)


def test_a_bad_disturbance_channel_stops_only_its_feed_forward():
    keys = {"sensor__disturbances": {"convection": [0.4, 1.1]}, "events": sensor(at=100, missing=[False, True])}
    result = heater("feedback-error", (195.0, 120.0, 150.0, 150.0), **keys).run()
    assert not spells(result) and result.output[-1] == pytest.approx(150, abs=2)


def test_a_set_point_that_the_sensor_cannot_read_past_is_refused_but_off_is_not():
    with pytest.raises(InputError, match="cannot read past the set point 320"):
        heater(setpoints=(195.0, 320.0)).run()
    assert heater(setpoints=(20.0,)).run().command[-1] == 0


@pytest.mark.parametrize("kind", ["pid", "feedback-error"])
def test_a_smoothed_reference_starts_from_the_first_reading(kind):
    result = heater(kind, plant__start=60.0).run()
    assert result.reference[0] == 60 and result.command[:5].max() < 0.2 * FULL_POWER
    assert result.output.max() < 205


def test_the_first_tick_has_no_derivative_kick():
    result = scenario(controller="pid", controller__pid={"kp": 2.0, "kd": 0.5}).run()
    assert result.command[0] == pytest.approx(2.0)


DRIVER = """#include "ctl.h"
    static ctl_t c;
    static void run(int ticks, int32_t setpoint, int32_t measured) {
        int32_t command, status;
        while (ticks--) { ctl_step(&c, &setpoint, &measured, &command); ctl_learn(&c); }
        ctl_status(&c, &status);
        printf("%%f %%d ", CTL_COMMAND_FROM_COUNTS(command), status >= CTL_STATUS_BAD_SENSOR ? (int)status : 0);
    }
    #define AT CTL_MEASURED_TO_COUNTS
    int main(void) { ctl_init(&c); %s }"""


@pytest.fixture(scope="module", params=["pid", "feedback-error"])
def in_c(request, tmp_path_factory):
    """Runs some calls of `run`, and gives the watts and the fail-safe's status after each."""
    folder = tmp_path_factory.mktemp("firmware")
    nncontrol.export(heater(request.param), folder)
    assert "dead sensor, stuck sensor, railed sensor" in str(nncontrol.verify(folder))
    return lambda calls: np.reshape(run_main([folder], DRIVER % calls, tmp_path_factory.mktemp("build")), (-1, 2))


def test_the_c_times_out(in_c):
    first, good, held, safe = in_c("run(1, 2400, -1); run(50, 2400, 2380); run(25, 2400, -1); run(1, 2400, 9999);")
    assert first.tolist() == safe.tolist() == [0, 5] and held.tolist() == good.tolist() and good[0] > 0


def test_the_c_latches_until_it_is_initialised(in_c):
    calls = "run(900, AT(280), AT(150)); run(50, AT(200), AT(195)); ctl_init(&c); run(1, AT(195), AT(195));"
    stuck, mended, restarted = in_c(calls)
    assert stuck.tolist() == mended.tolist() == [0, 6] and restarted[0] > 100


def test_the_c_does_not_start_from_the_scenarios_command_far_from_its_start(in_c):
    assert in_c("run(1, AT(30), AT(30));").tolist() == [[0, 0]]


def test_the_c_does_not_chase_the_top_of_its_sensor(in_c):
    heating, past = in_c("run(60, CTL_SETPOINT_TOP, AT(300)); run(20000, CTL_SETPOINT_TOP, CTL_MEASURED_TOP);")
    assert heating[0] > 0 and past[0] == 0

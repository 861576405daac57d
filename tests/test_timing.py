import math
from dataclasses import dataclass

import numpy as np
import pytest
from loops import scenario

import nncontrol
from nncontrol.simulation.schedule import Schedule
from nncontrol.simulation.tasks import Cost, Task, Workload
from nncontrol.system.clock import Clock

NEIGHBOURS = [{"period": 0.05, "cost": 0.01, "priority": 1}, {"period": 0.5, "cost": 0.125, "priority": -1}]
MODES = ["online", "background", "batch", "host", "frozen"]


def analysed_response(task, tasks):
    """Textbook response-time analysis, over the whole busy period."""
    higher = [other for other in tasks if other.priority > task.priority]
    worst = 0
    for job in range(1, 1000):
        busy, demand = 0, job * task.cost.worst
        while busy != demand:
            busy = demand
            demand = job * task.cost.worst + sum(math.ceil((busy + o.jitter) / o.period) * o.cost.worst for o in higher)
        worst = max(worst, busy - (job - 1) * task.period + task.jitter)
        if busy <= job * task.period - task.jitter:
            return worst


def random_tasks(seed, jitter=0.0):
    rng = np.random.default_rng(seed)
    periods = rng.choice([10, 15, 20, 25, 40, 60, 100], rng.integers(2, 7)) * 10**6
    shares = rng.dirichlet(np.ones(len(periods))) * rng.uniform(0.4, 0.9)
    priorities = rng.permutation(len(periods)).tolist()
    tasks = [
        Task(str(i), int(period), Cost((int(period * share) + 1,)), priority, int(jitter * period))
        for i, (period, share, priority) in enumerate(zip(periods, shares, priorities, strict=True))
    ]
    return [Task("control", 600 * 10**6, priority=-1), *tasks]


def simulated_responses(tasks, ticks):
    schedule = Schedule(Workload(tasks[0], tuple(tasks[1:])), ticks * tasks[0].period)
    return [round(task["response_max"] * 1e9) for task in schedule.timing(Clock(0.6))["tasks"][1:]]


@pytest.mark.parametrize("seed", range(40))
def test_worst_response_times_equal_response_time_analysis(seed):
    tasks = random_tasks(seed)
    assert simulated_responses(tasks, 5) == [analysed_response(task, tasks) for task in tasks[1:]]


@pytest.mark.parametrize("seed", range(10))
def test_with_jitter_response_times_stay_within_the_analysis(seed):
    tasks = random_tasks(seed, jitter=0.2)
    for simulated, task in zip(simulated_responses(tasks, 50), tasks[1:], strict=True):
        assert task.cost.worst + 0.8 * task.jitter < simulated <= analysed_response(task, tasks)


@pytest.mark.parametrize(("delay", "stable"), [(0.0396, True), (0.0404, False)])
def test_a_computing_delay_destabilises_a_loop_at_its_delay_margin(delay, stable):
    # An integrator under gain k, sampled at T, with a delay d < T: z^2 + (k (T - d) - 1) z + k d, stable to d = 1 / k.
    overrides = {"controller__pid": {"kp": 25}, "reference__values": [0.01], "duration": 30, "cpu__step_time": delay}
    error = np.abs(scenario(controller="pid", **overrides).run().output - 0.01)
    assert (error[-20:].max() < error[:20].max()) == stable


def test_the_actuator_moves_when_the_step_ends_or_at_the_next_tick():
    cpu = {"step_time": 0.03, "tasks": NEIGHBOURS}
    at_once, latched = (scenario(cpu=cpu | {"actuation": when}).run() for when in ("immediate", "latched"))
    assert at_once.output[-1] == pytest.approx(1.9 - 0.04) and latched.output[-1] == pytest.approx(1.9 - 0.1)
    assert (at_once.timing["delay_min"], at_once.timing["delay_max"], latched.timing["delay_max"]) == (0.04, 0.04, 0.1)
    assert at_once.timing["cpu_load"] == pytest.approx(0.3 + 0.2 + 0.25)
    assert at_once.timing["deadline_misses"] == 0


RAMP = {"values": list(np.arange(20) / 10), "hold": 0.1}


def test_an_overrun_skips_the_next_tick_or_delays_it():
    cpu = {"step_time": [0.01, 0.01, 0.13, 0.01, 0.01, 0.01]}
    skipped, late = (
        scenario(reference=RAMP, cpu=cpu | {"overrun": how}, duration=0.6).run() for how in ("skip", "late")
    )
    np.testing.assert_allclose(skipped.command, [0, 0.1, 0.2, 0.2, 0.4, 0.5], atol=1e-12)
    np.testing.assert_allclose(late.command, [0, 0.1, 0.2, 0.3, 0.4, 0.5], atol=1e-12)
    assert (skipped.timing["deadline_misses"], late.timing["deadline_misses"]) == (2, 1)
    assert skipped.timing["delay_max"] == pytest.approx(0.13)


def test_random_costs_and_sporadic_tasks_give_their_mean_load():
    tasks = [{"period": 0.05, "mean_period": 0.2, "cost": 0.02, "priority": -1}]
    timing = scenario(cpu={"step_time": {"min": 0.01, "max": 0.03}, "tasks": tasks}, duration=1000).run().timing
    assert timing["cpu_load"] == pytest.approx(0.2 + 0.1, rel=0.02)
    assert (timing["delay_min"], timing["delay_median"], timing["delay_max"]) == pytest.approx(
        (0.01, 0.02, 0.03), rel=0.02
    )


def test_a_task_that_takes_the_whole_processor_starves_the_loop():
    result = scenario(cpu={"step_time": 0.01, "tasks": [{"period": 0.01, "cost": 0.02, "priority": 1}]}).run()
    assert (result.timing["deadline_misses"], result.timing["cpu_load"], result.timing["delay_max"]) == (20, 1, None)
    assert not result.output.any()


@dataclass
class Tallying(nncontrol.Controller):
    """Its command shows the newest sample that it has learned from, and a second weight how often it has learned."""

    def setup(self, loop):
        self.seen = nncontrol.sample(0.0, bound=1)
        self.newest = nncontrol.weights(0.0, bound=1)
        self.lessons = nncontrol.weights(0.0, bound=1e6)

    def step(self, signals):
        self.seen = signals.setpoint
        return self.newest

    def learn(self):
        self.newest = self.seen
        self.lessons += 1


def tallied(mode, learn_time, **keys):
    cpu = {"step_time": 0.02, "learn_time": learn_time}
    loaded = scenario(
        controller=Tallying, reference=RAMP, cpu=cpu, learning={"mode": mode, "batch": 4, "queue": 2}, **keys
    )
    simulation = nncontrol.Simulation(loaded)
    result = simulation.run()
    return np.round(result.command * 10).astype(int).tolist(), simulation.variable("law.lessons"), result.timing


def test_online_learning_is_in_use_at_the_next_tick():
    for mode in ("online", "background"):
        newest, lessons, timing = tallied(mode, 0.05)
        assert newest == [0, *range(19)] and lessons == 20
        assert timing["update_latency"] == pytest.approx(0.1) and timing["cpu_load"] == pytest.approx(0.7)


def test_background_learning_falls_behind_but_misses_no_deadline():
    newest, _, timing = tallied("background", 0.16)  # two ticks' spare time
    assert newest[:16] == [0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 6, 6, 8, 8]
    assert timing["deadline_misses"] == 0 and tallied("online", 0.16)[2]["deadline_misses"] == 20


def test_batch_learning_pays_for_collecting_and_training():
    newest, lessons, timing = tallied("batch", 0.025, learning__epochs=2)  # 0.2 s of work fills 2.5 ticks
    assert newest == [0] * 6 + [3] * 6 + [9] * 6 + [15] * 2 and lessons == 3 * 8
    assert timing["update_latency"] == pytest.approx(0.4, abs=0.1)


def test_host_learning_pays_for_the_link_both_ways():
    # 20 bytes up and 8 down at 100 bytes a second, 50 ms each way, and 40 lessons at 200 a second: 0.58 s.
    keys = {"link": {"latency": 0.05, "bandwidth": 100}, "learning__host_speed": 200, "learning__host_epochs": 10}
    newest, lessons, timing = tallied("host", 9.0, **keys)
    assert newest == [0] * 9 + [3] * 9 + [12] * 2 and lessons == 80
    assert timing["cpu_load"] == pytest.approx(0.2)
    lossy = tallied("host", 9.0, **keys, link__loss=0.6, duration=200)[2]
    assert lossy["update_latency"] > timing["update_latency"] + 0.2


def test_frozen_weights_come_from_a_rehearsal_and_stay():
    newest, lessons, timing = tallied("frozen", 0.05, learning__pretrain={"duration": 0.8})
    assert newest == [7] * 20 and lessons == 8 and timing["update_latency"] is None


def test_learning_can_be_frozen_mid_run():
    assert tallied("online", 0.05, learning__freeze_at=0.5)[0] == [0, 0, 1, 2, 3] + [4] * 15


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("overrun", ["skip", "late"])
def test_a_replayed_schedule_equals_the_event_by_event_run(mode, overrun, monkeypatch):
    cpu = {"step_time": [0.02, 0.03], "learn_time": 0.07, "tasks": NEIGHBOURS, "overrun": overrun}
    reference = {"kind": "sine", "amplitude": 1, "period": 7.3}
    loaded = scenario(
        controller=Tallying, reference=reference, cpu=cpu, learning={"mode": mode, "batch": 7}, duration=300.3
    )
    simulations = [nncontrol.Simulation(loaded)]
    monkeypatch.setattr("nncontrol.simulation.tasks.Workload.hyperperiod", None)  # so that no repeat is looked for
    simulations.append(nncontrol.Simulation(loaded))
    replayed, stepped = (simulation.run() for simulation in simulations)
    starves = (mode, overrun) == ("online", "late")  # the lowest task's jobs only grow older
    assert [bool(simulation._schedule.repeating) for simulation in simulations] == [not starves, False]
    np.testing.assert_array_equal(replayed.output, stepped.output)
    assert replayed.timing == stepped.timing


def test_a_sample_stays_in_the_queue_until_the_learner_has_the_processor():
    cpu = {"step_time": 0.01, "tasks": [{"period": 100.0, "cost": 0.5, "priority": -1}]}
    timing = scenario(controller=Tallying, cpu=cpu, learning={"mode": "background", "queue": 2}).run().timing
    assert timing["samples_learned"] == (20 - 4) / 20  # six come while it waits, and two are kept


def test_execution_times_scale_with_the_clock():
    fast, slow = (
        nncontrol.load("arm", {"cpu": {"target": "cortex-m3", "clock": clock, "wait_states": 0}, "duration": 1})
        .run()
        .timing
        for clock in ("72 MHz", 18e6)
    )
    assert slow["delay_max"] == pytest.approx(4 * fast["delay_max"], rel=1e-3)
    assert slow["cpu_load"] == pytest.approx(4 * fast["cpu_load"], rel=1e-3)

"""Time one tick of a learning control loop, compilation excluded and recording included.

With --peers, the same loop is timed as written for other tools (pip install control pathsim jax).
"""

import argparse
import json
import time
from functools import partial

import by_hand
import workload

from nncontrol.compiler.reuse import reusing_programs
from nncontrol.reports.tables import table

SLOW_TICKS = 20_000  # enough for the peers that take microseconds a tick
PEERS = {
    "C, -O3 -march=native": (by_hand.with_c, None),
    "Numba by hand": (by_hand.with_numba, None),
    "JAX lax.scan": (by_hand.with_jax, 200_000),
    "SimPy + NumPy": (by_hand.with_simpy, SLOW_TICKS),
    "python-control": (by_hand.with_python_control, SLOW_TICKS),
    "PathSim": (by_hand.with_pathsim, SLOW_TICKS),
}


def timed(run, ticks, repeats=3):
    """The best of a few runs after one to compile."""
    rmse, best = run(), float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        run()
        best = min(best, time.perf_counter() - started)
    return {"ticks": ticks, "rmse": rmse, "us_per_tick": best / ticks * 1e6}


def time_nncontrol(ticks, hidden, cpu=None):
    scenario = workload.scenario(ticks, hidden).with_settings({"cpu": cpu})
    with reusing_programs():
        return timed(lambda: scenario.run().metrics["rmse"], ticks, repeats=9)


def three_tasks(jitter):
    tasks = [{"period": period, "cost": cost, "priority": priority} for period, cost, priority in by_hand.OTHER_TASKS]
    return {"step_time": by_hand.STEP_TIME, "jitter": jitter, "tasks": tasks}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ticks", type=int, default=1_000_000)
    parser.add_argument("--hidden", type=int, nargs="+", default=[16])
    parser.add_argument("--peers", action="store_true", help="time the other tools too")
    parser.add_argument("--cpu", action="store_true", help="time the loop on a CPU that it shares with two tasks too")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    ours, others = time_nncontrol(args.ticks, args.hidden), {}
    for name, (peer, most) in PEERS.items() if args.peers else ():
        ticks = min(args.ticks, most or args.ticks)
        others[name] = timed(partial(peer, ticks, args.hidden), ticks)
    if args.cpu:
        ticks = min(args.ticks, SLOW_TICKS)
        others["nncontrol, three tasks"] = time_nncontrol(args.ticks, args.hidden, three_tasks(0.0))
        others["nncontrol, three tasks with jitter"] = time_nncontrol(ticks, args.hidden, three_tasks(by_hand.JITTER))
        others["SimPy + NumPy, three tasks with jitter"] = timed(
            partial(by_hand.with_simpy, ticks, args.hidden, True), ticks
        )
    if args.json:
        print(json.dumps(ours | {"others": others}))
        return
    rows = [
        [name, run["ticks"], f"{run['rmse']:.9f}", run["us_per_tick"], run["us_per_tick"] / ours["us_per_tick"]]
        for name, run in ({"nncontrol": ours} | others).items()
    ]
    print(table(["", "ticks", "rmse", "us a tick", "ratio"], rows))


if __name__ == "__main__":
    main()

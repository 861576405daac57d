"""A restore lasts, or says that it did not happen; and what an interrupt writes is seen by the main loop."""

from dataclasses import dataclass

import numpy as np
import pytest
from exported import functions_of, heater, needs, random_network, run_main, saved, steps

import nncontrol
from nncontrol.blocks.rollback import Rollback
from nncontrol.compiler import Module, weights
from nncontrol.firmware import boards
from nncontrol.firmware.checkpoint import Verdict
from nncontrol.firmware.interface import Call, read_interface
from nncontrol.firmware.toolchains import find_toolchain

FALL_BACK = """#include <stdlib.h>
    #include <string.h>
    #include "ctl.h"
    static ctl_t c;
    static const uint8_t wanted[] = {%s};
    static int tick(int32_t setpoint, int32_t measured) {
        int32_t command, status;
        ctl_step(&c, &setpoint, &measured, &command); ctl_learn(&c); ctl_learn(&c); ctl_status(&c, &status);
        return status == 3 || status == 4;
    }
    static void follow(int ticks) { for (int i = 0; i < ticks; i++) tick(2220 + i / 20 %% 2 * 40, 2240 + i %% 3); }
    static int upset(void) {
        for (int i = 0; i < 200; i++) if (tick(2240, 2160 + 8 * abs(i %% 40 - 20))) return 1;
        return 0;
    }
    static int has_wanted(void) {
        uint8_t now[sizeof wanted];
        ctl_save(&c, now);
        return !memcmp(now, wanted, sizeof now);
    }
    int main(void) {
        ctl_init(&c); follow(100); ctl_restore(&c, wanted); follow(20);
        printf("%%d ", has_wanted()); printf("%%d ", upset()); printf("%%d ", has_wanted());
        ctl_init(&c); follow(100); upset(); ctl_restore(&c, wanted); tick(2100, 900); printf("%%d", has_wanted());
    }"""


def halved(folder):
    return nncontrol.make_checkpoint(
        folder, {name: values / 2 for name, values in nncontrol.read_checkpoint(folder, saved(folder)).items()}
    )


@dataclass
class Creeping(nncontrol.Controller):
    """Adds to the PID's gain, so that it has a part in any oscillation."""

    supervised = True

    def setup(self, loop):
        self.pid, self.gain = nncontrol.Pid(), weights(2.0, bound=8)
        self.pid.setup(loop)

    def step(self, signals):
        self.valid = abs(signals.error) < 0.2
        return self.pid.step(signals, self.gain * signals.error)

    def learn(self):
        self.gain += 0.001


@pytest.mark.parametrize("mode", ["online", "background"])
def test_a_fall_back_returns_to_the_restored_weights(mode, tmp_path):
    nncontrol.export(heater({"controller.kind": Creeping, "learning.mode": mode}), tmp_path)
    printed = run_main([tmp_path], FALL_BACK % ",".join(map(str, halved(tmp_path))), tmp_path, [])
    assert printed == [0, 1, 1, 1]  # it learns on, falls back to them, and keeps those restored while fallen back


def test_weights_set_before_learning_begins_are_the_ones_to_go_back_to():
    law = Module()
    law.gain = weights(1.0, bound=4)
    rollback = Rollback(law, time_scale=10)
    law.gain = 3.0
    rollback.update(np.True_, lambda: None)
    assert law.gain == 3.0


@pytest.mark.parametrize("kind", ["feedback-error", "feedback-error-kalman"])
def test_nothing_learned_before_a_restore_pulls_the_weights_after_it(kind, tmp_path):
    scenario = heater({"controller.kind": kind, "cpu.arithmetic": "fixed"})
    nncontrol.export(scenario, tmp_path)
    functions, ticks = functions_of(tmp_path), steps(tmp_path, scenario.run().counts())
    learn, restore = Call(functions["learn"], b""), Call(functions["restore"], halved(tmp_path))
    first = saved(tmp_path)

    def after(learning):
        # The step must see the same weights in both, so only the learner's own memory differs.
        lesson = [learn, Call(functions["restore"], first)] if learning else []
        before = [call for tick in ticks[:500] for call in (tick, *lesson)]
        return saved(tmp_path, [*before, restore, *(call for tick in ticks[500:1000] for call in (tick, learn))])

    assert after(learning=True) == after(learning=False) != restore.inputs


@pytest.mark.parametrize("mode", ["online", "background", "batch", "network"])
def test_a_restore_that_interrupts_learning_or_is_interrupted_by_it_is_whole_or_refused(mode, tmp_path):
    if mode == "network":
        random_network(tmp_path / "net.npz", (2, 3, 1))
        nncontrol.export(tmp_path / "net.npz", tmp_path, learn=True)
        before, learn = [], Call(functions_of(tmp_path)["train"], np.array([900, -700, 2000], "<i2").tobytes())
    else:
        scenario = heater({"learning.mode": mode, "learning.batch": 3, "learning.epochs": 1, "cpu.arithmetic": "fixed"})
        nncontrol.export(scenario, tmp_path)
        learn, ticks = Call(functions_of(tmp_path)["learn"], b""), steps(tmp_path, scenario.run().counts())
        before = [call for tick in ticks[:480] for call in (learn, tick)]
    interface, toolchain = read_interface(tmp_path), find_toolchain("cortex-m3")
    board = boards.Board(boards.build(tmp_path, interface, toolchain, tmp_path)[0], interface, toolchain, tmp_path)
    init, save = (Call(functions_of(tmp_path)[name], b"") for name in ("init", "save"))
    restore = Call(functions_of(tmp_path)["restore"], halved(tmp_path))
    for call in (init, *before):
        board.call(call)
    start = board.snapshot()

    def in_turn(*calls):
        board.rewind(start)
        return [board.call(call) for call in (*calls, save)][-1]

    def outcomes(first, second):
        board.rewind(start)
        symbol, arguments = board.prepare(first)
        length, answers = board.emulator.measure(symbol, *arguments).instructions, []
        for after in {*range(1, 30), *np.linspace(1, length - 1, 150).astype(int), *range(length - 30, length)}:
            board.rewind(start)
            if board.emulator.interrupt(
                symbol, *arguments, after=int(after), handler=lambda at: answers.append(board.call(second, stack=at))
            ):
                yield int.from_bytes(answers[-1], "little"), board.call(save)

    learned, lasting = in_turn(learn), {restore.inputs, in_turn(restore, learn)}
    assert learned != in_turn()
    expected = {(Verdict.BUSY, learned), *((Verdict.RESTORED, block) for block in lasting)}
    assert (Verdict.BUSY, learned) in set(outcomes(learn, restore)) <= expected
    if mode != "network":  # whose training cannot be skipped
        assert {block for _, block in outcomes(restore, learn)} <= lasting


@needs("gcc")
def test_a_status_polled_under_link_time_optimisation_changes(tmp_path):
    nncontrol.export(heater(), tmp_path)
    program = """#include <signal.h>
        #include <stdlib.h>
        #include <sys/time.h>
        #include "ctl.h"
        static ctl_t c;
        static void interrupt(int number) {
            static int32_t ticks, level = 2000, command;
            ctl_step(&c, &level, &level, &command); (void)number;
            if (++ticks > 2000) _Exit(0);
        }
        int main(void) {
            int32_t status;
            struct itimerval often = {{0, 1000}, {0, 20000}};
            ctl_init(&c); signal(SIGALRM, interrupt); setitimer(ITIMER_REAL, &often, 0);
            do ctl_status(&c, &status); while (!status);
            printf("%d", status != 0);
        }"""
    assert run_main([tmp_path], program, tmp_path, ["-flto", "-O3", "-D_DEFAULT_SOURCE"]) == [1]

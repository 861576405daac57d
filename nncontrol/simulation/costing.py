"""What a scenario's controller asks of its processor: time, and bytes to move."""

from collections.abc import Iterable
from dataclasses import replace

from nncontrol.compiler import cost
from nncontrol.compiler.module import variables
from nncontrol.compiler.native import in_arithmetic
from nncontrol.compiler.program import Arithmetic, Program, Variable
from nncontrol.compiler.reuse import reused
from nncontrol.controllers.unit import ControlUnit
from nncontrol.settings import timing
from nncontrol.simulation import assembly
from nncontrol.simulation.tasks import Cost, Learner, Link, Task, Workload
from nncontrol.system import Draft, System
from nncontrol.system.clock import Clock

CYCLES_TO_COPY_A_BYTE = {"atmega328p": 8}  # and 2 elsewhere
STALLS_A_CYCLE = 0.2  # for each wait state: twice the jumps and reads of constants, which no prefetch buffer hides
MARGIN = 0.25  # for the estimate's own error, another compiler and the entry to an interrupt


def cycles(system: System, target: str) -> dict[str, int]:
    """The estimated slowest paths of `step` and `learn`, built at -Os, with no wait states."""
    unit, arithmetic = exported_unit(system), costed_arithmetic(system)

    def count() -> dict[str, int]:
        program = in_arithmetic(unit.traced(), arithmetic)
        return {function: cost.cycles(program, function, target) for function in program.functions}

    return reused((unit, arithmetic, target), count, data=variables(unit).values())


def exported_unit(system: System) -> ControlUnit:
    return assembly.control_unit(replace(system, counts=True))


def exported_program(system: System) -> Program:
    return in_arithmetic(exported_unit(system).traced(), costed_arithmetic(system))


def costed_arithmetic(system: Draft) -> Arithmetic:
    return "fixed" if system.settings.cpu.arithmetic == "fixed" else "float32"


def budgeted_seconds(cpu: timing.Cpu, cycles: float) -> float:
    """The time to allow for so many estimated cycles on a real part."""
    assert cpu.hertz
    return cycles * (1 + STALLS_A_CYCLE * cpu.flash_wait_states) * (1 + MARGIN) / cpu.hertz


def workload(system: System, program: Program, clock: Clock) -> Workload:
    cpu, learning, link = system.settings.cpu, system.settings.learning, system.settings.link

    def units(cost: timing.Cost | None) -> Cost:
        if isinstance(cost, timing.RandomCost):
            return Cost((clock.units(cost.min),), clock.units(cost.max - cost.min))
        return Cost(tuple(map(clock.units, cost if isinstance(cost, list) else [cost or 0])))

    step_time, learn_time, byte_time = cpu.step_time, cpu.learn_time, 0.0
    if cpu.target:
        estimates = cycles(system, cpu.target)
        step_time = budgeted_seconds(cpu, estimates["step"]) if step_time is None else step_time
        learn_time = budgeted_seconds(cpu, estimates["learn"]) if learn_time is None else learn_time
        byte_time = budgeted_seconds(cpu, CYCLES_TO_COPY_A_BYTE.get(cpu.target, 2))

    mode = learning.mode if program.functions["learn"] else "frozen"
    sample_bytes, weight_bytes = (
        size(v for v in program.variables if v.role == role) for role in ("sample", "weights")
    )
    queue, batch, epochs = {
        "background": (learning.queue, 1, 1),
        "batch": (learning.batch, learning.batch, learning.epochs),
        "host": (learning.batch, learning.batch, learning.host_epochs),
    }.get(mode, (0, 1, 1))
    cost = units(1 / learning.host_speed if mode == "host" else None if mode == "frozen" else learn_time)
    return Workload(
        control=Task("control", clock.period, units(step_time), jitter=clock.units(cpu.jitter)),
        others=tuple(
            Task(
                task.name,
                max(1, clock.units(task.period)),
                units(task.cost),
                task.priority,
                clock.units(task.jitter),
                clock.units((task.mean_period or task.period) - task.period),
            )
            for task in cpu.tasks
        ),
        learner=Learner(
            mode, cost, clock.units(weight_bytes * byte_time), queue, batch, epochs, sample_bytes, weight_bytes
        ),
        link=Link(clock.units(link.latency), 1 / clock.seconds(link.bandwidth), link.loss)
        if mode == "host"
        else Link(),
        late=cpu.overrun == "late",
        latched=cpu.actuation == "latched",
    )


def size(variables: Iterable[Variable]) -> int:
    def width(variable: Variable) -> int:
        if variable.kind == "real":
            return variable.bits // 8
        return 1 if variable.high < 2**7 else 2 if variable.high < 2**15 else 4

    return sum(variable.value.size * width(variable) for variable in variables)

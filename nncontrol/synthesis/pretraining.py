"""Weights learned offline beforehand, in a run of their own."""

from dataclasses import replace

from nncontrol.catalog import Recipe
from nncontrol.errors import InputError
from nncontrol.settings.timing import Cpu, Learning
from nncontrol.simulation.loop import Simulation
from nncontrol.synthesis.design import Designer, design
from nncontrol.system import System
from nncontrol.system.specification import specify

PRETRAINING_SEEDS = 2**64  # beyond any that a scenario would be judged on


def pretrain(system: System, duration: float, plant: Recipe | None = None) -> System:
    """With the weights that its controller learns, on its own plant or another.

    That run has no events and unlimited computing, and set points and noise of its own.
    """
    settings, run = system.settings, system
    if round(duration / settings.period) < 1:
        raise InputError(f"learning.pretrain.duration: must be at least the period, {settings.period:g} s")
    if plant:
        run = design(replace(system, plant=specify(plant.make(), settings.period), plant_recipe=plant), system.gains)
        Designer(run).check("learning.pretrain.plant")
    cpu = Cpu(arithmetic=settings.cpu.arithmetic, actuation=settings.cpu.actuation)
    run = run.with_sections(learning=Learning(), cpu=cpu, events=[], duration=duration)
    simulation = Simulation(replace(run, signal_seed=settings.seed + PRETRAINING_SEEDS), trace=False)
    if not simulation.program.functions["learn"]:
        return system
    if divergence := simulation.run().divergence:
        raise InputError(f"learning.pretrain: there are no weights to start from. {divergence}")
    names = [variable.name for variable in simulation.program.variables if variable.role == "weights"]
    return replace(system, weights=tuple((name, simulation.variable(name)) for name in names))

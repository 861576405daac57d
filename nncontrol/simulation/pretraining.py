"""Weights learned offline beforehand, in a rehearsal of the scenario."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.errors import InputError
from nncontrol.settings.timing import Pretraining
from nncontrol.simulation.reuse import reused

if TYPE_CHECKING:
    from nncontrol.scenario import Scenario


def pretrained_weights(scenario: "Scenario", counts: bool) -> dict[str, np.ndarray]:
    """The rehearsal has no events and unlimited computing, and set points and noise of its own."""
    from nncontrol.simulation.loop import Simulation

    settings = scenario.settings
    if settings.learning.pretrain is None and settings.learning.mode != "frozen":
        return {}
    plan = settings.learning.pretrain or Pretraining()
    cpu = settings.cpu.model_dump(include={"arithmetic", "actuation"})
    overrides: dict[str, Any] = {"learning": None, "cpu": cpu, "events": []}
    overrides["duration"] = plan.duration or settings.duration
    plant = dict(plan.plant or {})
    if plan.log:
        plant["kind"] = reused((scenario.folder, plan), lambda: _model_of_log(scenario, plan))
    if "kind" in plant:  # the weights mean something only on the same scales
        own = scenario.plant.plant
        overrides["plant"] = {"input_range": own.input_range, "output_range": own.output_range}
    if plant and not settings.controller.pid:
        overrides["controller.pid"] = {name: gain.tolist() for name, gain in scenario.derived.gains._asdict().items()}
    if plant and not settings.nominal:  # and only at the same time scale and delay
        overrides["nominal"] = scenario.tables["plant"]
    overrides |= {f"plant.{key}": value for key, value in plant.items()}
    rehearsal = Simulation(scenario.with_settings(overrides), trace=False, counts=counts, rehearsal=True)
    if not rehearsal.traced.functions["learn"]:
        return {}
    if divergence := rehearsal.run().divergence:
        raise InputError(f"learning.pretrain: there are no weights to start from. {divergence}")
    return {v.name: rehearsal.controller.real(v.name) for v in rehearsal.traced.variables if v.role == "weights"}


def _model_of_log(scenario: "Scenario", plan: Pretraining) -> Any:
    from nncontrol.identification import identify
    from nncontrol.logs import read_log

    assert plan.log and plan.input is not None and plan.output is not None
    found = identify(read_log(scenario.folder / plan.log, plan.input, plan.output, time=plan.time))
    if found.failures:
        raise InputError(f"learning.pretrain.log: {plan.log} gives no useful model. {found.failures[0]}")
    return found.model

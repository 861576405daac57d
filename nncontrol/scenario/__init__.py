"""From a scenario's keys to a resolved system."""

from nncontrol.scenario.scenario import Scenario, built_in_scenarios, load, run

__all__ = ["Scenario", "built_in_scenarios", "load", "run"]

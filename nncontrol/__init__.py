"""Neural controllers that learn online in a SimPy loop and leave as bit-exact fixed-point C."""

import importlib
from pkgutil import extend_path
from typing import Any

# Started in a checkout, Python finds this folder first and would miss the installed plants and scenarios.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"

# Imported on first use, so that the command line starts quickly.
_PUBLIC = {
    "errors": ["InputError"],
    "plant": ["Plant"],
    "scenario": ["Scenario", "load"],
    "system": ["System"],
    "simulation.loop": ["Simulation"],
    "simulation.result": ["Result"],
    "controllers.base": ["Controller", "Loop", "Signals"],
    "controllers.pid": ["Pid"],
    "networks": ["Network"],
    "learning": ["Momentum", "normalised_step"],
    "compiler": [
        *("Module", "Random", "Ring", "counter", "flag", "sample", "scratch", "state", "weights"),
        *("narrow", "repeat", "to_integer", "when"),
    ],
    "identification": ["excite", "identify", "load_model"],
    "logs": ["read_log"],
    "firmware.export": ["export"],
    "firmware.verify": ["verify"],
    "firmware.checkpoint": ["make_checkpoint", "read_checkpoint"],
    "studies.tune": ["tune"],
    "studies.compare": ["compare"],
    "studies.latency": ["latency"],
    "studies.check": ["check", "assert_tracks"],
    "studies.sweep": ["sweep"],
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nncontrol' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

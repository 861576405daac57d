"""A scenario and a plant to start from."""

import re
from pathlib import Path
from string import Template
from typing import NamedTuple

from nncontrol.errors import InputError
from nncontrol.files import write_atomically

TEMPLATES = Path(__file__).with_name("templates")


class Starter(NamedTuple):
    scenario: Path
    plant: Path

    def __repr__(self) -> str:
        return f'Wrote {self.scenario} and {self.plant}. Next: nncontrol run "{self.scenario}" --out results'


def new(name: str | Path) -> Starter:
    """Write NAME.toml and NAME.py, unless either exists."""
    name = Path(name)
    stem = name.stem if name.suffix in (".toml", ".py") else name.name
    if not re.fullmatch(r"\w[\w .-]*", stem):
        raise InputError(f"'{stem}' cannot name a scenario; use letters, digits, spaces, hyphens and underscores")
    plant_class = re.sub(r"[^A-Za-z0-9]", "", stem.title())
    if not plant_class[:1].isalpha() or plant_class in ("True", "False", "None"):
        plant_class = f"Plant{plant_class}"
    scenario, plant = name.with_name(f"{stem}.toml"), name.with_name(f"{stem}.py")
    for path in (scenario, plant):
        if path.exists():
            raise InputError(f"{path} exists already; choose another name")
    for path, template in ((plant, "plant.txt"), (scenario, "scenario.txt")):
        text = Template((TEMPLATES / template).read_text(encoding="utf-8"))
        write_atomically(path, text.substitute(file=plant.name, plant_class=plant_class))
    return Starter(scenario, plant)

"""Finds the keys that are each valid, but that the rest of a scenario leaves with nothing to do."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from nncontrol import catalog
from nncontrol.controllers.base import Controller
from nncontrol.controllers.open_loop import OpenLoop
from nncontrol.settings import Event
from nncontrol.system import Draft
from nncontrol.system.clock import Clock
from nncontrol.system.events import spans

REPETITIONS_TRIED = 10_000
MODES_OF_KEY = {
    "learning.queue": ("background",),
    "learning.batch": ("batch", "host"),
    "learning.epochs": ("batch",),
    "learning.host_epochs": ("host",),
    "learning.host_speed": ("host",),
    "link.latency": ("host",),
    "link.bandwidth": ("host",),
    "link.loss": ("host",),
    "learning.freeze_at": ("online", "background", "batch", "host"),
}
LENGTH = ("duration", "period")
Tables = Mapping[str, Any]


class Unused(NamedTuple):
    """`verdict` says when it is refused: on loading, or only by `run` if another command has a use for it."""

    key: str
    reason: str
    causes: tuple[str, ...] = ()  # the keys that leave it unused
    verdict: Literal["load", "run", "mention"] = "load"

    def __str__(self) -> str:
        return f"{self.key}: has no effect, because {self.reason}"

    @property
    def entry(self) -> str:
        """Its name in the scenario's `unused`. Events have none of their own, since an override can renumber them."""
        return "events" if self.key.startswith("events.") else self.key


def unused_keys(draft: Draft, overrides: Mapping[str, Any]) -> list[Unused]:
    return [*_events(draft), *_law(draft), *_learning(draft, overrides)]


def is_mistake(unused: Unused, tables: Tables, written: Tables, overrides: Tables) -> bool:
    """It is none if an override of another key left it unused, as a shorter `duration` does a late event."""
    if unused.entry == "events":
        event = tables["events"][int(unused.key.split(".")[1])]
        is_new = not any(event is old for old in written.get("events", ()))
    else:
        is_new = _is_overridden(unused.key, overrides)
    if is_new and unused.verdict != "mention":
        return True
    listed = unused.entry in (tables.get("unused") or ())
    return not listed and not any(_is_overridden(cause, overrides) for cause in unused.causes)


def _is_overridden(key: str, overrides: Mapping[str, Any]) -> bool:
    return any(f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.") for other in overrides)


def _events(draft: Draft) -> Iterator[Unused]:
    settings, clock = draft.settings, Clock(draft.settings.period)
    last_tick = (settings.ticks - 1) * clock.period
    plant_step = clock.units(draft.plant.period or 0)
    uses = Counter(key for event in settings.events for key in _keys(event))

    def covers(event: Event, step: int, after: int = 0) -> bool:
        """Whether it is ever in force at a multiple of `step`, or with `after` just before one."""
        repetitions = itertools.islice(spans(event, clock, last_tick + 1), REPETITIONS_TRIED)
        return any(-(first + after) % step < undone - first for first, undone in repetitions)

    def reaches_discrete_plant(event: Event) -> bool:
        shows_in_a_reading = not event.actuator.model_fields_set and covers(event, clock.period)
        return shows_in_a_reading or covers(event, plant_step, after=1)

    for i, event in enumerate(settings.events):
        if clock.units(event.at) > last_tick:
            reason = f"the run's last tick is at {clock.seconds(last_tick):g} s; move the event or lengthen duration"
            yield Unused(f"events.{i}.at", reason, LENGTH)
        elif event.every and not event.duration and all(uses[key] == 1 for key in _keys(event)):
            reason = "nothing undoes the change before it repeats; give the event a duration"
            yield Unused(f"events.{i}.every", reason, ("events",))
        elif event.duration and event.sensor.model_fields_set and not covers(event, clock.period):
            reason = f"it falls between two readings, which are {settings.period:g} s apart; lengthen its duration"
            yield Unused(f"events.{i}.sensor", reason, ("duration",))
        elif event.duration and plant_step and not reaches_discrete_plant(event):
            reason = f"it falls between two steps of the plant, {clock.seconds(plant_step):g} s apart; lengthen it"
            yield Unused(f"events.{i}", reason, ("duration",), "run")


def _keys(event: Event) -> set[tuple[str, str]]:
    return {(part, "missing" if key == "nan" else key) for part, keys in event.change.items() for key in keys}


def _law(draft: Draft) -> Iterator[Unused]:
    settings, law = draft.settings, draft.law
    if settings.controller.hidden and "hidden" not in catalog.fields(law):
        reason = f"{settings.controller.title} has no hidden layers to set"
        yield Unused("controller.hidden", reason, ("controller.kind",))
    if settings.controller.pid and type(law) is OpenLoop and settings.supervisor is None:
        yield Unused("controller.pid", "open-loop has no PID", ("controller.kind", "supervisor"), "mention")
    if settings.sensor.stuck_timeout and not law.closed_loop:
        yield Unused("sensor.stuck_timeout", "an open loop does not wait for an answer", ("controller.kind",))
    identifier = draft.identifier_recipe and draft.identifier_recipe.make()
    if identifier and identifier.momentum and identifier.rule != "momentum":
        yield Unused("identifier.momentum", 'it needs rule = "momentum"', ("identifier.rule",))
    if settings.solver != "auto" and draft.plant.period:
        yield Unused("solver", "the plant is discrete", ("plant",), "mention")


def _learning(draft: Draft, overrides: Mapping[str, Any]) -> Iterator[Unused]:
    settings, learning, law = draft.settings, draft.settings.learning, type(draft.law)
    given = [*_changed("learning", learning), *_changed("link", settings.link)]
    if law.learn is Controller.learn and settings.identifier is None:
        for key in given + ["cpu.learn_time"] * bool(settings.cpu.learn_time):
            yield Unused(key, f"{settings.controller.title} does not learn", ("controller.kind", "identifier"), "run")
        return
    for key in given:
        if learning.mode not in (modes := MODES_OF_KEY.get(key, (learning.mode,))):
            # `latency` runs every mode from one file, so only a mode that was not chosen beside the key is a mistake.
            chosen = "mode" in learning.model_fields_set and (
                _is_overridden("learning.mode", overrides) or not _is_overridden(key, overrides)
            )
            reason = f"learning.mode is {learning.mode}; it is for {' or '.join(modes)}, and for `nncontrol latency`"
            advice = "" if chosen else ". Set learning.mode too"
            yield Unused(key, reason + advice, ("learning.mode",), "mention" if chosen else "run")
    if learning.freeze_at and learning.freeze_at > settings.duration:
        yield Unused("learning.freeze_at", f"the run ends at {settings.duration:g} s", LENGTH)
    if (plan := learning.pretrain) and plan.time is not None and not plan.log:
        yield Unused("learning.pretrain.time", "there is no log for it to name a column of")
    if plan and plan.log and "kind" in (plan.plant or {}):
        yield Unused("learning.pretrain.plant.kind", "the log gives the plant")


def _changed(name: str, table: BaseModel) -> list[str]:
    """A result records every default, and must still run."""
    return [f"{name}.{key}" for key, field in type(table).model_fields.items() if getattr(table, key) != field.default]

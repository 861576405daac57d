"""What `verify` found, and how that reads."""

from dataclasses import asdict, dataclass
from typing import Any

from nncontrol.reports.tables import table

MEMORIES = {"flash_bytes": "flash", "ram_bytes": "RAM", "state_bytes": "  state", "stack_bytes": "  stack"}


@dataclass(frozen=True, repr=False)
class Verification:
    """`mismatches` counts the calls, and the entries of tables, that differ; `first_mismatch` says where.

    `functions` has the worst `instructions`, `cycles` and `stack_bytes` seen in each, and the means.
    `basis` says of each figure whether it is "measured" or "estimated".
    """

    name: str
    target: str
    compiler: str
    ticks: dict[str, int]
    mismatches: int
    first_mismatch: dict[str, str | int] | None
    flash_bytes: int
    ram_bytes: int
    state_bytes: int
    stack_bytes: int
    functions: dict[str, dict[str, int | None]]
    basis: dict[str, str]
    exceeded: dict[str, int]  # the limits on memory that it is beyond

    @property
    def passed(self) -> bool:
        return not self.mismatches and not self.exceeded

    def summary(self) -> dict[str, Any]:
        return {"version": 1, "passed": self.passed, **asdict(self)}

    def __repr__(self) -> str:
        memory = [[name, getattr(self, key), self.basis[key]] for key, name in MEMORIES.items()]
        parts = [f"{self.name} on {self.target}, built with {self.compiler}", table(["", "bytes", ""], memory)]
        if self.functions:
            kinds = [kind for kind in ("instructions", "cycles") if kind in self.basis]
            keys = [key for kind in kinds for key in (kind, f"mean_{kind}")]
            header = [title for kind in kinds for title in (f"most {kind} ({self.basis[kind]})", "mean")]
            rows = [
                [name, *(figures[key] for key in keys), figures["stack_bytes"]]
                for name, figures in self.functions.items()
            ]
            parts.append(table(["", *header, "stack"], rows))
        return "\n\n".join([*parts, self.verdict])

    @property
    def verdict(self) -> str:
        if first := self.first_mismatch:
            place = f" at tick {first['tick']:,} of the run '{first['run']}'" if "run" in first else ""
            lines = [
                f"FAILED: {self.mismatches:,} mismatches. The first is in {first['signal']}{place}: {first['cause']}."
            ]
        else:
            lines = [
                f"The C equals the simulation on all {sum(self.ticks.values()):,} ticks ({', '.join(self.ticks)})."
            ]
        for key, limit in self.exceeded.items():
            lines.append(f"FAILED: it needs {getattr(self, key):,} bytes of {MEMORIES[key]}, and there are {limit:,}.")
        return "\n".join(lines)

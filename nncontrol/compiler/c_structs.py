"""Nested structs that mirror the blocks of a program."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from nncontrol.compiler.c_expressions import storage_type
from nncontrol.compiler.c_helpers import width
from nncontrol.compiler.c_layout import comment, trailing
from nncontrol.compiler.c_names import identifier, path, remark, unique
from nncontrol.compiler.loops import Storage
from nncontrol.compiler.program import Program

QUALIFIERS = (
    slice(0),
    slice(-1, None),
    slice(-2, -1),
    slice(None),
)  # the parts of a block's path that may tell it apart


@dataclass(eq=False)
class Struct:
    """One block's variables of one kind, and the structs of the blocks in it."""

    kind: str  # weights, sample, or none for the state
    type: str = ""
    block: str = ""
    parent: "Struct | None" = None
    stem: str = ""  # of its type's name, and of its functions'
    members: dict["Storage | Struct", str] = field(default_factory=dict)
    taken: set[str] = field(default_factory=set)

    @property
    def lineage(self) -> list["Struct"]:
        """From the outermost struct to this one."""
        return [*self.parent.lineage, self] if self.parent else [self]

    @property
    def size(self) -> int:
        return sum(map(size_of, self.members))

    def declarations(self) -> list[tuple[int, str]]:
        """Each member's size and line, smallest first: short instructions reach only a struct's first bytes."""
        return [(size_of(each), _declaration(each, self.members[each])) for each in sorted(self.members, key=size_of)]


class Structs:
    def __init__(self, program: Program, prefix: str) -> None:
        self.program, self.prefix = program, prefix
        self.holders: dict[Storage | Struct, Struct] = {}
        self.types = {"weights", "sample", "word"}
        self.typedefs: list[str] = []

    def hold(self, root: Struct, storages: Iterable[Storage]) -> Struct:
        """Put variables in `root`, and define the types of the structs inside it."""
        inner = {"": root}
        for storage in storages:
            name, holder = storage.variable.name if storage.variable else "", root
            for block in (block for block in self.program.blocks if name.startswith(f"{block}.")):
                if block not in inner:
                    inner[block] = Struct(root.kind, "", block, holder)
                    self._add(holder, inner[block], block)
                holder = inner[block]
            self._add(holder, storage, name)
        structs = list(_inner_first(root))[:-1]
        for struct in structs:
            self._define(struct, [each for each in structs if self._class(each) == self._class(struct)])
        return root

    def route(self, start: Struct, member: Storage | Struct) -> str:
        """The members that lead from a struct to something inside it."""
        holder = self.holders[member]
        return ("" if holder is start else self.route(start, holder) + ".") + holder.members[member]

    def _add(self, holder: Struct, member: Storage | Struct, dotted: str) -> None:
        name = path(self.program, dotted)[-1]
        holder.members[member], self.holders[member] = unique([name, f"own_{name}"], holder.taken), holder

    def _class(self, struct: Struct) -> str:
        return self.program.blocks[struct.block][0]

    def _define(self, struct: Struct, peers: list[Struct]) -> None:
        """Blocks of one class have one type if they can. If not, each type is named for where it first comes."""
        variants = list({_layout(each): each for each in reversed(peers)}.values())
        first = next(each for each in variants if _layout(each) == _layout(struct))
        struct.stem, struct.type = first.stem, first.type
        if first is struct:
            routes = {each: path(self.program, each.block) for each in variants}
            part = next((at for at in QUALIFIERS if len({(*r[at],) for r in routes.values()}) == len(routes)), slice(0))
            struct.stem = identifier(" ".join([*routes[struct][part], self._class(struct)]))
            struct.type = f"{self.prefix}_{unique([f'{struct.stem}_{struct.kind}'.rstrip('_')], self.types)}_t"
            summary = "" if struct.kind else self.program.blocks[struct.block][1]
            about = summary or f"The {struct.kind or 'state'} of one {self._class(struct)}."
            lines = [f"    {line}" for _, line in struct.declarations()]
            self.typedefs.append("\n".join([comment(about), "typedef struct {", *lines, f"}} {struct.type};"]))


def _layout(struct: Struct) -> tuple[object, ...]:
    members = struct.members.items()
    return tuple(
        (name, _layout(each)) if isinstance(each, Struct) else _declaration(each, name) for each, name in members
    )


def size_of(member: Storage | Struct) -> int:
    """In bytes, without padding."""
    if isinstance(member, Struct):
        return member.size
    return member.size * int(width(storage_type(member)).replace("f", "32")) // 8


def describe(storage: Storage, fraction_bits: int | None = None) -> str:
    """A storage's shape and format, for a comment."""
    notes = [" x ".join(map(str, storage.shape))] if len(storage.shape) > 1 and storage.size > 1 else []
    if (fraction_bits := storage.fraction_bits if fraction_bits is None else fraction_bits) is not None:
        notes.append(f"Q{fraction_bits}, within +-{max(-storage.low, storage.high) * 2.0**-fraction_bits:.3g}")
    return ", ".join(notes)


def _declaration(member: Storage | Struct, name: str) -> str:
    if isinstance(member, Struct):
        return f"{member.type} {name};"
    note = trailing(describe(member), remark(member.variable.line if member.variable else None))
    return f"{storage_type(member)} {name}{f'[{member.size}]' * (member.size > 1)};{note}"


def _inner_first(struct: Struct) -> Iterator[Struct]:
    for member in struct.members:
        if isinstance(member, Struct):
            yield from _inner_first(member)
    yield struct

"""What one C function calls the things that it can reach."""

import math
import re
from collections import Counter

from nncontrol.compiler.c_expressions import local_type
from nncontrol.compiler.c_names import identifier, local_names, unique, with_format
from nncontrol.compiler.c_structs import Struct, Structs, describe
from nncontrol.compiler.loops import Storage
from nncontrol.compiler.program import Call

Places = dict[Storage | Struct, str]  # the C text of a local, and of the address of a struct


class Scope:
    def __init__(self, structs: Structs, call: Call | None, places: Places, uses: Counter[Storage]) -> None:
        self.structs, self.call, self.places = structs, call, dict(places)
        self.taken = {word for text in places.values() for word in re.findall(r"^\W*(\w+)", text)}
        self.uses, self.left = uses, uses.copy()  # in the whole function, and from here on
        self.fraction_bits_of: dict[Storage, int | None] = {}
        self.spare: dict[str, Storage] = {}  # the locals of the current block, which can be assigned again

    def __getitem__(self, member: Storage | Struct) -> str:
        if member in self.places:
            return self.places[member]
        start = self.nearest(member)
        pointer = self.places[start]
        return (f"{pointer[1:]}." if pointer[0] == "&" else f"{pointer}->") + self.structs.route(start, member)

    def nearest(self, member: Storage | Struct) -> Struct:
        """The smallest struct around `member` to which there is a pointer."""
        return next(each for each in reversed(self.structs.holders[member].lineage) if each in self.places)

    def address(self, member: Storage | Struct) -> str:
        is_pointer = member in self.places if isinstance(member, Struct) else member.size > 1
        return self[member] if is_pointer else f"&{self[member]}".replace("&*", "")

    def order(self, storage: Storage) -> float:
        """Of an argument, as Python had them."""
        name = local_names(storage, self.call)[0]
        return name.order if name.scope is self.call else math.inf

    def name(self, storage: Storage, may_reuse: bool = False) -> tuple[str, str]:
        """Returns a new local's declaration and its format. It may take over a local whose value is used up."""
        candidates: dict[str, int | None] = {}
        for is_first in (True, False):
            for name in local_names(storage, self.call):
                text = re.sub(rf"^(?={self.structs.prefix}_)", "my_", identifier(name.text))
                candidates.setdefault(
                    text if is_first and not name.is_rescaled else with_format(text, name), name.fraction_bits
                )
        text = next(iter(candidates))
        earlier, ctype = self.spare.get(text), local_type(storage)
        is_alike = earlier and (local_type(earlier), earlier.size) == (ctype, storage.size)
        is_reused = may_reuse and earlier and is_alike and self.left[earlier] <= 0
        self.places[storage] = text = text if is_reused else unique(candidates, self.taken)
        self.spare[text] = storage
        fraction_bits = self.fraction_bits_of[storage] = candidates.get(text, next(iter(candidates.values())))
        return text if is_reused else f"{ctype} {text}", describe(storage, fraction_bits) if fraction_bits != 0 else ""

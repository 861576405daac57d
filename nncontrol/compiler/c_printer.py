"""Prints loops as C99: a function for each subroutine, and one copy of those that come out the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from nncontrol.compiler.c_constants import Constants
from nncontrol.compiler.c_expressions import SUM, Expressions, local_type, storage_type, working_type
from nncontrol.compiler.c_helpers import Helpers
from nncontrol.compiler.c_layout import comment, fitted, initialiser, trailing
from nncontrol.compiler.c_names import common_start, global_name, path, unique
from nncontrol.compiler.c_scope import Places, Scope
from nncontrol.compiler.c_structs import Struct, Structs, describe
from nncontrol.compiler.loops import (
    HOT,
    Assign,
    Branch,
    Expr,
    Loop,
    Lowered,
    Statement,
    Storage,
    Subroutine,
    flatten,
    format_index,
    is_same,
    touches,
    unrolled_turns,
    writes,
)
from nncontrol.compiler.program import Call
from nncontrol.compiler.splitting import split

INDENT = "    "


class CPrinter:
    """What the functions of one file share. With `is_compact`, a small core builds them for size."""

    def __init__(self, lowered: Lowered, prefix: str, is_compact: bool = False) -> None:
        self.lowered, self.program, self.prefix, self.is_compact = lowered, lowered.program, prefix, is_compact
        self.helpers = Helpers(prefix, self.program.arithmetic != "fixed")
        self.constants, self.structs = Constants(self.program, self.helpers), Structs(self.program, prefix)
        self.names: dict[Storage | str, str] = {}  # of each table, and of each function by what it does
        self.definitions: dict[str, str] = {}  # by name
        self.lengths: dict[int, int] = {}  # the lines that each statement took, by its id

    def body(self, function: str, places: Places) -> str:
        """The statements of one function, to go between its braces. What comes out too long is split and done again."""
        statements, names, definitions = self.lowered.functions[function], self.names, self.definitions
        while True:
            self.function, self.names, self.definitions = function, dict(names), dict(definitions)
            scope = Scope(self.structs, None, places, Counter(touches(statements)))
            text = "\n".join(Function(self, scope).block(statements, INDENT, 1))
            if not split(statements, self.lengths):
                return text

    def preamble(self) -> str:
        """The helpers, tables and functions that the bodies printed so far need."""
        tables_first = sorted(self.definitions.values(), key=lambda text: not text.endswith(";"))
        return "\n\n".join([*filter(None, self.helpers.texts.values()), *tables_first])

    def table(self, storage: Storage) -> str:
        if storage not in self.names:
            labels = [name.text for name in storage.node.names] if storage.node else []
            values, ctype = initialiser(np.asarray(storage.values)), storage_type(storage)
            macro = self.constants.macro(values, storage.node)
            label = macro.removeprefix(self.prefix.upper()) if macro else next(filter(None, labels), "constant")
            name = self.names[storage] = self._name([[label, "table"]])
            where = "" if ctype == "int64_t" else " " + self.helpers.macro("rom")
            declaration = f"static const {ctype} {name}[{storage.size}]{where} = {macro or values};"
            self.definitions[name] = f"{trailing(describe(storage))}\n{declaration}".strip()
        return self.names[storage]

    def define(self, routine: Subroutine, inner: Scope, heading: str, rest: str) -> str:
        """The name of a function, of which `rest` is what follows the name. One copy serves all that do the same."""
        own = {text.lstrip("*") for text in inner.places.values()}
        words = re.findall(r"(?:\.|->)?\w+|\S", re.sub(r"/\*.*?\*/", "", rest, flags=re.DOTALL))
        numbers = {word: f"#{i}" for i, word in enumerate(dict.fromkeys(words)) if word in own}
        key = " ".join([heading.split()[-1], *(numbers.get(word, word) for word in words)])
        if key not in self.names:
            call, block = routine.call, _block(routine.call)
            verb = call.function.replace("__call__", "output") if call else self.function
            kinds = [each.stem for each in inner.places if isinstance(each, Struct) and each.block == block]
            owner = (call and call.owner) or self.program.blocks[block][0]
            owner = kinds[0] if kinds and block and owner == self.program.blocks[block][0] else owner
            route = [] if self.is_alone(block) else path(self.program, block)
            stems = [[owner, verb], [*route, verb] if route else [owner, verb, "in", self.function]]
            name = self.names[key] = self._name([[*stem, routine.part] for stem in stems])
            self.definitions[name] = f"{heading} {name}{rest}"
        return self.names[key]

    def is_alone(self, block: str) -> bool:
        """Whether no other block is of its class."""
        return list(self.program.blocks.values()).count(self.program.blocks[block]) == 1

    def _name(self, candidates: list[list[str]]) -> str:
        return unique([f"{self.prefix}_{global_name(*words)}" for words in candidates], set(self.definitions))


class Function:
    """Prints the statements of one function."""

    def __init__(self, printer: CPrinter, scope: Scope) -> None:
        self.printer, self.helpers, self.scope = printer, printer.helpers, scope
        self.expressions = Expressions(self.helpers, printer.constants, self._place)

    def block(self, body: list[Statement], indent: str, turns: int) -> Iterator[str]:
        for statement in body:
            self.expressions.is_hot, left = turns >= HOT, self.scope.left - Counter(touches([statement]))
            lines = [fitted(line) for line in self._statement(statement, indent, turns)]
            self.printer.lengths[id(statement)], self.scope.left = sum(line.count("\n") + 1 for line in lines), left
            yield from lines

    def _statement(self, statement: Statement, indent: str, turns: int) -> Iterator[str]:
        if isinstance(statement, Assign):
            yield from self._assign(statement, indent)
            return
        lasting = self._lasting(statement)
        if isinstance(statement, Subroutine):
            yield from self._call(statement, lasting, indent, turns)
            return
        yield from self._declare(lasting, indent)
        if isinstance(statement, Branch):
            yield f"{indent}if ({self.expressions.text(statement.condition).source}) {{"
            yield from self._nested(statement.then, indent, turns)
            if statement.otherwise:
                yield indent + "} else {"
                yield from self._nested(statement.otherwise, indent, turns)
        else:
            yield from self._loop(statement, indent, turns)
        yield indent + "}"

    def _loop(self, loop: Loop, indent: str, turns: int) -> Iterator[str]:
        i = self.scope.places[loop.counter] = unique("ijkmn", self.scope.taken)
        unroll = f"{self.helpers.macro('unroll')}({unrolled_turns(loop, turns >= HOT)})"
        ctype = "int" if loop.count < 2**7 else "int32_t"
        yield f"{indent}{unroll} for ({ctype} {i} = 0; {i} < {loop.count}; {i}++) {{"
        yield from self._nested(loop.body, indent, turns * loop.count)
        if any(map(_is_plain_copy, loop.body)):
            yield f"{indent}{INDENT}{self.helpers.macro('no_memcpy')};"
        self.scope.taken.remove(self.scope.places.pop(loop.counter))

    def _nested(self, body: list[Statement], indent: str, turns: int) -> Iterator[str]:
        taken, spare, self.scope.spare = set(self.scope.taken), self.scope.spare, {}
        undeclared = [each for each in touches(body) if each.variable and each not in self.scope.places]
        yield from self.block(body, indent + INDENT, turns)
        for storage in undeclared:  # scratch, of which another branch may need its own
            self.scope.places.pop(storage, None)
        self.scope.taken, self.scope.spare = taken, spare

    def _is_local(self, storage: Storage) -> bool:
        return storage.values is None and storage not in self.printer.structs.holders

    def _lasting(self, statement: Statement) -> list[Storage]:
        """The new locals that a loop, a branch or a call leaves for later statements."""
        inside = Counter(touches([statement]))
        new = (each for each in inside if self._is_local(each) and each not in self.scope.places and not each.name)
        results = statement.results if isinstance(statement, Subroutine) else []
        return [storage for storage in new if inside[storage] < self.scope.uses[storage] or storage in results]

    def _declare(self, storages: list[Storage], indent: str) -> Iterator[str]:
        for storage in storages:
            declaration, note = self.scope.name(storage, may_reuse=True)
            if " " in declaration:
                yield f"{indent}{declaration}{f'[{storage.size}]' * (storage.size > 1)};{trailing(note)}"

    def _assign(self, statement: Assign, indent: str) -> Iterator[str]:
        storage, value = statement.target.detail[0], statement.value
        text = self.expressions.text(value)
        if value.op == "momentum":  # it writes its own rows
            yield f"{indent}{text.source};"
            return
        is_number = storage.is_temporary and storage.size == 1
        is_truth = value.kind == "bool" and value.op != "where"
        if not is_number and storage_type(storage) != working_type(value) and value.op != "literal" and not is_truth:
            text = text.cast(storage_type(storage))
        if self._is_local(storage) and storage not in self.scope.places:
            if storage.size == 1:
                yield self._define(storage, text.source, statement, indent)
                return
            yield from self._declare([storage], indent)
        is_int32 = is_number or storage_type(storage) == working_type(value)
        if is_int32 and value.op == "add" and is_same(value.args[0], statement.target):
            yield f"{indent}{self._place(statement.target)} += {self.expressions.text(value.args[1]).within(SUM)};"
        else:
            yield f"{indent}{self._place(statement.target)} = {text.source};"

    def _define(self, storage: Storage, value: str, statement: Statement, indent: str) -> str:
        self.scope.left.subtract(touches([statement]))
        declaration, note = self.scope.name(storage, may_reuse=not value.isidentifier())
        return f"{indent}{declaration} = {value};{trailing(note)}"

    def _call(self, routine: Subroutine, lasting: list[Storage], indent: str, turns: int) -> Iterator[str]:
        """A function returns one of its results, and is given pointers for the others."""
        result = next((each for each in reversed(lasting) if each.size == 1 and each.is_temporary), None)
        yield from self._declare([storage for storage in lasting if storage is not result], indent)
        inner = Scope(self.printer.structs, routine.call, {}, Counter(touches(routine.body)) + Counter(lasting))
        parameters = dict(self._parameters(routine, inner))
        given = {text.lstrip("*"): each for each, text in inner.places.items() if isinstance(each, Storage)}
        lines = list(Function(self.printer, inner).block(routine.body, INDENT, turns))
        if result:
            lines, given["the result"] = _returning(lines, inner[result]), result
        formats = ", ".join(
            f"{name} in Q{inner.fraction_bits_of[each]}" for name, each in given.items() if inner.fraction_bits_of[each]
        )
        summary = routine.call.summary if routine.call and not routine.part else ""
        is_apart = self.printer.is_compact and (turns > 1 or _block(routine.call) != _block(self.scope.call))
        is_leaf = not any(isinstance(each, Subroutine) for each in flatten(routine.body))
        static = self.helpers.macro("leaf" if is_leaf else "function") if is_apart else "static"
        heading = "\n".join([*map(comment, filter(None, [summary, formats])), static])
        rest = "\n".join([f"({', '.join(parameters) or 'void'}) {{", *lines, "}"])
        name = self.printer.define(routine, inner, f"{heading} {local_type(result) if result else 'void'}", rest)
        text = f"{name}({', '.join(parameters.values())})"
        yield self._define(result, text, routine, indent) if result else f"{indent}{text};"

    def _parameters(self, routine: Subroutine, inner: Scope) -> Iterator[tuple[str, str]]:
        """Each one's declaration, and what this call gives for it."""
        touched, written = list(dict.fromkeys(touches(routine.body))), writes(routine.body)
        variables = [storage for storage in touched if storage in self.printer.structs.holders]
        # A function of one variable takes that itself, and so serves blocks whose structs differ.
        takes_structs = len(variables) > 1 or self.printer.is_alone(_block(routine.call))
        in_structs = [storage for storage in variables if takes_structs and storage not in self.scope.places]
        yield from self._pointers(routine, in_structs, inner)
        handed = {each.target.detail[0]: each.value for each in routine.arguments}
        shared = [
            each for each in touched if (each in self.scope.places or each in variables) and each not in in_structs
        ]
        for storage in sorted([*handed, *shared], key=lambda each: (each in written, inner.order(each))):
            declaration = inner.name(storage)[0]
            if storage.size == 1 and storage not in written:
                yield declaration, self.expressions.text(handed.get(storage, storage.at())).source
                continue
            del inner.spare[inner[storage]]
            inner.places[storage] = "*" * (storage.size == 1) + inner[storage]
            address = f"&{self._place(handed[storage])}" if storage in handed else self.scope.address(storage)
            address = address[1:-3] if address.startswith("&") and address.endswith("[0]") else address
            yield "const " * (storage not in written) + declaration.replace(" ", " *"), address

    def _pointers(self, routine: Subroutine, held: list[Storage], inner: Scope) -> Iterator[tuple[str, str]]:
        """To its block's own structs, and to the smallest that hold whatever else it needs."""
        holders, block = self.printer.structs.holders, _block(routine.call)
        groups: dict[tuple[Struct, bool], list[Storage]] = defaultdict(list)
        for storage in held:
            is_own = any(struct.block == block for struct in holders[storage].lineage)
            groups[self.scope.nearest(storage), is_own].append(storage)
        written = writes(routine.body)
        for (start, _), members in sorted(groups.items(), key=lambda item: (item[0][0].kind, not item[0][1])):
            common = common_start([holders[storage].lineage for storage in members])
            struct = next((each for each in common[common.index(start) :] if each.block == block), common[-1])
            noun = "self" if struct.block == block else struct.parent.members[struct] if struct.parent else "c"
            inner.places[struct] = name = unique([struct.kind or noun, f"{noun}_{struct.kind}"], inner.taken)
            yield f"{'const ' * written.isdisjoint(members)}{struct.type} *{name}", self.scope.address(struct)

    def _place(self, element: Expr) -> str:
        storage, index = element.detail
        name = self.scope[storage] if storage.values is None else self.printer.table(storage)
        return name + (f"[{format_index(index, self.scope)}]" if storage.size > 1 else "")


def _returning(lines: list[str], result: str) -> list[str]:
    """With a return at the end, which takes the place of a last assignment to the result."""
    last = re.match(rf"( */\*.*\*/\n)?{INDENT}(\w+ )?{result} = ([^;]*);", lines[-1])
    kept, value = (lines[:-1], " ".join(last[3].split())) if last else (lines, result)
    return [*kept, fitted(f"{INDENT}return {value};")]


def _block(call: Call | None) -> str:
    return call.block if call else ""


def _is_plain_copy(statement: Statement) -> bool:
    if not isinstance(statement, Assign) or statement.target.detail[0].size == 1:
        return False
    return not statement.value.args

"""Names for generated C, taken from the user's own and made harmless."""

import io
import itertools
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

from nncontrol.compiler.loops import Storage
from nncontrol.compiler.program import Call, Line, Name, Node, Program, base_of

Step = TypeVar("Step")
KEYWORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit
    export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof
    static static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename
    typeof union unsigned using virtual void volatile while xor xor_eq linux unix errno""".split()  # noqa: SIM905
)
# What the templates and helpers may put after the prefix, in either case.
TEMPLATES_OWN = re.compile(
    r"[^_]+|(status|initial|dot|copy|multiply|interpolate|saturate|floor|not_a|begin|init|read|write|check)_.*"
    r"|(setpoint|measured|command|input|output|target)(_\d+)?_(\w+_counts|channels|top|decimals)"
    r"|(clip|limit|minimum|maximum|absolute)_long|learn_from|h_included|period_ns|checkpoint_bytes|small_core|no_memcpy"
)
# What to call a result that has no name of its own, given that of its first operand.
DESCRIPTIONS = {
    **dict.fromkeys(("round_shift", "take", "to_integer", "to_real"), "{}"),
    **dict.fromkeys(("reduce", "matmul"), "sum_of_{}"),
    **dict.fromkeys(("divide", "floor_divide"), "quotient"),
    **{"absolute": "abs_{}", "negative": "minus_{}", "clip": "clipped_{}", "right_shift": "shifted_{}"},
    **{"add": "sum", "subtract": "difference", "multiply": "product", "where": "choice", "join": "joined"},
}


def identifier(text: str) -> str:
    """The nearest thing to `text` that is a name in both C and C++, and no macro's or type's."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text)
    name = re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_") or "value"
    name = name if name[0].isalpha() else f"n{name}"
    return f"{name}_" if name in KEYWORDS or name.endswith("_t") else name


def unique(candidates: Iterable[str], taken: set[str]) -> str:
    """The first candidate that is free, or else the first with a number; the result is then taken too."""
    names = list(candidates)
    numbered = (f"{names[0].rstrip('_')}_{count}" for count in range(2, len(taken) + 3))
    name = next((name for name in names if name not in taken), None) or next(n for n in numbered if n not in taken)
    taken.add(name)
    return name


def global_name(*words: str) -> str:
    """What follows the prefix in the name of a function, a table or a macro."""
    name = identifier(" ".join(words))
    return f"my_{name}" if TEMPLATES_OWN.fullmatch(name) else name


def path(program: Program, dotted: str) -> list[str]:
    """The members that lead to a block, variable or parameter. A block that is held as `law` goes by its class."""
    members = []
    for part in re.finditer(r"([^.]+)(\.\d+)?", dotted):
        is_law = part[1] == "law" and dotted[: part.end()] in program.blocks
        members.append(identifier((program.blocks[dotted[: part.end()]][0] if is_law else part[1]) + (part[2] or "")))
    return members


def common_start(paths: list[list[Step]]) -> list[Step]:
    steps = itertools.takewhile(lambda step: len(set(step)) == 1, zip(*paths, strict=False))
    return [step[0] for step in steps]


def remark(line: Line | None) -> str:
    """The comment at the end of a line of Python."""
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(line.text if line else "").readline):
            if token.type == tokenize.COMMENT:
                return re.sub(r"#\s*(noqa|type:).*", "", token.string).strip("# ")
    return ""


def local_names(storage: Storage, function: Call | None) -> list[Name]:
    """What a function might call a local, with the best first."""
    if storage.variable or not storage.node:
        text = storage.variable.name.split(".")[-1] if storage.variable else storage.name or "value"
        return [Name(None, each, 0, storage.fraction_bits) for each in (text, f"new_{text}")]
    names = [name for name in storage.node.names if name.text]
    names.sort(key=lambda name: (name.scope is not function, name.is_rescaled))
    is_rescaled = storage.node.op == "round_shift" and not storage.is_argument
    described = Name(None, _description(storage.node), 0, storage.fraction_bits, is_rescaled)
    first = names[0] if names else described
    if storage.size < storage.node.size:
        return [first, first._replace(text=f"{first.text}_i"), *names]
    return [first, *names, *([described, first._replace(text=f"new_{first.text}")] * (first.fraction_bits is None))]


def _description(node: Node) -> str:
    node = base_of(node)
    if node.op == "load":
        return node.detail.name.split(".")[-1]
    if not node.args or node.kind == "bool":
        return "condition" if node.kind == "bool" else "value"
    operand = next((name.text for name in node.args[0].names if name.text), None)
    operand = operand or _description(node.args[0]).rpartition("_of_")[-1]
    return DESCRIPTIONS.get(node.op, node.op).format(operand)


def with_format(text: str, name: Name) -> str:
    return text if name.fraction_bits is None else f"{text.rstrip('_')}_q{name.fraction_bits}".replace("-", "m")

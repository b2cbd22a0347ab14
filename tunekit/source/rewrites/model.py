"""A kernel as plain data, which leaves the parser's process and is all that the rewrites see.

Code is kept as text with slots. A slot holds a key, and stands for something that a rewrite may rename or replace:
a variable, such as "sum#3", or a question about the range, such as "get_global_id(0)". Left alone, it reads as its
key up to the "#".
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tunekit.source.facts import KernelFacts

MARK = "\0"
"""It lies on both sides of a key. No source that was parsed can hold it."""
OWN_MEMORY = "#own"
"""Counts as read by code that each work-item must run for itself, whatever the values of its variables."""
HELPER_LOOP = "#loop"
"""The slot before each innermost loop of a helper."""
IDS = tuple(f"get_global_id({axis})" for axis in range(3))
SIZES = tuple(f"get_global_size({axis})" for axis in range(3))
OFFSETS = tuple(f"get_global_offset({axis})" for axis in range(3))
LOCAL_SIZES = tuple(f"get_local_size({axis})" for axis in range(3))

Formula = int | str | tuple["Formula", ...] | None
"""An integer expression: a number, a key, an operator followed by its operands, or None where it is unknown."""


def slot(key: str) -> str:
    return f"{MARK}{key}{MARK}"


def name_of(key: str) -> str:
    return key.partition("#")[0]


def fill(text: str, names: Mapping[str, str]) -> str:
    parts = text.split(MARK)
    parts[1::2] = [names[key] if key in names else name_of(key) for key in parts[1::2]]
    return "".join(parts)


class Effects(NamedTuple):
    reads: frozenset[str] = frozenset()
    """Every key that is mentioned."""
    writes: frozenset[str] = frozenset()
    """Variables that are declared or assigned."""
    jumps: frozenset[str] = frozenset()
    """Those of "break", "continue" and "return" that leave the code."""
    loads: bool = False
    """Whether it reads anything that could change without an assignment to a variable."""
    stores: bool = False
    """Whether it does anything that outlasts the work-item."""

    @property
    def is_pure(self) -> bool:
        return not (self.writes or self.jumps or self.loads or self.stores)


def joined(parts: Iterable[Effects]) -> Effects:
    reads, writes, jumps, loads, stores = zip(Effects(), *parts, strict=True)
    none = frozenset[str]()
    return Effects(none.union(*reads), none.union(*writes), none.union(*jumps), any(loads), any(stores))


class Element(NamedTuple):
    """`pointer[index]` in global or constant memory, where the pointer is a variable and the element is a number."""

    pointer: str
    text: str
    type_name: str
    index_effects: Effects
    index_formula: Formula
    is_written: bool
    """As a whole. Another work-item may own the other components of a vector."""
    is_certain: bool
    """Whether it is reached whenever the code around it runs."""


@dataclass(frozen=True)
class Plain:
    """An expression, or a statement that is not looked into, without its semicolon."""

    text: str
    effects: Effects
    formula: Formula = None
    """Its value, or the value that it gives to the variable that it `assigns`."""
    assigns: str | None = None
    declares: bool = False
    elements: tuple[Element, ...] = ()
    store: "tuple[Element, str, Plain] | None" = None
    """The place, the operator and the value, if it is an assignment to an element."""
    is_complete: bool = False
    """Whether it needs no semicolon."""

    @property
    def is_directive(self) -> bool:
        return self.text.startswith(("#", "_Pragma")) and "\n" not in self.text


@dataclass(frozen=True)
class Block:
    statements: "tuple[Statement, ...]" = ()

    @cached_property
    def effects(self) -> Effects:
        return joined(statement.effects for statement in self.statements)


@dataclass(frozen=True)
class If:
    test: Plain
    then: Block
    otherwise: Block = Block()
    outcomes: frozenset[bool | None] = frozenset()
    """Those of the test in the middle of the range, with None for one that is not known."""

    @cached_property
    def effects(self) -> Effects:
        return joined([self.test.effects, self.then.effects, self.otherwise.effects])


class Counter(NamedTuple):
    """Of `for (i = start; i < bound; i += stride)`, where the body changes neither `i` nor its ends."""

    key: str
    type_name: str
    start: Plain
    """It has the counter's type."""
    operator: str
    """< or <=."""
    bound: Plain
    stride: int
    is_signed: bool
    """Whether both the counter and the comparison are."""


class Usual(NamedTuple):
    """What a counted loop does in the middle of the range. A field is None if it varies there, or is not known."""

    start: int | None = None
    bound: int | None = None
    span: int | None = None
    trips: int | None = None


@dataclass(frozen=True)
class Loop:
    """A `for` or a `while`."""

    starts: tuple[Plain, ...]
    test: Plain | None
    steps: tuple[Plain, ...]
    body: Block
    hint: str = ""
    """The pragmas and attributes before it."""
    counter: Counter | None = None
    usual: Usual = Usual()  # noqa: RUF009  (It is immutable.)

    @cached_property
    def effects(self) -> Effects:
        effects = joined([*(part.effects for part in heading(self)), self.body.effects])
        return effects._replace(jumps=effects.jumps & {"return"})


@dataclass(frozen=True)
class Require:
    """Gives up a version of the kernel unless the test has this outcome. Nothing may have been stored by then."""

    test: Plain
    outcome: bool = True

    @property
    def effects(self) -> Effects:
        return self.test.effects


Statement = Plain | Block | If | Loop | Require


def heading(statement: Statement) -> tuple[Plain, ...]:
    """Its code, without that of the statements within it."""
    match statement:
        case Loop(starts, test, steps):
            return (*starts, *([test] if test else []), *steps)
        case If(test) | Require(test):
            return (test,)
    return (statement,) if isinstance(statement, Plain) else ()


def within(statement: Statement) -> tuple[Statement, ...]:
    if isinstance(statement, If):
        return statement.then, statement.otherwise
    if isinstance(statement, Loop):
        return (statement.body,)
    return statement.statements if isinstance(statement, Block) else ()


def walk(statement: Statement) -> Iterator[Statement]:
    yield statement
    for inner in within(statement):
        yield from walk(inner)


def loops(statement: Statement) -> list[Loop]:
    return [inner for inner in walk(statement) if isinstance(inner, Loop)]


def transformed(block: Block, change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """With each statement replaced by what `change` makes of it, the inner ones first."""
    statements: list[Statement] = []
    for each in block.statements:
        if isinstance(each, If):
            each = replace(each, then=transformed(each.then, change), otherwise=transformed(each.otherwise, change))
        elif isinstance(each, Loop):
            each = replace(each, body=transformed(each.body, change))
        elif isinstance(each, Block):
            each = transformed(each, change)
        statements += change(each)
    return Block(tuple(statements))


class Parameter(NamedTuple):
    key: str
    text: str
    """Its declaration."""
    space: str | None
    """The address space that it points to, if it is a pointer."""
    only_indexed: bool
    """Whether every use of it is an `Element`."""


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    facts: KernelFacts
    before: str
    """The program up to the kernel."""
    head: str
    """Its qualifiers, attributes and name."""
    parameters: tuple[Parameter, ...]
    tail: str
    """The attributes after its parameters."""
    body: Block
    after: str
    words: frozenset[str]
    """Those of the program, which no new name may be."""
    has_prototype: bool
    is_pinned: bool
    loads_pointers: bool
    """Whether it takes pointers out of shared memory, which could lead to any buffer."""
    is_structured: bool
    """Whether its statements can be regrouped and repeated: it has no label, directive or type of its own."""
    looping_helpers: frozenset[str]
    """Those that take an integer, and have a loop or call another of them."""
    immovable: str | None
    """Why its work-items must stay where they are in the range."""
    movable: "Kernel | None" = None
    """The same with nothing left that works only in a kernel, or that asks for an id without a slot."""
    renamed: tuple[tuple[str, str], ...] = ()
    """The keys and the new names of variables that have gone to file scope."""

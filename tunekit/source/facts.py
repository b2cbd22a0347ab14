"""What can be said for certain about one kernel and all that it calls."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from tunekit.source import builtin_functions as builtin
from tunekit.source.caching import remember
from tunekit.source.code import MAX_PARSED_CHARACTERS, Code, NotUnderstood
from tunekit.source.directives import words
from tunekit.source.disk_cache import kept
from tunekit.source.effects import Effect, effect_on, effect_through
from tunekit.source.isolation import isolated
from tunekit.source.libclang import clang, string
from tunekit.source.program import Reach, is_kernel, parse_code, program_of
from tunekit.source.tree import LOOPS, Kind, Node

UNKNOWN_VARIABLES = ("<unknown>",)
UNKNOWN_PRIVATE_BYTES = 1 << 20
"""Under doubt. It is more than a GPU gives one work-item."""

_QUALIFIER = re.compile(
    r"\b(?:__)?(?:global|local|constant|private|const|volatile|restrict|(?:read|write)_only|read_write)\b"
)
_TYPED = (Kind.VARIABLE, Kind.PARAMETER, Kind.CAST, Kind.MEMBER, Kind.COMPOUND_LITERAL)
_STORED = (Kind.VARIABLE, Kind.PARAMETER, Kind.COMPOUND_LITERAL)


@dataclass(frozen=True)
class ArgumentFacts:
    name: str
    type_name: str
    """As the source spells it, without qualifiers: "real*"."""
    kind: str
    """buffer, image, local, sampler or scalar."""
    dtype: str | None
    """NumPy's code for one lane of the type or of what it points to; None for a structure or `void`."""
    lanes: int
    read: bool
    written: bool
    """Both are True when in doubt."""


@dataclass(frozen=True)
class KernelFacts:
    doubt: str | None
    """Why the source was not understood. Then every other field has its unsafe value, and there are no arguments."""
    group_use: str | None
    """What lets it see its work-groups, as the end of "it uses ...". None only if it provably cannot."""
    barriers: bool
    """Fences count."""
    atomics: bool
    volatile: bool
    loops: bool
    side_effect: str | None
    """A function through which it acts on more than its arguments, such as "printf"."""
    variables: tuple[str, ...]
    """The variables that it reaches and that outlive a launch, other than constants."""
    written_variables: tuple[str, ...]
    private_bytes: int
    """An upper estimate of one work-item's private arrays and structures."""
    arguments: tuple[ArgumentFacts, ...]


@remember(256)
def kernel_facts(code: Code, kernel: str) -> KernelFacts:
    """It never raises for a bad source. The parse is done in a helper process, and shared by a program's kernels."""
    try:
        code.check_length()
        return kept(("facts", code, kernel), lambda: isolated(_read_facts, code, kernel))
    except NotUnderstood as doubt:
        return doubtful(code, str(doubt))


def doubtful(code: Code, why: str) -> KernelFacts:
    """The facts of a source that is not understood."""
    written = words(" ".join((code.define_lines, *code.options, code.text[:MAX_PARSED_CHARACTERS])))
    return KernelFacts(
        doubt=why,
        group_use="source that tunekit does not understand",
        barriers=True,
        atomics=True,
        volatile=True,
        loops=True,
        side_effect=_first(builtin.SIDE_EFFECT, sorted(written)),
        variables=UNKNOWN_VARIABLES,
        written_variables=UNKNOWN_VARIABLES,
        private_bytes=UNKNOWN_PRIVATE_BYTES,
        arguments=(),
    )


def signature(code: Code, kernel: str) -> tuple[ArgumentFacts, ...] | None:
    """The arguments alone, all counted as read and written. None if the source is not understood.

    It is for a process that builds this source anyway, so it spares itself the helper: what would take libclang down
    would take the driver's compiler down too.
    """
    return _signatures(code).get(kernel)


@remember(64)
def _signatures(code: Code) -> dict[str, tuple[ArgumentFacts, ...]]:
    try:
        parsed = parse_code(code, bodies=False)
    except NotUnderstood:
        return {}
    declarations = [] if parsed.errors() else parsed.declarations
    kernels = [node for node in declarations if node.kind == Kind.FUNCTION and is_kernel(node)]
    for kernel in kernels:
        kernel.grow()
    return {kernel.name: tuple(_argument(node, Effect.ANY) for node in kernel.parameters) for kernel in kernels}


def _read_facts(code: Code, kernel: str) -> KernelFacts:
    reach = program_of(code).reach([kernel])
    called = [function.name for function in reach.calls if function not in reach.functions]
    if unknown := [name for name in called if not builtin.is_known(name)]:
        raise NotUnderstood(f"it calls {unknown[0]}, which it does not define and tunekit does not know")
    typed = [*reach.variables, *(node for nodes in reach.functions.values() for node in nodes if node.kind in _TYPED)]
    variables = [n for n in typed if n.kind == Kind.VARIABLE and n.type.space == "global" and not n.type.const]
    parameters = reach.kernels[0].parameters
    return KernelFacts(
        doubt=None,
        group_use=_group_use(reach, called, typed),
        barriers=bool(_first(builtin.BARRIER, called)),
        atomics=bool(_first(builtin.ATOMIC, called)),
        volatile=any(node.type.has_volatile for node in typed),
        loops=any(node.kind in LOOPS for nodes in reach.functions.values() for node in nodes),
        side_effect=_first(builtin.SIDE_EFFECT, called),
        variables=tuple(node.name for node in variables),
        written_variables=tuple(node.name for node in variables if Effect.WRITE in effect_on(node, reach)),
        private_bytes=_private_bytes(reach),
        arguments=tuple(_argument(node, _effect(node, reach)) for node in parameters),
    )


def _first(family: re.Pattern[str], names: Iterable[str]) -> str | None:
    return next(filter(family.fullmatch, names), None)


def _group_use(reach: Reach, called: list[str], typed: list[Node]) -> str | None:
    if function := _first(builtin.GROUP_AWARE, called):
        return function
    if any(node.type.pointee.space == "local" for node in typed):
        return "local memory"
    return next((n.name for n in reach.uses if n.kind == Kind.ENUMERATOR and n.name in builtin.GROUP_SCOPES), None)


def _private_bytes(reach: Reach) -> int:
    """A helper counts once for each call, as a compiler that inlines it need not let the copies share memory."""
    callees = {
        function: [node.callee for node in nodes if node.kind == Kind.CALL and node.callee in reach.functions]
        for function, nodes in reach.functions.items()
    }
    total: dict[Node | None, int] = {}
    try:
        for function in TopologicalSorter(callees).static_order():
            assert function
            types = [node.type for node in reach.functions[function] if node.kind in _STORED]
            own = [t.bytes for t in types if t.kind in ("array", "structure") and t.space in ("private", None)]
            total[function] = sum(own) + sum(total[callee] for callee in callees[function])
    except CycleError:
        raise NotUnderstood("it is recursive") from None
    return total[reach.kernels[0]]


def _effect(parameter: Node, reach: Reach) -> Effect:
    kind = parameter.type.kind
    if kind not in ("pointer", "image", "pipe"):
        return Effect.READ
    effect = effect_through(parameter, reach)
    return effect & Effect.READ if parameter.type.pointee.space == "constant" else effect


def _argument(parameter: Node, effect: Effect) -> ArgumentFacts:
    own = parameter.type
    value = own.pointee
    while value.kind == "array" and value.element:
        value = value.element
    if own.kind in ("pointer", "pipe"):
        kind = "local" if own.pointee.space == "local" else "buffer"
    else:
        kind = own.kind if own.kind in ("image", "sampler") else "scalar"
    spelled = _QUALIFIER.sub("", string(clang.getTypeSpelling(clang.getCursorType(parameter.cursor))))
    type_name = re.sub(r" ?(\*|\[\d*\]$)", "*", " ".join(spelled.split())).replace("unsigned ", "u")
    lanes = value.length if value.kind == "vector" else 1
    read, written = Effect.READ in effect, Effect.WRITE in effect
    return ArgumentFacts(parameter.name, type_name, kind, value.dtype, lanes, read, written)

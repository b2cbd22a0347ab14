"""Arm's MLGO files: decision trees that choose a kind of GEMM and its block sizes."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tunekit.errors import InputError, suggest
from tunekit.records import DeviceInfo, Value
from tunekit.rules.rules import Case, Rule
from tunekit.targets import target_of

VERSION = 1
MAX_DEPTH = 100
FEATURES = {
    "m": "m",
    "n": "n",
    "k": "k",
    "b": "batch",
    "r_mn": "m / n",
    "r_mk": "m / k",
    "r_nk": "n / k",
    "r_mnk": "m / (n / k)",
    "workload": "m * n * batch / 20",
}
"""Arm's names, with their expressions in a GEMM's sizes."""

_DTYPES = {"f32": "float32", "f16": "float16", "qasymm8": "uint8"}
_TYPE = "gemm-type"
# Each kind's parameters, and the flags after them as the bundled kernels pack: interleaved, not transposed, no image.
_PAYLOADS = {
    "native": (("M0", "N0", "K0"), ()),
    "reshaped-only-rhs": (("M0", "N0", "K0", "H0"), (1, 0, 0)),
    "reshaped": (("M0", "N0", "K0", "V0", "H0"), (1, 1, 0, 0)),
}
_KINDS = (_TYPE, *(f"gemm-config-{kind}" for kind in _PAYLOADS))
_OPERATORS = ("<", "<=", ">", ">=", "==")
_TOKEN = re.compile(r"[\[\]>](?!=)|[^,\[\]\s][^,\[\]\n]*")
_LARGEST = 1 << 30


@dataclass(frozen=True)
class _Branch:
    test: str
    children: tuple[int, int]


_Nodes = dict[int, _Branch | Mapping[str, Value]]


class _Tokens:
    def __init__(self, text: str) -> None:
        self._rest = [
            (number, token)
            for number, line in enumerate(text.split("\n"), 1)
            for word in _TOKEN.findall(line)
            for token in re.split(r"(?<=\d)\s*(?=>$)", word.strip())
        ][::-1]
        self._line = 1

    def peek(self) -> str:
        return self._rest[-1][1].lower() if self._rest else ""

    def take(self, what: str, pattern: str = r"[^\[\]]+") -> str:
        if not self._rest:
            raise self.error(f"the file ends where {what} should follow")
        self._line, token = self._rest.pop()
        if not re.fullmatch(pattern, token, re.IGNORECASE):
            raise self.error(f"expected {what}, not {token[:40]!r}")
        return token.lower()

    def word(self, *words: str) -> str:
        return self.take(" or ".join(map(repr, words)), "|".join(map(re.escape, words)))

    def integer(self, what: str) -> int:
        return int(self.take(what, r"[0-9]{1,9}"))

    def integers(self, what: str, count: int) -> list[int]:
        self.word("[")
        numbers = [self.integer(f"{count} whole numbers for {what}") for _ in range(count)]
        self.word("]")
        return numbers

    def error(self, message: str) -> InputError:
        return InputError(f"line {self._line}: {message}")


def parse_mlgo(text: str, name: str) -> tuple[Rule, ...]:
    """One rule per GPU and data type. Its tree of kinds leads into each kind's tree of block sizes."""
    tokens = _Tokens(text)
    _read_header(tokens)
    entries, trees = _read_entries(tokens), dict[tuple[str, str], dict[str, Case]]()
    while tokens.peek():
        tokens.word("<heuristic")
        if (number := tokens.integer("a tree's id")) not in entries:
            raise tokens.error(f"tree {number} is not in the heuristics table, or appears twice")
        tokens.word(">")
        gpu, dtype, kind = entries.pop(number)
        nodes = _read_nodes(tokens, kind)
        trees.setdefault((gpu, dtype), {})[kind] = _grow(nodes, 0, number, 0)
        if nodes:
            raise InputError(f"node {min(nodes)} of tree {number} cannot be reached from node 0")
    if entries:
        raise InputError(f"tree {min(entries)} is in the heuristics table, but has no block")
    return tuple(
        Rule((_joined(found, _DTYPES[dtype]),), ("gemm",), targets=(gpu,), learned=True, name=f"{name} for {gpu}")
        for (gpu, dtype), found in trees.items()
    )


def _read_header(tokens: _Tokens) -> None:
    tokens.word("<header>")
    tokens.word("gemm-version")
    if (version := tokens.integers("the version", 3))[0] > VERSION:
        raise tokens.error(f"gemm-version {version} is newer than this tunekit reads; upgrade tunekit")
    tokens.word("ip-type")
    tokens.word("gpu", "cpu")
    tokens.word("</header>")


def _read_entries(tokens: _Tokens) -> dict[int, tuple[str, str, str]]:
    entries: dict[int, tuple[str, str, str]] = {}
    tokens.word("<heuristics-table>")
    while tokens.peek() != "</heuristics-table>":
        number, gpu = tokens.integer("a tree's id or '</heuristics-table>'"), tokens.take("a GPU")
        tokens.integer("a count of cores")
        dtype = tokens.word(*_DTYPES)
        tokens.word("best-performance", "best-memory-usage")
        tokens.word("static", "dynamic")
        entry = gpu, dtype, tokens.word(*_KINDS)
        if number in entries or entry in entries.values():
            raise tokens.error(f"tree {number} repeats an earlier id, or an earlier GPU, data type and kind")
        entries[number] = entry
        tokens.word("[")
        while tokens.peek() != "]":
            tokens.take("a variable or ']'")
        tokens.word("]")
    tokens.word("</heuristics-table>")
    return entries


def _read_nodes(tokens: _Tokens, kind: str) -> _Nodes:
    nodes: _Nodes = {}
    while (mark := tokens.word("b", "l", "</heuristic>")) != "</heuristic>":
        if (number := tokens.integer("a node's id")) in nodes:
            raise tokens.error(f"node {number} appears twice")
        nodes[number] = _read_branch(tokens) if mark == "b" else _read_leaf(tokens, kind)
    return nodes


def _read_branch(tokens: _Tokens) -> _Branch:
    tokens.word("var")
    if (feature := tokens.take("a feature")) not in FEATURES:
        raise tokens.error(f"there is no feature {feature!r}; {suggest(feature, FEATURES)}")
    operator = tokens.word(*_OPERATORS)
    tokens.word("num")
    # Without its dot, a threshold may be half of a number with a decimal comma. Arm's library refuses it too.
    threshold = float(tokens.take("a threshold with a decimal point", r"[0-9]{1,30}\.[0-9]*|\.[0-9]+"))
    value = FEATURES[feature]
    test = f"abs({value} - {threshold}) < 0.0001" if operator == "==" else f"{value} {operator} {threshold}"
    return _Branch(test, (tokens.integer("the node if true"), tokens.integer("the node if false")))


def _read_leaf(tokens: _Tokens, kind: str) -> Mapping[str, Value]:
    tokens.word(kind)
    if kind == _TYPE:
        return {"KIND": tokens.word(*_PAYLOADS).replace("-", "_")}
    names, flags = _PAYLOADS[kind.removeprefix("gemm-config-")]
    numbers = tokens.integers(kind, len(names) + len(flags))
    return {name: number or _LARGEST for name, number in zip(names, numbers, strict=False)}  # 0 means the largest.


def _grow(nodes: _Nodes, number: int, tree: int, depth: int) -> Case:
    """Takes the nodes that it uses out of `nodes`."""
    if number not in nodes:
        raise InputError(f"node {number} of tree {tree} is missing, or is reached twice")
    if depth > MAX_DEPTH:
        raise InputError(f"tree {tree} exceeds the limit of {MAX_DEPTH} levels")
    if not isinstance(node := nodes.pop(number), _Branch):
        return Case(params=node)
    yes, no = (_grow(nodes, child, tree, depth + 1) for child in node.children)
    return Case(cases=(replace(yes, when=node.test), replace(no, when=f"not {node.test}")))


def _joined(trees: Mapping[str, Case], dtype: str) -> Case:
    sizes = {kind.replace("-", "_"): trees.get(f"gemm-config-{kind}") for kind in _PAYLOADS}

    def graft(case: Case) -> Case:
        below = sizes.get(str(case.params.get("KIND")))
        return replace(case, cases=(below,) if below else tuple(map(graft, case.cases)))

    # Without a tree of kinds, the first kind that the problem allows is taken.
    any_kind = Case(cases=tuple(Case(params={"KIND": kind}) for kind, tree in sizes.items() if tree))
    return Case(f"dtype == {dtype!r}", cases=(graft(trees.get(_TYPE, any_kind)),))


@dataclass(frozen=True)
class GemmTree:
    """A binary tree for one device and data type. Each test is `FEATURE <= NUMBER`, and its second case is the rest."""

    device: DeviceInfo
    dtype: str
    root: Case


def format_mlgo(trees: Sequence[GemmTree]) -> str:
    """Local sizes are left out, as the format has no place for them."""
    entries, blocks = list[str](), list[str]()
    for tree in trees:
        gpu, dtype = target_of(tree.device).model, {v: k for k, v in _DTYPES.items()}.get(tree.dtype)
        if dtype is None or gpu[0].isdigit():
            raise InputError(f"an MLGO file cannot name {gpu if dtype else tree.dtype!r}")
        kinds = sorted({_kind(leaf) for leaf in _leaves(tree.root)})
        for kind, wanted in [(_TYPE, kinds), *((f"gemm-config-{each}", [each]) for each in kinds)]:
            number = len(entries)
            entries.append(
                f"{number}, {gpu}, {tree.device.compute_units}, {dtype}, best-performance, static, {kind}, [m,n,k,b]"
            )
            blocks += [f"<heuristic, {number}>", *_node_lines(tree.root, kind, wanted, 0), "</heuristic>"]
    header = ["<header>", f"gemm-version, [{VERSION},2,1]", "ip-type, gpu", "</header>"]
    return "\n".join([*header, "<heuristics-table>", *entries, "</heuristics-table>", *blocks]) + "\n"


def expressible(params: Mapping[str, Value]) -> bool:
    """Whether Arm's library has a GEMM of this kind with these blocks."""
    kind = str(params.get("KIND")).replace("_", "-")
    return (
        kind in _PAYLOADS
        and all(isinstance(params.get(name), int) for name in _PAYLOADS[kind][0])
        and params["M0"] in range(2 if kind == "reshaped" else 1, 9)
        and all(params[name] in (2, 3, 4, 8, 16) for name in ("N0", "K0"))
    )


def _kind(leaf: Case) -> str:
    if not expressible(leaf.params):
        raise InputError(f"an MLGO file cannot hold {dict(leaf.params)}, which is no GEMM of Arm's library")
    return str(leaf.params["KIND"]).replace("_", "-")


def _leaves(case: Case) -> Iterator[Case]:
    yield from (leaf for inner in case.cases for leaf in _leaves(inner)) if case.cases else [case]


def _node_lines(case: Case, kind: str, wanted: Collection[str], number: int) -> list[str]:
    """The part of the tree that ends in the wanted kinds, numbered from `number`."""
    if len(payloads := {_payload(leaf, kind) for leaf in _leaves(case) if _kind(leaf) in wanted}) == 1:
        return [f"l, {number}, {kind}, {payloads.pop()}"]
    sides = [side for side in case.cases if any(_kind(leaf) in wanted for leaf in _leaves(side))]
    if len(sides) == 1:
        return _node_lines(sides[0], kind, wanted, number)
    value, _, threshold = sides[0].when.partition(" <= ")
    feature = next((name for name, text in FEATURES.items() if text == value), None)
    if feature is None:
        raise InputError(f"an MLGO file cannot hold the test {sides[0].when!r}")
    yes = _node_lines(sides[0], kind, wanted, number + 1)
    no = _node_lines(sides[1], kind, wanted, number + 1 + len(yes))
    limit = np.format_float_positional(float(threshold), trim="0")
    return [f"b, {number}, var, {feature}, <=, num, {limit}, {number + 1}, {number + 1 + len(yes)}", *yes, *no]


def _payload(leaf: Case, kind: str) -> str:
    if kind == _TYPE:
        return _kind(leaf)
    names, flags = _PAYLOADS[_kind(leaf)]
    return f"[{','.join(map(str, (*(leaf.params[name] for name in names), *flags)))}]"

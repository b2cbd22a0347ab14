"""Makes a version of a body that assumes the usual way through its tests and loops, and checks that at run time.

A version that finds an assumption false gives up, and the work-item starts again in the original body. So assumptions
are made only until the first store.
"""

from dataclasses import replace

from tunekit.source.rewrites.dependence import Axes, Dependence
from tunekit.source.rewrites.draft import Draft
from tunekit.source.rewrites.early_checks import with_checks_first
from tunekit.source.rewrites.model import Block, Counter, Effects, If, Loop, Plain, Require, Statement, joined, slot
from tunekit.source.rewrites.printing import operand

TESTED, MASKED = "tested", "masked"
"""What becomes of a loop with clamped bounds: it requires the usual ones, or runs through them and skips passes."""

_LARGEST_BOUND = 1 << 30
_DEEPEST = 16
"""Each jump that is taken away nests the code after it."""


def speculated(draft: Draft, axes: Axes, *, tests: bool, loops: str | None) -> Block:
    """It assumes only what depends on `axes`: tests around the work, with `tests` those in loops, and `loops`."""
    body = _without_jumps(draft.body, "return")
    return _Speculation(draft, Dependence(body, axes), tests, loops).block(body, in_loop=False)


def _without_jumps(block: Block, jump: str | None, depth: int = 0) -> Block:
    """`if (a) return; b;` becomes `if (!a) b;`. The `jump` is the one that leads to the end of this block."""
    if depth > _DEEPEST:
        return block
    statements: list[Statement] = []
    for place, each in enumerate(block.statements, 1):
        if _is_jump(each, jump):
            break
        rest = block.statements[place:]
        if isinstance(each, If) and any(_is_jump(inner, jump) for inner in each.then.statements):
            each, rest = (each, rest) if each.otherwise.statements else (replace(each, otherwise=Block(rest)), ())
        to_end = None if rest else jump
        if isinstance(each, If):
            then, otherwise = (_without_jumps(part, to_end, depth + 1) for part in (each.then, each.otherwise))
            each = replace(each, then=then, otherwise=otherwise)
        elif isinstance(each, Loop):
            each = replace(each, body=_without_jumps(each.body, "continue", depth + 1))
        elif isinstance(each, Block):
            each = _without_jumps(each, to_end, depth + 1)
        statements.append(each)
        if not rest:
            break
    return Block(tuple(statements))


def _is_jump(statement: Statement, jump: str | None) -> bool:
    return isinstance(statement, Plain) and statement.text == jump


class _Speculation:
    def __init__(self, draft: Draft, dependence: Dependence, tests: bool, loops: str | None) -> None:
        self._draft, self._dependence, self._tests, self._loops = draft, dependence, tests, loops
        self._has_stored = False
        self._counters = 0

    def block(self, block: Block, *, in_loop: bool) -> Block:
        return Block(tuple(new for old in block.statements for new in self._statement(old, in_loop)))

    def _statement(self, statement: Statement, in_loop: bool) -> list[Statement]:
        if self._has_stored:
            return [statement]
        result: list[Statement] = [statement]
        if isinstance(statement, Block):
            result = [self.block(statement, in_loop=in_loop)]
        elif isinstance(statement, If) and not statement.test.effects.stores:
            result = self._if(statement, in_loop)
        elif isinstance(statement, Loop):
            *checks, loop = self._loop(statement)
            result = [*checks, *(with_checks_first(loop) if isinstance(loop, Loop) and not in_loop else [loop])]
        self._has_stored = any(each.effects.stores for each in result)
        return result

    def _if(self, statement: If, in_loop: bool) -> list[Statement]:
        test, varies = statement.test, self._dependence.of(statement.test.effects)
        outcome = _likely_outcome(statement, in_loop) if varies and (self._tests or not in_loop) else None
        if outcome is not None:
            taken = self.block(statement.then if outcome else statement.otherwise, in_loop=in_loop)
            is_scope = any(isinstance(each, Plain) and each.declares for each in taken.statements)
            return [Require(test, outcome), *([taken] if is_scope else taken.statements)]
        if varies and statement.effects.stores:
            return [statement]
        then = self.block(statement.then, in_loop=in_loop)
        self._has_stored = False
        return [replace(statement, then=then, otherwise=self.block(statement.otherwise, in_loop=in_loop))]

    def _loop(self, loop: Loop) -> list[Statement]:
        hoisted: list[Statement] = []
        if not loop.effects.stores:
            kept: list[Statement] = []
            for each in self.block(loop.body, in_loop=True).statements:
                is_invariant = each.effects.is_pure and not each.effects.reads & loop.effects.writes
                (hoisted if isinstance(each, Require) and is_invariant and not kept else kept).append(each)
            loop = replace(loop, body=Block(tuple(kept)))
        counter = loop.counter
        if counter and self._loops and loop.usual.trips and self._dependence.of(_ends(counter)):
            return [*hoisted, *self._counted(loop, counter)]
        return [*hoisted, loop]

    def _counted(self, loop: Loop, counter: Counter) -> list[Statement]:
        first, last, _, trips = loop.usual
        # Skipped passes leave the counter at another value, so nothing after the loop may see it.
        is_masked = self._loops == MASKED and loop.starts[0].declares and counter.stride == 1
        lowest = -_LARGEST_BOUND if counter.is_signed else 0
        if first is not None and last is not None and lowest <= first <= last <= _LARGEST_BOUND:
            return _fixed(loop, counter, is_masked)
        self._counters += 1
        key = f"{self._draft.namer.new('trip')}#{self._counters}"
        return _sliding(loop, counter, key, is_masked) if (trips or 0) < _LARGEST_BOUND else [loop]


def _fixed(loop: Loop, counter: Counter, is_masked: bool) -> list[Statement]:
    """For a loop that usually runs between the same two numbers."""
    first, last, *_ = loop.usual
    start, bound, name = operand(counter.start.text), operand(counter.bound.text), slot(counter.key)
    declares, ends = loop.starts[0].declares, _ends(counter)
    declaration = f"{counter.type_name} " * declares
    begin, test, _ = _counting(counter.key, f"{declaration}{name} = {first}", f"{counter.operator} {last}")
    fixed = replace(loop, starts=(replace(begin, declares=declares),), test=test, counter=None)
    if not is_masked:
        return [Require(Plain(f"{start} == {first} && {bound} == {last}", ends)), fixed]
    mask = Plain(f"{name} >= {start} && {name} {counter.operator} {bound}", joined([test.effects, ends]))
    required = Require(Plain(f"{start} >= {first} && {bound} <= {last}", ends))
    return [required, replace(fixed, body=Block((If(mask, loop.body),)))]


def _sliding(loop: Loop, counter: Counter, key: str, is_masked: bool) -> list[Statement]:
    """For a loop over a window that moves with the work-item. A new variable counts its trips."""
    assert loop.test
    start, bound = operand(counter.start.text), operand(counter.bound.text)
    condition = f"{start} <= {bound} && {bound} - {start} {'<=' if is_masked else '=='} {loop.usual.span}"
    begin, test, step = _counting(key, f"int {slot(key)} = 0", f"< {loop.usual.trips}")
    body = Block((If(loop.test, loop.body),)) if is_masked else loop.body
    counted = Loop((*loop.starts, begin), test, (step, *loop.steps), body, loop.hint, None, loop.usual)
    return [Require(Plain(condition, _ends(counter))), counted]


def _likely_outcome(statement: If, in_loop: bool) -> bool | None:
    if statement.outcomes in ({True}, {False}):
        return True in statement.outcomes
    has_then, has_else = bool(statement.then.statements), bool(statement.otherwise.statements)
    # Where the sizes are not known, a test that decides whether anything is done at all is taken for a range check.
    is_guard = has_then != has_else and statement.effects.stores and not in_loop
    return has_then if is_guard and statement.outcomes == {None} and statement.test.effects.is_pure else None


def _ends(counter: Counter) -> Effects:
    return joined([counter.start.effects, counter.bound.effects])


def _counting(key: str, start: str, comparison: str) -> tuple[Plain, Plain, Plain]:
    """The three parts of a `for`."""
    keys, name = frozenset([key]), slot(key)
    begin = Plain(start, Effects(keys, keys), assigns=key, declares=True)
    return begin, Plain(f"{name} {comparison}", Effects(keys)), Plain(f"{name}++", Effects(keys, keys))

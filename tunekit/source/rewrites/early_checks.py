"""Moves the checks that a loop makes in each pass into a loop of their own, which runs first and does nothing else.

The loop that is left has no way out, so the compiler can issue its loads together and share them between copies.
"""

from dataclasses import replace

from tunekit.source.rewrites.model import Block, If, Loop, Plain, Require, Statement, heading, slot, transformed, walk


def with_checks_first(loop: Loop) -> list[Statement]:
    if not any(isinstance(each, Require) for each in walk(loop)):
        return [loop]
    if any(part.effects.jumps for each in walk(loop) for part in heading(each)):
        return [loop]
    needed = frozenset[str]()
    while (checks := _only(Block((loop,)), needed)).effects.reads != needed:
        needed = checks.effects.reads
    if checks.effects.loads or checks.effects.writes & _inherited(loop):
        return [loop]
    work = transformed(loop.body, lambda each: [] if isinstance(each, Require) else [each])
    return [*checks.statements, replace(loop, body=work)]


def _only(block: Block, needed: frozenset[str]) -> Block:
    """The checks, the code that writes what is `needed`, and the tests and loops around them."""

    def kept(statement: Statement) -> list[Statement]:
        match statement:
            case Plain(effects=effects):
                is_kept = bool(effects.writes & needed)
            case Block(statements):
                is_kept = bool(statements)
            case If() | Loop():
                is_kept = any(isinstance(each, Require) for each in walk(statement))
                is_kept = is_kept or bool(statement.effects.writes & needed)
            case Require():
                is_kept = True
        return [statement] if is_kept else []

    return transformed(block, kept)


def _inherited(statement: Statement) -> frozenset[str]:
    """The keys whose earlier values it may use."""
    match statement:
        case Loop(starts, test, steps, body):
            return _in_turn((*starts, *([test] if test else []), body, *steps))
        case Block(statements):
            return _in_turn(statements)
        case If(test, then, otherwise):
            return test.effects.reads | _inherited(then) | _inherited(otherwise)
    return statement.effects.reads - _renewed(statement)


def _in_turn(statements: tuple[Statement, ...]) -> frozenset[str]:
    inherited = renewed = frozenset[str]()
    for statement in statements:
        inherited |= _inherited(statement) - renewed
        renewed |= _renewed(statement)
    return inherited


def _renewed(statement: Statement) -> frozenset[str]:
    """The variable that it gives a value that owes nothing to the one before."""
    if not isinstance(statement, Plain) or not statement.assigns:
        return frozenset()
    name = slot(statement.assigns)
    is_new = statement.declares or statement.text.removeprefix(name).lstrip().startswith("=")
    return frozenset([statement.assigns] if is_new and statement.text.count(name) == 1 else [])

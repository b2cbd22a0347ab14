"""Finds the tuning parameters whose value cannot matter.

libclang sees one configuration at a time, and this must hold for all. So the directives are followed here, with the
parameters defined but their values unknown. Whatever is uncertain counts as a use.
"""

import re
from enum import IntEnum

from tunekit.source.code import MAX_PARSED_CHARACTERS, Code
from tunekit.source.conditions import evaluate, number
from tunekit.source.directives import CONTINUING, OPENING, Macro, macro, pieces, words
from tunekit.source.options import read_options

_MAY_BE_THE_DRIVERS = re.compile(
    r"_.*|.*[a-z].*|(CLK?|FP|M|FLT|DBL|HALF|ATOMIC|POCL|LLVM|CLANG|INTEL|AMD|NV|MAX_WORK)_.*|.*_(MIN|MAX|BIT)"
    r"|NULL|NAN|INFINITY|MAXFLOAT|HUGE_VALF?"
)
_NUMERIC = re.compile(r"[-+]?\.?\d[\w.+-]*")
_DEFINED = re.compile(r"\bdefined\b[\s(]*(\w+)")
_MOST_STEPS = 300_000
"""A source that takes more gets no verdict. It bounds the time at a fraction of a second."""

_OVERRIDDEN = "the source defines or undefines it before any use"
_ONLY_TESTED = "the source only tests whether it is defined, and it always is; test its value with #if"
_DEAD = "it is used only in a branch that is never compiled"
_UNUSED_MACRO = "it is used only in a macro that nothing uses"

_PARAMETER, _UNDEFINED, _UNKNOWN = (Macro(f"<{what}>", None, "") for what in ("parameter", "undefined", "unknown"))


class _Compiled(IntEnum):
    NEVER = 0
    MAYBE = 1
    ALWAYS = 2


def ineffective(code: Code) -> dict[str, str]:
    """The parameters that the text mentions in vain, each with the end of "parameter P has no effect: ..."."""
    if not code.defines or len(code.text) > MAX_PARSED_CHARACTERS:
        return {}
    return _Preprocessor(code).run()


class _Preprocessor:
    def __init__(self, code: Code) -> None:
        self._code, self._steps = code, 0
        self._unused = {name for name, _ in code.defines}
        self._symbolic = {name: value for name, value in code.defines if not _NUMERIC.fullmatch(str(value))}
        self._reasons: dict[str, set[str]] = {name: set() for name in self._unused}
        # For each name, every definition that it may have at this point.
        self._macros = {name: {Macro(name, None, value)} for name, value in code.driver}
        # For each open conditional: whether this branch is compiled, and whether an earlier one was chosen.
        self._branches = [(_Compiled.ALWAYS, _Compiled.NEVER)]

    def run(self) -> dict[str, str]:
        for directive, text in pieces(read_options(self._code.options).directives):
            self._define(directive, text)
        self._macros |= {name: {_PARAMETER} for name in self._unused}
        for directive, text in pieces(self._code.text):
            self._step(directive, text)
            self._steps += 1
            if not self._unused or self._steps > _MOST_STEPS:
                return {}
        order = (_OVERRIDDEN, _ONLY_TESTED, _DEAD, _UNUSED_MACRO)
        unused = {
            name: found for name, _ in self._code.defines if name in self._unused and (found := self._reasons[name])
        }
        return {name: min(found, key=order.index) for name, found in unused.items()}

    def _step(self, directive: str | None, text: str) -> None:
        if directive in OPENING:
            self._branches.append((_Compiled.NEVER, _Compiled.NEVER))
        if directive in (*OPENING, *CONTINUING) and len(self._branches) > 1:
            self._enter_branch(directive or "", text)
        elif directive == "endif" and len(self._branches) > 1:
            self._branches.pop()
        elif not self._branches[-1][0]:
            self._note(words(text), _DEAD)
        elif directive in ("define", "undef"):
            self._note({macro(text).name}, _OVERRIDDEN)
            self._note(macro(text).words, _UNUSED_MACRO)
            self._define(directive, text)
        elif directive and (directive.startswith("include") or "pop_macro" in text):
            self._unused.clear()  # The file that was not found, or the definition that comes back, may use any.
        else:
            self._use(words(text))

    def _enter_branch(self, directive: str, text: str) -> None:
        earlier = self._branches[-1][1]
        reached, holds = min(self._branches[-2][0], _Compiled(_Compiled.ALWAYS - earlier)), _Compiled.NEVER
        if reached:
            condition = text if directive.endswith("if") else f"{'!' * directive.endswith('ndef')}defined {text}"
            condition = "1" if directive == "else" else condition
            self._note(set(_DEFINED.findall(condition)), _ONLY_TESTED)
            self._use(words(_DEFINED.sub(" ", condition)))
            value = evaluate(condition, self._value, self._is_defined)
            holds = _Compiled.MAYBE if value is None else _Compiled.ALWAYS if value else _Compiled.NEVER
        else:
            self._note(words(text), _DEAD)
        self._branches[-1] = (min(reached, holds), max(earlier, holds))

    def _define(self, directive: str | None, text: str) -> None:
        defined = macro(text)
        kept = set() if self._branches[-1][0] == _Compiled.ALWAYS else self._definitions(defined.name)
        self._steps += len(kept)
        self._macros[defined.name] = kept | {defined if directive == "define" else _UNDEFINED}

    def _definitions(self, name: str) -> set[Macro]:
        if name in self._macros:
            return self._macros[name]
        return {_UNKNOWN if _MAY_BE_THE_DRIVERS.fullmatch(name) else _UNDEFINED}

    def _is_defined(self, name: str) -> int | None:
        definitions = self._definitions(name)
        if definitions == {_UNDEFINED}:
            return 0
        return 1 if definitions.isdisjoint((_UNDEFINED, _UNKNOWN)) else None

    def _value(self, name: str) -> int | None:
        definitions = self._definitions(name)
        if any(not re.fullmatch(r"\w*", found.body) for found in definitions):
            raise ValueError(name)  # Its operators could regroup the condition around it.
        values = {0 if found is _UNDEFINED else number(found.body) for found in definitions}
        return values.pop() if len(values) == 1 else None

    def _note(self, names: set[str], reason: str) -> None:
        for name in names & self._unused:
            self._reasons[name].add(reason)

    def _use(self, names: set[str]) -> None:
        """Marks the parameters that these words may expand to."""
        seen, pending, pastes = set(names), set(names), False
        while pending and self._steps <= _MOST_STEPS:
            found = set[str]()
            for name in pending & self._macros.keys():
                for definition in self._macros[name]:
                    self._steps += 1
                    found |= definition.words
                    pastes |= "##" in definition.body
                    if definition is _PARAMETER:
                        self._unused.discard(name)
                        if name in self._symbolic:  # Another of its values may name any macro.
                            found |= words(self._symbolic[name]) | (self._macros.keys() - self._reasons.keys())
            if pastes:  # A pasted name is written nowhere, but it begins with a piece that is.
                starts = tuple(seen | found)
                found.update(name for name in self._macros if name.startswith(starts))
                self._steps += len(self._macros) * (1 + len(starts) // 100)
            pending = found - seen
            seen |= pending

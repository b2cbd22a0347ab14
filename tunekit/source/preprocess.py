"""A source with its macros expanded and its dead branches removed, and every other token spelled as it was.

libclang has no way to print that. So each run of code between two directives is made the argument of a macro that
turns it into a string, and the strings are read back. Clang's printer of syntax trees is no substitute: it respells
literals, vectors and pragmas, and drivers' older compilers must build the result to the same bits.
"""

import re
from pathlib import Path

from tunekit.source.caching import remember
from tunekit.source.code import Code, NotUnderstood
from tunekit.source.directives import STRING, macro, pieces, words
from tunekit.source.layout import lay_out
from tunekit.source.options import read_options
from tunekit.source.parser import driver_lines, header_path, parse

_QUOTING = "#define tunekit_quote(...) #__VA_ARGS__\n#define tunekit_expand(...) tunekit_quote(__VA_ARGS__)\n"
_OPEN, _CLOSE = " tunekit_open ", " tunekit_close "
"""They stand for parentheses whose partners lie beyond a directive, and would end the macro's argument."""
_PARENTHESIS = re.compile(rf"{STRING}|[()]")
_STAND_IN = re.compile(r"(\w*) ?\btunekit_(open|close)\b")
_TOKEN = re.compile(rf"{STRING}|\.?\d(?:[eEpP][+-]|[\w.])*|\w+|\)(?=[\w+-])")
_EXPANDED_PRAGMAS = ("unroll", "clang loop")
_PREPROCESSOR_PRAGMAS = ("push_macro", "pop_macro", "once")


def preprocess(code: Code) -> str:
    """The language's own macros, such as `M_PI_F` and `as_int`, keep their names. Raises `NotUnderstood`."""
    code.check_length()
    parts = list(pieces(read_options(code.options).directives + code.define_lines + code.text))
    if any("__LINE__" in text for _, text in parts):
        raise NotUnderstood("it uses __LINE__, which any edit would change")
    macros = [macro(text) for directive, text in parts if directive == "define"]
    replaced = {name for found in macros for name in (found.name, *(found.parameters or ()))}
    lines = []
    for index, (directive, text) in enumerate(parts):
        start = f"__constant char *__constant tunekit_{index} ="
        if directive is None:
            lines.append(f"{start} tunekit_expand({_balanced(_spaced(text, replaced))});")
        elif directive == "pragma" and text.startswith(_EXPANDED_PRAGMAS):
            lines.append(f'{start} "#pragma " tunekit_expand({_spaced(text, replaced)});')
        elif directive == "pragma" and not text.startswith(_PREPROCESSOR_PRAGMAS):
            lines.append(f'{start} "#pragma " tunekit_quote({text});')
        elif directive == "undef":
            lines.append(f'#undef {text}\n{start} "#undef {macro(text).name}";')
        else:
            lines.append(f"#{directive} {_spaced(text, words(text)) if directive == 'define' else text}")
    # Where the source tests a name and the driver has not been asked, only the header knows its value.
    kept = sorted(_language_macros() - (code.driver_names - dict(code.driver).keys()))
    before = "".join(f"#undef {name}\n#define {name} {name}\n" for name in kept) + driver_lines(code) + _QUOTING
    parsed = parse("\n".join(lines) + "\n", code.options, before)
    if errors := parsed.errors():
        raise NotUnderstood(f"its macros cannot be expanded: {errors[0].message}")
    runs = [node.constant for node in parsed.declarations]
    if not all(isinstance(run, bytes) for run in runs):
        raise NotUnderstood("its macros cannot be expanded")
    called = {found.name for found in macros if found.parameters is not None}
    return _joined([_restored(run.decode(), called) for run in runs if isinstance(run, bytes)])


@remember(1)
def _language_macros() -> frozenset[str]:
    header = Path(header_path()).read_text("utf-8")
    return frozenset(re.findall(r"^#define +(?!_)(\w+)", header, re.MULTILINE))


def _spaced(code: str, replaced: set[str]) -> str:
    """Quoting adds no space between tokens, so `-N` would become `--1`. This sets apart what may be replaced."""

    def space(found: re.Match[str]) -> str:
        if found[0] not in replaced:
            return ") " if found[0] == ")" else found[0]
        before, after = code[found.start() - 1 : found.start()], code[found.end() : found.end() + 2]
        signed = after.startswith(("+", "-")) and after not in ("++", "--", "->")
        return f"{' ' * (before in ('+', '-', '&', '/'))}{found[0]}{' ' * signed}"

    return _TOKEN.sub(space, code)


def _balanced(code: str) -> str:
    opened, unmatched = [], []
    for found in _PARENTHESIS.finditer(code):
        if found[0] == "(":
            opened.append(found.start())
        elif found[0] == ")" and opened:
            opened.pop()
        elif found[0] == ")":
            unmatched.append(found.start())
    for at in reversed(unmatched + opened):
        code = f"{code[:at]}{_OPEN if code[at] == '(' else _CLOSE}{code[at + 1 :]}"
    return code


def _restored(run: str, called: set[str]) -> str:
    def restore(found: re.Match[str]) -> str:
        if found[2] == "open" and found[1] in called:
            raise NotUnderstood(f"a directive lies among the arguments of the macro {found[1]}")
        return found[1] + ("(" if found[2] == "open" else ")")

    return _STAND_IN.sub(restore, run) if "tunekit_" in run else run


def _joined(runs: list[str]) -> str:
    # An #undef still matters where the name is used, as the driver may define it.
    used = words(" ".join(run for run in runs if not run.startswith("#")))
    return lay_out([run for run in runs if not run.startswith("#undef") or run.split()[-1] in used])

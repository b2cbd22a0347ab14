"""Hands a source to libclang as a driver would see it: after the language's header and the macros of the build."""

import ctypes
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tunekit.source import libclang
from tunekit.source.code import Code, NotUnderstood
from tunekit.source.libclang import clang
from tunekit.source.options import read_options
from tunekit.source.tree import Node, Unit

DEFAULT_STANDARD = "CL1.2"
_STANDARDS = {"CL1.0": "CL1.2", "CL1.1": "CL1.2", "CL1.2": "CL1.2", "CL2.0": "CL2.0", "CL3.0": "CL3.0"}
_ARGUMENTS = (
    *("-x", "cl", "-target", "spir64", "-nostdinc", "-cl-no-stdinc", "-Xclang", "-fdeclare-opencl-builtins"),
    *("-Wno-everything", "-fno-spell-checking", "-ferror-limit=0", "-Xclang", "-disable-pragma-debug-crash"),
)
_SKIP_FUNCTION_BODIES = 0x40
_ERROR = 3
_SOURCE, _PRELUDE = b"/tunekit/source.cl", b"/tunekit/prelude.h"
_PRELUDE_START = """#pragma clang system_header
#include <opencl-c-base.h>
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define __OPENCL_VERSION__ __OPENCL_C_VERSION__
#define asm __asm__
#define typeof __typeof__
"""
"""It allows what some driver allows. Whether this driver does is for the real build to say."""
# Every file that could be found is in the text already, and libclang is to open no other.
_INCLUDE = re.compile(r"^([ \t]*#[ \t]*)(?:include|import|embed)\b", re.MULTILINE)
_NUMBERS_ONLY = re.compile(r"(?:\d[\w.]*+|\W)*+")
_ON_EVERY_DRIVER = re.compile(
    r"__OPENCL_(C_)?VERSION__|CL_VERSION_1_[012]|M_\w+_F|FLT_\w+|CLK_(LOCAL|GLOBAL)_MEM_FENCE|MAXFLOAT|INFINITY|NAN"
    r"|[SU]?(CHAR|SHRT|INT|LONG)_(MIN|MAX|BIT)"
)


class Error(NamedTuple):
    message: str
    category: str
    offset: int


class Parsed(NamedTuple):
    declarations: list[Node]
    """Those of the source at file scope, with nothing below them yet."""
    unit: Unit
    standard: str

    def errors(self) -> list[Error]:
        errors = []
        for index in range(clang.getNumDiagnostics(self.unit.handle)):
            diagnostic = clang.getDiagnostic(self.unit.handle, index)
            if clang.getDiagnosticSeverity(diagnostic) >= _ERROR:
                location, what = clang.getDiagnosticLocation(diagnostic), clang.getDiagnosticSpelling(diagnostic)
                place = libclang.place(location).replace(f"{_SOURCE.decode()}:", "line ")
                category = libclang.string(clang.getDiagnosticCategoryText(diagnostic))
                errors.append(Error(f"{place}: {libclang.string(what)}", category, libclang.offset(location)))
        return errors


def header_path() -> str:
    """The wheel's header of vector types and constants. Built-in functions are known to libclang itself."""
    return os.path.join(libclang.folder(), "resource", "include", "opencl-c-base.h")  # noqa: PTH118


def driver_lines(code: Code) -> str:
    """Directives that replace libclang's macros by the driver's, wherever the source could tell."""
    names, known, lines = code.driver_names, dict(code.driver), []
    if asked := sorted(name for name in names if name.startswith(("__has_", "__is_"))):
        raise NotUnderstood(f"it asks the compiler about itself with {asked[0]}")
    for name in sorted(names):
        if name not in known:
            lines.append("" if _ON_EVERY_DRIVER.fullmatch(name) else f"#undef {name}\n")
        elif _NUMBERS_ONLY.fullmatch(known[name]):
            lines.append(f"#undef {name}\n#define {name} {known[name]}\n")
        else:  # It is spelled in the driver's private names, as PoCL's `min` is, and keeps its standard meaning.
            lines.append(f"#ifndef {name}\n#define {name} {name}\n#endif\n")
    return "".join(lines)


def parse(text: str, options: Sequence[str], before: str = "", *, bodies: bool = True, standard: str = "") -> Parsed:
    """Parses in this process. All macros, even those of the options, are to be given as directives in `before`."""
    given = read_options(options)
    if given.unknown:
        raise NotUnderstood(f"the build option {given.unknown[0]} is unknown")
    standard = standard or given.standard or DEFAULT_STANDARD
    if standard not in _STANDARDS:
        raise NotUnderstood(f"it is written in {'C++ for OpenCL' if '++' in standard else standard}")
    prelude = _PRELUDE_START + before
    source = _INCLUDE.sub(r"\1error cannot find the file", text)
    files = {_SOURCE: source.encode(errors="replace"), _PRELUDE: prelude.encode(errors="replace")}
    arguments = [word.encode() for word in (*_ARGUMENTS, f"-cl-std={_STANDARDS[standard]}", *given.language)]
    arguments += [b"-isystem", os.fsencode(os.path.dirname(header_path())), b"-include", _PRELUDE]  # noqa: PTH120
    unsaved = (libclang.UnsavedFile * len(files))(
        *(libclang.UnsavedFile(*file, len(file[1])) for file in files.items())
    )
    vector, flags = (ctypes.c_char_p * len(arguments))(*arguments), 0 if bodies else _SKIP_FUNCTION_BODIES
    with libclang.LOCK:
        handle = clang.parseTranslationUnit(clang.index, _SOURCE, vector, len(vector), unsaved, len(unsaved), flags)
    if not handle:
        raise NotUnderstood("libclang could not start on it")
    unit = Unit(handle)
    return Parsed(_own_declarations(unit), unit, standard)


def _own_declarations(unit: Unit) -> list[Node]:
    cursors = libclang.children(clang.getTranslationUnitCursor(unit.handle))
    return [unit.declaration(c) for c in cursors if not clang.Location_isInSystemHeader(clang.getCursorLocation(c))]

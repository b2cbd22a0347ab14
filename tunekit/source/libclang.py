"""The few functions of libclang's C interface that tunekit calls.

The wheel's own `clang.cindex` is not used: importing it takes longer than a parse, and its cursors are too slow for
walking a large kernel. The C interface is stable across releases.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char_p, c_int, c_longlong, c_size_t, c_uint, c_ulong, c_void_p
from importlib.util import find_spec
from typing import Any

from tunekit.source.caching import fork_safe_lock, remember
from tunekit.source.code import NotUnderstood

LOCK = fork_safe_lock()
"""Held while loading and parsing, so that no child is forked while libclang holds a lock of its own."""

_CONTINUE, _RECURSE = 1, 2
_FILE_NAMES = {"win32": "libclang.dll", "darwin": "libclang.dylib"}


class Cursor(Structure):
    _fields_ = (
        ("kind", c_int),
        ("extra", c_int),
        ("declaration", c_size_t),
        ("statement", c_size_t),
        ("unit", c_size_t),
    )


class RawType(Structure):
    _fields_ = (("kind", c_int), ("identity", c_size_t), ("unit", c_size_t))


class UnsavedFile(Structure):
    _fields_ = (("name", c_char_p), ("contents", c_char_p), ("length", c_ulong))


class _String(Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


class _Location(Structure):
    _fields_ = (("data", c_void_p * 2), ("offset", c_uint))


class _Range(Structure):
    _fields_ = (("data", c_void_p * 2), ("start", c_uint), ("end", c_uint))


_Visitor = ctypes.CFUNCTYPE(c_int, Cursor, Cursor, c_void_p)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    # The result's type comes first.
    "createIndex": (c_void_p, c_int, c_int),
    "toggleCrashRecovery": (None, c_uint),
    "parseTranslationUnit": (c_void_p, c_void_p, c_char_p, c_void_p, c_int, c_void_p, c_uint, c_uint),
    "disposeTranslationUnit": (None, c_void_p),
    "getTranslationUnitCursor": (Cursor, c_void_p),
    "visitChildren": (c_uint, Cursor, _Visitor, c_void_p),
    "getCString": (c_char_p, _String),
    "disposeString": (None, _String),
    "getNumDiagnostics": (c_uint, c_void_p),
    "getDiagnostic": (c_void_p, c_void_p, c_uint),
    "getDiagnosticSeverity": (c_int, c_void_p),
    "getDiagnosticSpelling": (_String, c_void_p),
    "getDiagnosticCategoryText": (_String, c_void_p),
    "getDiagnosticLocation": (_Location, c_void_p),
    "getCursorSpelling": (_String, Cursor),
    "getCursorReferenced": (Cursor, Cursor),
    "getCursorDefinition": (Cursor, Cursor),
    "getCanonicalCursor": (Cursor, Cursor),
    "getCursorType": (RawType, Cursor),
    "getCursorExtent": (_Range, Cursor),
    "getCursorLocation": (_Location, Cursor),
    "getCursorPrettyPrinted": (_String, Cursor, c_void_p),
    "getCursorBinaryOperatorKind": (c_int, Cursor),
    "getCursorUnaryOperatorKind": (c_int, Cursor),
    "getBinaryOperatorKindSpelling": (_String, c_int),
    "getUnaryOperatorKindSpelling": (_String, c_int),
    "Cursor_getVarDeclInitializer": (Cursor, Cursor),
    "Cursor_Evaluate": (c_void_p, Cursor),
    "EvalResult_getKind": (c_int, c_void_p),
    "EvalResult_getAsLongLong": (c_longlong, c_void_p),
    "EvalResult_getAsStr": (c_char_p, c_void_p),
    "EvalResult_dispose": (None, c_void_p),
    "getRangeStart": (_Location, _Range),
    "getRangeEnd": (_Location, _Range),
    "Location_isInSystemHeader": (c_int, _Location),
    "getFileLocation": (None, _Location, c_void_p, c_void_p, c_void_p, POINTER(c_uint)),
    "getPresumedLocation": (None, _Location, POINTER(_String), POINTER(c_uint), c_void_p),
    "getCanonicalType": (RawType, RawType),
    "getTypeSpelling": (_String, RawType),
    "getTypeDeclaration": (Cursor, RawType),
    "getEnumDeclIntegerType": (RawType, Cursor),
    "getPointeeType": (RawType, RawType),
    "getElementType": (RawType, RawType),
    "getNumElements": (c_longlong, RawType),
    "getAddressSpace": (c_uint, RawType),
    "isConstQualifiedType": (c_uint, RawType),
    "isVolatileQualifiedType": (c_uint, RawType),
    "Type_getSizeOf": (c_longlong, RawType),
    "Type_getValueType": (RawType, RawType),
}


@remember(1)
def folder() -> str:
    """Where the wheel keeps the library and its headers."""
    spec = find_spec("clang")
    for package in (spec and spec.submodule_search_locations) or ():
        if os.path.isdir(native := os.path.join(package, "native")):  # noqa: PTH112, PTH118
            return native
    raise NotUnderstood("the package libclang-ng is not installed")


class _Library:
    """Its attributes are the C functions, without their prefix. The first use of one loads the library."""

    def __getattr__(self, name: str) -> Any:
        if name not in _PROTOTYPES and name != "index":
            raise AttributeError(name)
        with LOCK:
            if "index" not in vars(self):
                self._load()
        return vars(self)[name]

    def _load(self) -> None:
        try:
            library = ctypes.CDLL(f"{folder()}{os.sep}{_FILE_NAMES.get(sys.platform, 'libclang.so')}")
            functions = {name: getattr(library, f"clang_{name}") for name in _PROTOTYPES}
        except (OSError, AttributeError) as error:
            raise NotUnderstood(f"libclang cannot be loaded: {error}") from None
        for name, function in functions.items():
            function.restype, *function.argtypes = _PROTOTYPES[name]
        index = functions["createIndex"](0, 0)
        # Making an index replaces the process's handlers of SIGSEGV and the like. This puts them back.
        functions["toggleCrashRecovery"](0)
        vars(self).update(functions, index=index)


clang = _Library()


def string(result: _String) -> str:
    text: bytes = clang.getCString(result) or b""
    clang.disposeString(result)
    return text.decode(errors="replace")


def offset(location: _Location) -> int:
    """In bytes from the start of the file. Whatever a macro's body holds lies where the macro is used."""
    result = c_uint()
    clang.getFileLocation(location, None, None, None, result)
    return result.value


def place(location: _Location) -> str:
    """A file and a line, as `#line` directives have set them."""
    name, line = _String(), c_uint()
    clang.getPresumedLocation(location, name, line, None)
    return f"{string(name)}:{line.value}"


def visit(cursor: Cursor, take: Callable[[Cursor, Cursor], None], *, deep: bool) -> None:
    """Calls `take` with each cursor below this one and its parent, in the order of the source."""
    proceed = _RECURSE if deep else _CONTINUE
    failures: list[BaseException] = []

    def step(child: Cursor, parent: Cursor, _: object) -> int:
        try:
            take(child, parent)
        except BaseException as failure:  # ctypes would print it and go on, and the tree would lack a part.
            failures.append(failure)
            return 0
        return proceed

    clang.visitChildren(cursor, _Visitor(step), None)
    if failures:
        raise failures[0]


def children(cursor: Cursor) -> list[Cursor]:
    found: list[Cursor] = []
    visit(cursor, lambda child, _: found.append(child), deep=False)
    return found

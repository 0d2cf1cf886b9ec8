"""The decorators of all compiled loops, with a cache on disk that needs nobody's attention.

numba's own `cache=True` raises if it finds nowhere to write, or a damaged file. It also watches only the file
of the function itself, though the compiled code contains the functions and constants of other files.
numba has no public hook for these, so this extends `numba.core.caching`.
"""

import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache

from skadprog._numerics.course.compact import Compact

# The project's style has no other form of import.
OWN_IMPORT = re.compile(rf"^from ({__name__.partition('.')[0]}\.[\w.]+) import ", re.MULTILINE)


@cache
def _fingerprint(module: str) -> str:
    """Of a module's source, and that of all our modules which it imports."""
    source = Path(inspect.getfile(import_module(module))).read_text("utf-8")
    imported = [_fingerprint(name) for name in OWN_IMPORT.findall(source)]
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()


class _Stamped(CompileResultCacheImpl):
    """Stores the fingerprint with the code itself, since numba's index is written apart from it."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        self.fingerprint = _fingerprint(function.__module__)

    def reduce(self, result: Any) -> tuple:
        return self.fingerprint, super().reduce(result)

    def rebuild(self, context: Any, stored: tuple) -> Any:
        if stored[0] != self.fingerprint:
            return None  # numba then compiles, and overwrites the file
        return super().rebuild(context, stored[1])


class _Cache(FunctionCache):
    _impl_class = _Stamped

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(signature, result)


_compile = partial(
    njit,
    nogil=True,
    error_model="numpy",
    fastmath={"contract", "reassoc", "nsz", "arcp"},
    no_cfunc_wrapper=True,
)
# For what only compiled code calls. An entrance from Python would take as long to compile as the function.
# Without numba's runtime they can neither make nor return an array, and spend no time counting references.
_inner = partial(_compile, no_cpython_wrapper=True, _nrt=False)
internal = _inner(pipeline_class=Compact)
inlined = _inner(pipeline_class=Compact, forceinline=True)  # a call copies each field of each array
vectorised = _inner()  # for a plain loop over many states, which LLVM puts into lanes by itself


def compiled(function: Callable) -> Any:
    """Compile `function` at its first call from Python, and keep the code on disk where that is possible."""
    return _cached(_compile(function), function)


def compiled_in_place(function: Callable) -> Any:
    """As `compiled`, for a function that only fills in the arrays that it is given."""
    return _cached(_compile(function, _nrt=False, pipeline_class=Compact), function)


def _cached(loop: Any, function: Callable) -> Any:
    with suppress(RuntimeError, OSError):  # no folder to write to, or no source to compare
        loop._cache = _Cache(function)
    return loop

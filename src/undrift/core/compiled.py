"""Compile functions with numba, behind a cache that is never stale.

Numba's own cache watches only a function's file, though the machine code also holds the functions
and constants that it takes from others.

A loop over a whole log fills an array that its caller made: NumPy asks for huge pages, and numba
does not. Plain loops also compile and load several times faster than numba's NumPy functions.
"""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from pickle import UnpicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, overload

import numpy as np
from numba import njit, types  # noqa: TID251
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

F = TypeVar("F", bound=Callable[..., Any])


def _parts(value: Any, names: tuple[str, ...], seen: set[int]) -> Iterator[object]:
    """All that numba would freeze of a value, which a function with these names refers to."""
    if hasattr(value, "py_func"):
        if id(value) not in seen:
            seen.add(id(value))
            yield sorted(value.targetoptions.items())
            yield from _function_parts(value.py_func, seen)
    elif isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] not in ("math", "numba", "numpy"):
            others = tuple(name for name in names if name not in vars(value))
            for name in sorted(vars(value).keys() & names):
                yield from _parts(vars(value)[name], others, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", len(value))
        for item in value:
            yield from _parts(item, names, seen)
    elif callable(value):
        yield getattr(value, "__name__", None), getattr(value, "_fields", None)
    else:
        yield value


def _function_parts(function: FunctionType, seen: set[int]) -> Iterator[object]:
    codes = [function.__code__]
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, CodeType)]
        yield code.co_code, code.co_names
        used = [x for x in code.co_consts if not isinstance(x, CodeType)]
        used += [function.__globals__.get(name) for name in code.co_names]
        yield from _parts((*used, function.__defaults__), code.co_names, seen)


class _Cache(FunctionCache):  # type: ignore[misc,unused-ignore]
    def _index_key(self, sig: Any, codegen: Any) -> Any:
        parts = repr(list(_function_parts(self._py_func, set())))
        key = super()._index_key(sig, codegen)
        return key, hashlib.sha256(parts.encode()).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle raises anything
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            _notice.tell()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):  # the cache only saves time
            super().save_overload(sig, data)
        _notice.count()


class _NoCache(NullCache):  # type: ignore[misc,unused-ignore]
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _notice.tell("No cache folder can be written: set NUMBA_CACHE_DIR to do that only once.")

    def save_overload(self, sig: Any, data: Any) -> None:
        _notice.done += 1


class _Unoptimised(JITCodeLibrary):
    """Code that is only ever linked into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(Compiler):
    """Numba would optimise each function and make machine code of it, then do both again for each
    level of its callers. That is most of the time of a first run."""

    def define_pipelines(self) -> Any:
        state: Any = self.state
        state.library = _Unoptimised(state.targetctx.codegen(), "callee")
        # Numba keeps a built-in function as each overload's key. This one is never called.
        state.targetctx = copy(state.targetctx)
        state.targetctx.get_executable = lambda *_: object().__sizeof__
        _notice.count()
        return super().define_pipelines()


class _Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile once more for each constant argument."""
        return super().get_call_template([types.unliteral(x) for x in args], kws)


class _Entry(CPUDispatcher):
    """What Python calls. Compiled code calls its `callee`."""

    callee: Any

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_


class _Notice:
    """The first run after an install compiles for up to a minute, and must not seem to hang."""

    PERIOD = 5.0  # s
    done, _due = 0, -math.inf

    def count(self) -> None:
        self.done += 1
        self.tell()

    def tell(self, remark: str = "That is done only once.") -> None:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + self.PERIOD
            first = f"Compiling for this machine. {remark}"
            later = f"Compiling: {self.done} functions so far"
            logging.getLogger("undrift").info(later if self.done else first)


_notice = _Notice()


@overload
def compiled(function: F, /, **options: Any) -> F: ...
@overload
def compiled(**options: Any) -> Callable[[F], F]: ...
def compiled(function: Any = None, /, **options: Any) -> Any:
    """`numba.njit`, cached until the function or anything that it uses changes."""
    if function is None:
        return partial(compiled, **options)
    dispatcher: Any = njit(**options)(function)
    if hasattr(dispatcher, "py_func"):  # it is the plain function under NUMBA_DISABLE_JIT
        inner: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        dispatcher.__class__ = _Entry
        dispatcher.callee = njit(pipeline_class=_CalleeCompiler, **options | inner)(function)
        dispatcher.callee.__class__ = _Callee
        try:
            dispatcher._cache = _Cache(function)
        except RuntimeError:
            dispatcher._cache = _NoCache()
    return dispatcher


KERNEL: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "forceinline": True,
}
"""No allocation, no reference counts and no exceptions, as in C."""


def kernel(function: F) -> F:
    """Compile a function that allocates nothing, as all that `export.translate` writes as C do."""
    return compiled(function, **KERNEL)


def subroutine(function: F) -> F:
    """A kernel that is long, and is called seldom or from many places, so it is not inlined."""
    return compiled(function, **KERNEL | {"forceinline": False})

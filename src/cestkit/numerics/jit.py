"""How every Numba kernel is compiled: when it is first used, and into a cache on disk."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

_SETTINGS = {"nopython": True, "nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
Decorator = Callable[[Callable[..., Any]], Any]


class _Declared(CPUDispatcher):
    """A kernel with one signature. `numba.njit` would compile it at import, even for a run that never calls it."""

    signature: Any
    _other_process: subprocess.Popen[bytes] | None = None

    def compile_ahead(self) -> None:
        """If the cache lacks this kernel, have another process put it there: threads can only compile in turn."""
        cache = self.stats.cache_path
        if self._other_process or cache is None or any(Path(cache).glob(f"*.{self.__name__}-*.nbi")):
            return
        program = f"from {self.__module__} import {self.__name__} as kernel; kernel.compile(None)"
        self._other_process = subprocess.Popen(
            [sys.executable, "-P", "-c", program], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    @global_compiler_lock
    def compile(self, _: Any) -> "_Declared":
        """Whatever types Numba asks for, it gets the kernel itself, which from now on converts or refuses them."""
        if not self.overloads:
            if self._other_process:
                self._other_process.wait()
            super().compile(self.signature)
            self.disable_compile()
        return self

    def __reduce__(self) -> str:
        """By name, so that a fit, which keeps its kernel, can be pickled."""
        return self.__qualname__


def kernel(signature: Any = None, **options: Any) -> Decorator:
    """`numba.njit` with a disk cache and without the GIL, so that `parallel_map` can thread it.

    Numba caches beside the source, or in the user's cache folder where the install is read-only.
    """

    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher = _dispatcher(function, signature, options)
        with suppress(RuntimeError):  # no writable folder at all: compile in each process
            dispatcher.enable_caching()
        return dispatcher

    return compiled


def subroutine(signature: Any = None, **options: Any) -> Decorator:
    """A `kernel` that only other kernels call. It is cached as part of them, and compiles in half the time.

    Each level of calls optimizes all that it calls once more. A thin layer is spared that with ``inline="always"``.
    """
    return lambda function: _dispatcher(function, signature, {"no_cpython_wrapper": True} | options)


def shared_with_kernels(*functions: Callable[..., Any]) -> None:
    """Let kernels call these plain functions, which Python goes on calling as they are."""
    for function in functions:
        register_jitable(error_model="numpy", fastmath={"contract"}, forceinline=True)(function)


def _dispatcher(function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> Any:
    if signature is None:  # only a kernel with a signature can be handed to another as a C function
        return CPUDispatcher(function, targetoptions=_SETTINGS | {"no_cfunc_wrapper": True} | options)
    dispatcher = _Declared(function, targetoptions=_SETTINGS | options)
    dispatcher.signature = signature
    return dispatcher

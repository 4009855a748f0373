"""Removes work from Numba's compiler that no kernel needs. Every optimization pass still runs on their code.

It replaces private methods of Numba for the whole process, so only the compiler pool's workers use it.
"""

from functools import cache
from typing import Any

from llvmlite.binding import ffi
from numba.core import types
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.dispatcher import Dispatcher
from numba.core.lowering import BaseLower
from numba.core.registry import cpu_target

_PYTHON_WRAPPER_PREFIX = "_ZN7cpython"  # of a mangled name


def tune_compiler() -> None:
    """Call once, before any kernel is compiled."""
    cpu_target.target_context.refresh()  # compiles Numba's runtime, which needs machine code and has no wrapper
    llvm_lock: Any = ffi.lib._lock
    llvm_lock._cblist.clear()  # they time each of the many calls into LLVM
    lowering_class: Any = BaseLower
    lowering_class.create_cfunc_wrapper = lambda _: None  # no kernel is passed as a function pointer
    _skip_passes_on_declarations(JITCodeLibrary)
    _skip_unreachable_machine_code(JITCodeLibrary, JITCPUCodegen)
    _skip_wrappers_of_callees(Dispatcher)


def _skip_passes_on_declarations(library_class: Any) -> None:
    """Numba builds and runs an optimization pipeline even for a function without a body."""

    def optimize_functions(library: Any, module: Any) -> None:
        module.data_layout = library.codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                pass_manager, pass_builder = library.codegen._function_pass_manager()
                pass_manager.run(function, pass_builder)

    library_class._optimize_functions = optimize_functions


def _skip_unreachable_machine_code(library_class: Any, codegen_class: Any) -> None:
    """Emit no machine code for a function that Python cannot call. Each of its callers links its LLVM IR instead."""
    finalize_module, set_environment = library_class._finalize_final_module, codegen_class.set_env

    def finalize_if_callable(library: Any) -> None:
        is_cached = library._shared_module is not None
        if is_cached or any(f.name.startswith(_PYTHON_WRAPPER_PREFIX) for f in library.get_defined_functions()):
            finalize_module(library)
        else:
            library._finalize_dynamic_globals()
            library._finalized = True

    def set_environment_if_defined(codegen: Any, name: str, environment: object) -> None:
        if codegen._engine.is_symbol_defined(name):
            set_environment(codegen, name, environment)

    library_class._finalize_final_module, codegen_class.set_env = finalize_if_callable, set_environment_if_defined


def _skip_wrappers_of_callees(dispatcher_class: Any) -> None:
    """Resolve a kernel's call of another kernel to an uncached copy, without the wrapper through which Python calls."""

    @cache
    def get_callee(kernel: Any) -> Any:
        if kernel.targetoptions.get("no_cpython_wrapper"):
            return kernel
        return type(kernel)(kernel.py_func, kernel.locals, kernel.targetoptions | {"no_cpython_wrapper": True})

    dispatcher_class._numba_type_ = property(lambda kernel: types.Dispatcher(get_callee(kernel)))

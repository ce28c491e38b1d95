"""Compiles LLVM IR, or fetches it from the cache, and loads it into this process."""

import hashlib
import threading
import weakref
from collections.abc import Collection, Mapping
from typing import Any, Protocol

import llvmlite
import llvmlite.binding as llvm

from lanewise.backends.cpu.codegen import cache
from lanewise.backends.cpu.codegen.target import Target

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

ENTRY = "kernel"


class Placed(Protocol):
    """A function that a plan's steps can name."""

    address: int


class Code:
    """One function in executable memory, which is freed with this object."""

    def __init__(self, machine_code: bytes, target: Target) -> None:
        # The engine takes ownership of its target machine, so each gets its own.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(ENTRY)


_loaded: weakref.WeakValueDictionary[str, Code] = weakref.WeakValueDictionary()
_lock = threading.Lock()


def load(source: str, target: Target) -> Code:
    identity = f"{llvmlite.__version__} {target.triple} {target.flags}\n{source}"
    key = hashlib.sha256(identity.encode()).hexdigest()
    with _lock:
        code = _loaded.get(key)
        if code is None:
            machine_code = cache.read(key)
            if machine_code is None:
                machine_code = compile_object(source, target)
                cache.write(key, machine_code)
            code = _loaded[key] = Code(machine_code, target)
        return code


def compile_object(source: str, target: Target) -> bytes:
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        return _emit(module, target, _machine(target))


def compile_library(data: str, functions: Mapping[str, str], public: Collection[str], target: Target) -> bytes:
    """An object for the system's linker, of the IR in `data` and each function under its name."""
    with llvm.create_context() as context, llvm.parse_assembly(data, context) as library:
        for name, source in functions.items():
            module = llvm.parse_assembly(source, context)
            module.get_function(ENTRY).name = name
            library.link_in(module)
        for symbol in (*library.functions, *library.global_variables):
            if not symbol.is_declaration and symbol.name not in public:
                symbol.linkage = "internal"
        return _emit(library, target, _machine(target, jit=False))


def _emit(module: Any, target: Target, machine: Any) -> bytes:
    """Kernels arrive unrolled and vectorised, so LLVM only has to put variables in registers and tidy up."""
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    with passes, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder:
        passes.run(module, builder)
    return bytes(machine.emit_object(module))


def _machine(target: Target, jit: bool = True) -> Any:
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.baseline, target.flags, opt=2, reloc="pic", codemodel="small", jit=jit
    )

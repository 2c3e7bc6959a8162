"""Compile a program for this machine's CPU, and call it through XLA's foreign function interface (FFI).

`handler.ll` is the function that XLA calls. It shares the examples of a batch among the threads of XLA's pool.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib.resources
import mmap
import re
import string
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import jax
import llvmlite.binding as llvm
import numpy as np
from jax import Array

from svibjax.core.background import cores
from svibjax.kernels import ir
from svibjax.kernels.assembly import optimised, target_machine
from svibjax.kernels.native import native_code

_LEAST_WORK = 2_000_000  # the least work, in statements times lanes, that is worth waking another thread for
_JOB_WORDS = 8  # the 64-bit words that handler.ll's %Job has before its list of buffers
_FUNCTIONS = ("Error_Destroy", "ThreadPool_Schedule", "Future_Create", "Future_SetAvailable")

_loaded: dict[str, llvm.ResourceTracker] = {}  # by name; holding a tracker keeps its machine code in memory
_lock = threading.Lock()


@functools.cache
def _interface() -> dict[str, str | int]:
    """The values for `handler.ll`'s placeholders, read from the FFI header of the installed jaxlib.

    They are the FFI's version, and the position in the FFI's table of each function that the handler calls.
    """
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text("utf-8")
    functions = re.findall(r"_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)\);", header)
    version = {part.lower(): number for part, number in re.findall(r"#define XLA_FFI_API_(M\w+OR) (\d+)", header)}
    return version | {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower(): functions.index(name) for name in _FUNCTIONS}


def _host() -> tuple[str, str, str]:
    """This machine's LLVM target triple, CPU name and CPU features."""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def _linker() -> llvm.LLJIT:
    """The process's JIT linker. JITLink puts an object's code next to its constants, as the small code model needs."""
    return llvm.create_lljit_compiler(target_machine(*_host()), use_jit_link=True)


def handler_text(program: ir.Program, code: str, name: str) -> str:
    """The IR of a whole module: the FFI handler, which is called `name`, followed by the program's `code`."""
    template = string.Template((importlib.resources.files("svibjax.kernels") / "handler.ll").read_text("utf-8"))
    counts = {"operands": len(program.operands), "results": len(program.results)}
    advice = "\n".join(
        f"  call void @use_huge_pages(ptr %results, i64 {number}, i64 {table.dtype.itemsize})"
        for number, table in enumerate(program.results)
        if sys.platform == "linux"
    )
    return f"{template.substitute(_interface(), name=name, advice=advice, page_bytes=mmap.PAGESIZE, **counts)}\n{code}"


def _machine_code(name: str, text: str) -> bytes:
    """Compile a module of IR to an object file, or read it from the cache.

    Object files are cached in the folder `svibjax` of JAX's compilation cache, if that is enabled and on a local disk.
    Each file starts with a checksum, so a damaged one is compiled again.
    """
    folder = jax.config.values["jax_compilation_cache_dir"]
    is_kept = folder and "://" not in folder and jax.config.values["jax_enable_compilation_cache"]
    path = Path(folder, "svibjax", f"{name}.o") if is_kept else None
    if path and path.is_file() and (kept := path.read_bytes())[:32] == hashlib.sha256(kept[32:]).digest():
        return kept[32:]
    machine = target_machine(*_host())
    code = machine.emit_object(optimised(text, machine))
    if path:
        with contextlib.suppress(OSError):  # a read-only cache only costs time
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(code).digest() + code)
    return code


def _register(program: ir.Program, code: str) -> str:
    """Compile and load a program, register it as an FFI target, and return the target's name.

    The name has a hash of the code, the processor and LLVM's version, so it is the same in every process.
    """
    described = repr((handler_text(program, code, ""), _host(), llvm.llvm_version_info))
    name = f"svibjax_{program.kernels[-1].name}_{hashlib.sha256(described.encode()).hexdigest()[:24]}"
    with _lock:
        if name not in _loaded:
            library = llvm.JITLibraryBuilder().add_object_img(_machine_code(name, handler_text(program, code, name)))
            _loaded[name] = library.add_current_process().export_symbol(name).link(_linker(), name)
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.c_void_p(_loaded[name][name])), platform="cpu")
    return name


def _work(block: ir.Block) -> int:
    """Estimate how many statements a block runs. A loop of a fixed length counts for each turn, and others once."""
    loops = (each for each in block if isinstance(each, ir.Repeat) and each.turn is None)
    return sum(1 for _ in ir.walk(block)) + sum((loop.count - 1) * _work(loop.block) for loop in loops)


def run_natively(program: ir.Program, operands: Sequence[Array], examples: int) -> list[Array]:
    """Run a program as machine code on the CPU, and return its results, each [examples, size].

    The machine code does not depend on the number of examples, so another batch size reuses it.
    """
    code = native_code(program)
    work = examples * sum(each.steps * each.lanes * _work(each.block) for each in program.kernels)
    threads = max(1, min(cores(), examples, work // _LEAST_WORK))
    types = [jax.ShapeDtypeStruct((examples, table.size), table.dtype) for table in program.results]
    scratch = jax.ShapeDtypeStruct((threads, max(code.scratch_bytes, 64)), np.uint8)
    job = jax.ShapeDtypeStruct((1, 8 * (_JOB_WORDS + 2 * (len(operands) + len(types)))), np.uint8)
    return [*jax.ffi.ffi_call(_register(program, code.text), [*types, scratch, job])(*operands)][: len(types)]

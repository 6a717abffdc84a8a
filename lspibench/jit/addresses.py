"""Addresses of the items of strided arrays, in a form that LLVM can follow.

Older versions of Numba turn the pointer into a whole number and back. LLVM then no longer knows
which array an item is in, and keeps every lane loop scalar.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock


@contextmanager
def traceable() -> Iterator[None]:
    """Have what is compiled inside keep its pointers. Other users of Numba are not affected."""
    with global_compiler_lock:
        original, cgutils.pointer_add = cgutils.pointer_add, _pointer_add
        try:
            yield
        finally:
            cgutils.pointer_add = original


def _pointer_add(builder: Any, pointer: Any, offset: Any, return_type: Any = None) -> Any:
    offset = cgutils.intp_t(offset) if isinstance(offset, int) else offset
    moved = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [offset])
    return builder.bitcast(moved, return_type or pointer.type)

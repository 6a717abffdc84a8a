"""Addresses of the items of strided arrays, in a form that LLVM can follow.

Older versions of Numba turn the pointer into a whole number and back. LLVM then no longer knows
which array an item is in, and keeps every lane loop scalar.
"""

from typing import Any

from numba.core import cgutils


def pointer_add(builder: Any, pointer: Any, offset: Any, return_type: Any = None) -> Any:
    """Stands in for Numba's function of this name while a kernel is compiled."""
    offset = cgutils.intp_t(offset) if isinstance(offset, int) else offset
    moved = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [offset])
    return builder.bitcast(moved, return_type or pointer.type)

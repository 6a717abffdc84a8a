"""Holding BLAS and OpenMP to one thread. More would reorder sums, and compete with workers."""

import sys
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> Any:
    """A context in which each library that is loaded by now has one thread."""
    return _controller(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _controller(modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()

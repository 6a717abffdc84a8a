"""What LLVM must be told about x86 processors. On others, none of it applies."""

from typing import Any

from .passes import IS_LEGACY

# LLVM overrates gathers and scatters, which are slower than plain loads and stores.
_NO_GATHERS = "-fast-gather" if IS_LEGACY else "+prefer-no-gather,+prefer-no-scatter"


def attributes(context: Any) -> list[str]:
    """The attributes of every compiled function, for the processor that `context` targets."""
    features = _features(context)
    if "+avx2" not in features:
        return []
    return [
        # With AVX-512, LLVM would settle for 256 bits on Intel processors.
        '"prefer-vector-width"="512"',
        f'"target-features"="{features},{_NO_GATHERS}"',
    ]


def vector_width(context: Any) -> int:
    """How many doubles a vector register holds."""
    features = _features(context)
    return 8 if "+avx512f" in features else 4 if "+avx" in features.split(",") else 2


def _features(context: Any) -> str:
    return str(context.codegen().magic_tuple()[2])

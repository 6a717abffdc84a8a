"""What LLVM must be told about x86 processors. On others, none of it applies."""

from typing import Any

from .passes import IS_LEGACY

# LLVM overrates gathers and scatters, which are slower than plain loads and stores.
_NO_GATHERS = "-fast-gather" if IS_LEGACY else "+prefer-no-gather,+prefer-no-scatter"
# It becomes no code. LLVM moves nothing across what might change the stack pointer.
FENCE = 'call void asm sideeffect "", "~{rsp}"()'


def has_avx2(codegen: Any) -> bool:
    return "+avx2" in _features(codegen)


def attributes(context: Any) -> list[str]:
    """The attributes of every compiled function, for the processor that `context` targets."""
    if not has_avx2(context.codegen()):
        return []
    return [
        # With AVX-512, LLVM would settle for 256 bits on Intel processors.
        '"prefer-vector-width"="512"',
        f'"target-features"="{_features(context.codegen())},{_NO_GATHERS}"',
    ]


def vector_width(context: Any) -> int:
    """How many doubles a vector register holds."""
    features = _features(context.codegen())
    return 8 if "+avx512f" in features else 4 if "+avx" in features.split(",") else 2


def _features(codegen: Any) -> str:
    return str(codegen.magic_tuple()[2])

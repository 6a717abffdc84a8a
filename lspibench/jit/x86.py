"""What LLVM must be told about x86 processors. On others, none of it applies."""

from typing import Any


def attributes(context: Any) -> list[str]:
    """The attributes of every compiled function, for the processor that `context` targets."""
    _, _, features = context.codegen().magic_tuple()
    if "+avx2" not in features:
        return []
    return [
        # With AVX-512, LLVM would settle for 256 bits on Intel processors.
        '"prefer-vector-width"="512"',
        # LLVM overrates gathers and scatters, which are slower than plain loads and stores.
        f'"target-features"="{features},+prefer-no-gather,+prefer-no-scatter"',
    ]

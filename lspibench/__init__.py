"""Run, compare and report linear batch reinforcement learning."""

import lazy_loader

# Names load on first use, so that `--help` and workers import only what they need. They are listed
# in __init__.pyi, which editors and type checkers read too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Run, compare and report linear batch reinforcement learning."""

# Names load on first use, so that `--help` and workers import only what they need. They are listed
# in __init__.pyi, which editors and type checkers read too. The loader itself is imported late,
# because the command can handle Ctrl-C only after this file has run.


def __getattr__(name: str) -> object:
    import lazy_loader

    load, _, names = lazy_loader.attach_stub(__name__, __file__)
    globals().update(__getattr__=load, __all__=names)
    return names if name == "__all__" else load(name)


def __dir__() -> list[str]:
    import lspibench

    return list(lspibench.__all__)

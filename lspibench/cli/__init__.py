"""The command line."""

import gc
import os
import sys

# Importing the libraries makes a million objects that last. At Python's threshold of 700, the
# collector would go through them again and again. A run also collects after each group of cells.
_NEW_OBJECTS_PER_COLLECTION = 100_000


def main() -> None:
    """Run the command that the arguments name. Nothing is imported before Ctrl-C is handled."""
    gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION)
    message = "Interrupted."
    if sys.argv[1:2] == ["run"]:
        # Cells use one BLAS thread. With this variable set, SciPy's BLAS obeys whenever it is
        # loaded, so it need not be imported early.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        message += " Finished cells are kept: run the same command again to go on."
        if "--recompute" in sys.argv:
            message += " Leave out --recompute, or it starts afresh."
    try:
        from .interrupts import interruptible

        with interruptible(message):
            from .application import run_command

            run_command()
    except KeyboardInterrupt:
        print(message, file=sys.stderr)
        sys.exit(130)
    finally:
        # Freezing the objects saves the fifth of a second that the exit would spend on freeing
        # them.
        gc.freeze()

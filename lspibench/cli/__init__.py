"""The command line."""

import sys


def main() -> None:
    """Run the command that the arguments name. Nothing is imported before Ctrl-C is handled."""
    message = "Interrupted."
    if sys.argv[1:2] == ["run"]:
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

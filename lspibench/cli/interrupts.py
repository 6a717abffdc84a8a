"""Ending a command on Ctrl-C or SIGTERM, at any moment, with status 130 and no traceback."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STATUS = 130
_SIGNALS = signal.SIGINT, signal.SIGTERM
_GRACE_SECONDS = 2


@contextmanager
def interruptible(message: str) -> Iterator[None]:
    """Let a signal unwind the block, and then exit.

    Python handles a signal only between bytecodes, and a kernel may run for minutes. So a thread
    also hears of it, and ends the process outright if it lingers. Stored files are safe from that.
    """
    announced, raised = threading.Lock(), threading.Event()
    heard, wakeup = socket.socketpair()

    def announce() -> None:
        if announced.acquire(blocking=False):
            # The terminal's cursor is shown again, since a progress bar may have hidden it.
            cursor = "\x1b[?25h" if os.isatty(2) else ""
            os.write(2, f"{cursor}\n{message}\n".encode())
            # A library that is interrupted, above all in its import, may print a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)

    def interrupt(*_: object) -> None:
        if not raised.is_set():  # A second Ctrl-C must not break off the tidying up.
            raised.set()
            announce()
            raise KeyboardInterrupt

    def listen() -> None:
        with heard:
            while number := heard.recv(1):
                if number[0] in _SIGNALS:
                    time.sleep(_GRACE_SECONDS)
                    announce()
                    os._exit(STATUS)

    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    threading.Thread(target=listen, daemon=True).start()
    handlers = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        yield
    finally:
        # A library may have turned the interrupt into any other error.
        if raised.is_set():
            sys.exit(STATUS)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(-1)
        wakeup.close()

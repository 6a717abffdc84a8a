import sys

import pytest

from lspibench.cli import main


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line, and return its exit status and standard output."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["lspibench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return command

"""Loading a plug-in's file, and the modules that it imports."""

import os
import py_compile
import sys

from lspibench.plugins.loading import load


def test_an_edit_is_seen_though_its_bytecode_looks_current(tmp_path):
    (tmp_path / "plug.py").write_text("from neighbour import value\n")
    neighbour = tmp_path / "neighbour.py"
    neighbour.write_text("value = 1\n")
    py_compile.compile(neighbour, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    written = neighbour.stat().st_mtime_ns
    neighbour.write_text("value = 2\n")
    os.utime(neighbour, ns=(written, written))
    assert load("plug.py:value", tmp_path) == 2


def test_libraries_keep_their_bytecode_and_own_modules_leave_none(tmp_path, monkeypatch):
    own, site = tmp_path / "own", tmp_path / "site"
    own.mkdir()
    (site / "gears-1.dist-info").mkdir(parents=True)
    (site / "gears-1.dist-info/RECORD").write_text("gears.py,,\n")
    (site / "gears.py").write_text("teeth = 12\n")
    (own / "neighbour.py").write_text("from gears import teeth\n")
    (own / "plug.py").write_text("from neighbour import teeth\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "pycache_prefix", None)
    assert load("plug.py:teeth", own) == 12
    del sys.modules["gears"]
    assert [file.name.partition(".")[0] for file in tmp_path.rglob("*.pyc")] == ["gears"]

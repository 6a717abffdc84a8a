"""Run the shipped suites in full, and copy each run here without its store.

python reports/refresh.py [SUITE ...]
"""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def lspibench(*words: str) -> None:
    subprocess.run([sys.executable, "-m", "lspibench", *words], cwd=ROOT, check=True)


for name in sys.argv[1:] or sorted(suite.stem for suite in ROOT.glob("suites/*.toml")):
    lspibench("run", f"suites/{name}.toml")
    shutil.rmtree(ROOT / "reports" / name, ignore_errors=True)
    store = shutil.ignore_patterns("*.sqlite*", ".*")
    shutil.copytree(ROOT / "runs" / name, ROOT / "reports" / name, ignore=store)
lspibench("report", "reports")

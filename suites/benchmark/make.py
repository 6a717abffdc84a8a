"""How the benchmark's behaviours and references were made: python suites/benchmark/make.py FOLDER

The shipped files are fixed, so that scores compare across releases. Learners change, so another
release may write other policies here.
"""

import sys
from pathlib import Path

import numpy as np

import lspibench as lb
from lspibench.running.source import read, shipped
from lspibench.running.suite import load
from lspibench.studies.control import Control
from lspibench.studies.study import Cell

ROOT_SEED = 1000
EXPERT_STEPS, EXPERT_FITS = 100_000, 3
MEDIOCRE = 0.4  # The normalised score that the mediocre policy should have.
REFERENCE_BATCHES = 100  # References are means over this many of a task's evaluations.


def make(name: str, folder: Path) -> None:
    (curve,) = load("benchmark", only=["lspi", f"{name}-random"]).curves
    study = curve.study
    assert isinstance(study, Control)
    domain, basis = study.build()
    assert basis is not None
    assert study.discount is not None

    def samples(steps: int, seed: int) -> lb.Samples:
        return study.sampling.draw(domain, Cell(ROOT_SEED, steps, seed))

    def score(policy: object, seeds: range = range(2)) -> float:
        returns = [
            study.evaluation.means(domain, [policy], ROOT_SEED + s)[0]["return"] for s in seeds
        ]
        return float(np.mean(returns))

    large = [samples(EXPERT_STEPS, seed) for seed in range(EXPERT_FITS)]
    learners = (lb.lspi, lb.learners.fitted_q, lb.lspi_plus)
    expert = max((f(each, basis, study.discount) for f in learners for each in large), key=score)
    fresh = range(2, 2 + REFERENCE_BATCHES)
    low, high = score(lb.policies.random(), fresh), score(expert, fresh)
    small = [samples(curve.sizes[0] // k, 10 + s) for k in (3, 10, 30, 100) for s in range(40)]
    poor = [lb.lspi(each, basis, study.discount, ridge=1e-3) for each in small]
    mediocre = min(poor, key=lambda policy: abs(score(policy) - low - MEDIOCRE * (high - low)))
    expert.save(folder / f"{name}-expert.json")
    mediocre.save(folder / f"{name}-mediocre.json")
    normalised = (score(mediocre, fresh) - low) / (high - low)
    print(
        f"{name}: reference = [{low:.4g}, {high:.4g}], and the mediocre policy has {normalised:.2f}"
    )


if __name__ == "__main__":
    for task in read(shipped()["benchmark"])["tasks"]:
        if task.endswith("-random"):
            make(task.removesuffix("-random"), Path(sys.argv[1]))

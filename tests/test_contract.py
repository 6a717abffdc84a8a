"""One contract over each catalogue, so that a new entry is tested by existing."""

import inspect
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reference import assert_close

import lspibench as lb
from lspibench import bases, domains, exact, learners, policies, problems, report
from lspibench.cli.catalogue import catalogue
from lspibench.core.forms import Form
from lspibench.exact.truth import ExactTruth
from lspibench.learners import prediction
from lspibench.learners.prediction_walk import walk
from lspibench.logs import write_samples
from lspibench.plugins.components import keywords
from lspibench.running import export

# A value for each setting that has no default, and for the few that need one here.
VALUES = {"id": "CartPole-v1", "degree": 2, "order": 1, "tiles": 3, "discount": 0.8, "lam": 0.5}
VALUES |= {"part": {"use": "polynomial", "degree": 1, "dimension": 2}, "levels": [[0], []]}
VALUES["parts"] = [{"use": "polynomial", "degree": 1}, {"use": "tiles", "tiles": 2}]
VALUES |= {"terms": [[], [[0, 2], [1, 1]]], "variables": [[[0, 1], [0, 1], 0.5, 0.3]] * 2}
VALUES |= {"logits": [[0, 1, 2], [1, 0, 0]], "clock": 0, "stages": [0, 1]}
CHAIN = lb.domains.chain()


def required(function, supplied=0):
    return {k: VALUES[k] for k, p in keywords(function, supplied).items() if p.default is p.empty}


@pytest.mark.parametrize("name", domains.CATALOGUE)
def test_domains(name):
    domain = domains.CATALOGUE[name](**required(domains.CATALOGUE[name]))
    samples = lb.collect(domain, 60, 25, seed=3, start="reset")
    assert samples.states.shape[1] == len(domain.state_names)
    assert set(samples.actions) == set(range(domain.n_actions))
    assert (samples.continues()[1:] == (np.diff(samples.episodes) == 0)).all()
    fewer = lb.collect(domain, 2, 25, seed=3, start="reset")
    np.testing.assert_array_equal(fewer.next_states, samples.next_states[: len(fewer)])
    # On the same random numbers, rollouts of the random policy are the sampled episodes.
    seed = np.random.SeedSequence(3)
    episodes = lb.collect(domain, 6, 25, seed, start="reset")
    scores = lb.evaluate(domain, policies.random(), 6, 25, seed)
    np.testing.assert_array_equal(scores.steps, np.bincount(episodes.episodes))
    np.testing.assert_allclose(scores.returns, np.bincount(episodes.episodes, episodes.rewards))
    if mirror := domain.symmetry:
        # An image of the user's own is tried on more episodes than a built-in one.
        replace(domain, symmetry=replace(mirror, state=lambda state: mirror.state(state)))
    if domain.return_bounds:
        low, high = domain.return_bounds(25)
        assert ((low <= scores.returns) & (scores.returns <= high)).all()
    for key, measure in domain.measures.items():
        low, high = measure.metric.bounds or (-np.inf, np.inf)
        assert not ((scores.measures[key] < low) | (scores.measures[key] > high)).any()


@pytest.mark.parametrize("name", [name for name in bases.CATALOGUE if name != "tetris"])
def test_bases(name, tmp_path):
    factory, rng = bases.CATALOGUE[name], np.random.default_rng(0)
    settings = required(factory) | ({"grid": 2} if name == "radial" else {})
    if name == "by_stage":
        settings["parts"] = [VALUES["part"]] * 2
    bounds = [(0.01, 2), (0.1, 1)] if name == "logarithmic" else [(-1, 2), (0, 1)]
    basis = bases.build(factory, settings, bounds)
    states = rng.uniform(0, 1, (20, basis.dimension))
    python = np.array([basis.in_python(state, 0, Form()) for state in states])
    if basis.active:
        values, indices = np.hsplit(python, 2)
        python = np.einsum("ik,ikj->ij", values, np.eye(basis.size)[indices.astype(int)])
    assert_close(basis(states), python, 1e-12)
    policy = lb.Policy(basis, rng.normal(size=(3, basis.size)))
    policy.save(tmp_path / "policy.json")
    loaded, legal = lb.load_policy(tmp_path / "policy.json"), rng.random((20, 3)) < [0.5, 1, 0.5]
    expected = np.where(legal, python @ policy.weights.T, -np.inf)
    np.testing.assert_allclose(loaded.q(states, legal), expected, atol=1e-12)
    np.testing.assert_array_equal(loaded.act(states, legal), expected.argmax(axis=1))


def test_the_general_basis_of_tetris(tmp_path):
    samples, basis = lb.collect(domains.tetris(), steps=6), bases.tetris()
    policy = lb.Policy(basis, np.random.default_rng(0).normal(size=basis.size))
    policy.save(tmp_path / "policy.json")
    loaded = lb.load_policy(tmp_path / "policy.json")
    python = [[basis.in_python(state, a, Form()) for a in range(34)] for state in samples.states]
    expected = np.where(samples.legal, python @ policy.weights[0], -np.inf)
    np.testing.assert_allclose(loaded.q(samples.states, samples.legal), expected)
    np.testing.assert_array_equal(loaded.act(samples.states, samples.legal), expected.argmax(1))


# The chain never ends, so backward induction has no step to start from.
@pytest.mark.parametrize("name", [name for name in learners.CATALOGUE if name != "backward"])
def test_learners(name, tmp_path):
    learner, samples = learners.CATALOGUE[name], lb.collect(CHAIN, steps=3000)
    if learner is learners.cloning:
        samples = lb.collect(CHAIN, steps=3000, behaviour=lambda state: int(state[0] < 3))
    table, before = lb.bases.tabular(bounds=CHAIN.bounds), samples[np.arange(3000)]
    first, second = (learner(samples, table, **required(learner, 2)) for _ in range(2))
    for key, column in before._columns().items():
        np.testing.assert_array_equal(getattr(samples, key), column)
    assert (first.weights == second.weights).all()
    assert first.act(CHAIN.model.states).tolist() == [1, 1, 0, 0]
    if learner is not learners.cloning:
        assert (first.history[-1] == first.weights).all()
        assert first.iterations == len(first.history)
    first.save(tmp_path / "policy.json")
    assert repr(lb.load_policy(tmp_path / "policy.json")) == repr(first)


@pytest.mark.parametrize("name", problems.CATALOGUE)
def test_prediction_problems(name):
    problem = problems.CATALOGUE[name](np.random.default_rng(0))
    truth = problem.truth
    if isinstance(truth, ExactTruth):
        estimate = prediction.lstd(walk(problem, 50_000))
        left, whole = (
            truth.norm(truth.features @ (weights - truth.limit("td")))
            for weights in (estimate.weights, problem.first_weights)
        )
        assert left < min(0.2, whole / 10)
    else:
        estimate = prediction.lstd(walk(problem, 3_000))
        assert truth.errors(estimate.weights)["rmse"] < truth.values.std() / 2


def test_list_shows_every_entry_and_setting(capsys):
    catalogue()
    shown = capsys.readouterr().out
    for module, supplied in (
        (domains, 0),
        (bases, 0),
        (learners, 2),
        (problems, 1),
        (prediction, 4),
    ):
        for name, entry in module.CATALOGUE.items():
            assert all(word in shown for word in (name, *keywords(entry, supplied))), name
    assert all(key in shown for key in ("random", "evaluation.rollouts", "problem.rollouts"))


def public_calls():
    """Each public function with good arguments."""
    samples, table = lb.collect(CHAIN, steps=50), lb.bases.tabular(bounds=CHAIN.bounds)
    policy, model = lb.Policy(table, np.eye(4)[:2]), CHAIN.model
    learning = {"samples": samples, "basis": table, "discount": 0.8}
    P, r = model.chain([0] * 4)
    for learner in learners.CATALOGUE.values():
        yield learner, {"samples": samples, "basis": table} | required(learner, 2)
    yield from ((f, learning) for f in (prediction.td, prediction.lstd, prediction.lars_td))
    yield from ((f, required(f)) for f in domains.CATALOGUE.values())
    yield from ((f, required(f) | {"bounds": [(0, 1)]}) for f in (bases.tiles, bases.concatenate))
    trees = {"regressor": {"use": "extra_trees", "trees": 1}, "max_iterations": 1}
    yield learners.fitted_q_sklearn, {"samples": samples, "discount": 0.8} | trees
    yield lb.collect, {"domain": CHAIN, "episodes": 1}
    yield lb.grow, {"domain": CHAIN, "learner": lambda samples: policy, "rounds": 2, "episodes": 1}
    yield lb.evaluate, {"domain": CHAIN, "policy": policy}
    yield lb.Domain, {"reset": CHAIN.reset, "step": CHAIN.step, "n_actions": 2, "draws": 1}
    yield lb.Basis, {"features": table.features, "size": 4, "active": 1}
    yield lb.Policy, {"basis": table, "weights": policy.weights}
    yield (
        lb.Samples,
        dict(list(samples._columns().items())[:2])
        | {name: getattr(samples, name) for name in ("actions", "rewards", "terminated")},
    )
    yield lb.Samples.concat, {"sets": [samples]}
    yield lb.MDP, {"transitions": model.transitions, "rewards": model.rewards}
    yield model.values, {"policy": [0] * 4, "discount": 0.8}
    yield model.solve, {"discount": 0.8}
    yield table, {"states": [1]}
    yield policy.act, {"states": [1]}
    yield policy.q, {"states": [1]}
    yield policy.bellman_errors, {"samples": samples, "discount": 0.8}
    yield policy.save, {"path": "policy.json"}
    yield lb.load_policy, {"path": "policy.json"}
    yield lb.project, {"P": P, "r": r, "Phi": np.eye(4), "xi": np.ones(4), "discount": 0.8}
    yield learners.RecursiveLSTDQ, {"policy": policy, "discount": 0.8, "ridge": 1.0}
    yield walk, {"problem": problems.boyan(), "steps": 5}
    yield problems.Problem, {"mdp": model, "features": np.eye(4), "discount": 0.8}
    yield problems.DomainProblem, {"domain": CHAIN, "basis": table, "discount": 0.8}
    yield from ((f, {}) for f in (problems.linear_cartpole, problems.noisy_chain))
    yield policies.stochastic, {"chances": [0.5, 0.5]}
    suite = {"domain": "chain", "policy": "random", "grid": {"seeds": 1, "sizes": [1]}}
    yield lb.run, {"suite": suite, "dry_run": True}
    yield lb.Symmetry, {"state": lambda state: state, "actions": [1, 0]}
    chain = {"P": P, "r": r, "discount": 0.8}
    weighted = chain | {"xi": np.ones(4)}
    yield from (
        (f, weighted | {"Phi": np.eye(4)}) for f in (exact.kolter, exact.tsitsiklis_van_roy)
    )
    yield exact.munos, weighted | {"values": r}
    yield exact.williams_baird, chain | {"values": r}
    yield exact.williams_baird_greedy, {"mdp": model, "values": r, "discount": 0.8}
    projecting = {"mdp": model, "features": np.eye(4), "weighting": np.ones(4), "discount": 0.8}
    yield exact.iterate, projecting | {"first": [0] * 4}
    yield exact.project_policy, projecting | {"policy": [0] * 4}
    yield exact.per_action, {"features": np.eye(4), "actions": 2}
    yield exact.garnet, {"rng": np.random.default_rng(0), "states": 3, "actions": 2, "branching": 2}
    yield exact.stationary, {"P": P}
    yield exact.greedy, {"q": P}
    yield from (
        (f, {"directory": "missing"}) for f in (export, report.write_report, report.summary)
    )
    yield report.compare, {"old": "missing", "new": "missing"}
    yield lb.estimate, {"log": samples, "policy": policy}
    yield lb.fit, {"log": samples}
    yield write_samples, {"samples": samples, "path": "log.csv"}
    yield lb.read_samples, {"source": "missing.csv"}


def test_bad_input_raises_input_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    escaped = []
    for function, good in public_calls():
        parameters = inspect.signature(function).parameters.values()
        for name in (p.name for p in parameters if p.kind != p.VAR_KEYWORD):
            for bad in (object(), "nonsense", -3, [[1], [2, 3]]):
                try:
                    function(**good | {name: bad})
                except lb.InputError:
                    pass
                except Exception as error:
                    escaped.append(f"{function!r:.50}({name}={bad!r:.15}): {error!r:.80}")
    assert not escaped, "\n".join(escaped)


def test_a_type_checker_sees_the_public_api(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text(
        "import lspibench as lb\n"
        "domain = lb.domains.pendulum()\n"
        "policy = lb.lspi(lb.collect(domain, 5), lb.bases.fourier(2), 0.9)\n"
        "reveal_type(lb.evaluate(domain, policy))\n"
        "lb.lspi(domain, lb.bases.fourier(2), 0.9)\n"
    )
    command = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    # From the project's folder, whose cache of the libraries' types saves half a minute.
    lines = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True
    ).stdout
    assert 'Revealed type is "lspibench.simulate.evaluation.Scores"' in lines
    assert 'use.py:5: error: Argument 1 to "lspi" has incompatible type "Domain"' in lines
    assert "Found 1 error" in lines

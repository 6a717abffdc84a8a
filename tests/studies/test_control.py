import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from reference import CENTRES

import lspibench as lb
from lspibench.running import suite as suites
from lspibench.studies import policies, scoring
from lspibench.studies.sources import Sampling

SUITES = sorted((Path(__file__).parents[2] / "suites").glob("*.toml"))
PENDULUM = {
    "domain": {"use": "pendulum"},
    "basis": {"use": "radial", "centres": CENTRES},
    "learner": {"use": "lspi", "discount": 0.95},
    "grid": {"seeds": 2, "sizes": [30, 60]},
    "evaluation": {"rollouts": 20, "horizon": 200},
}


@pytest.fixture
def run(tmp_path):
    def go(suite=PENDULUM, name="run", **changes):
        done = lb.run(suite | changes, tmp_path / name, jobs=1, report=False, quiet=True)
        assert not done.failures
        return done

    return go


@pytest.mark.parametrize("path", SUITES, ids=lambda path: path.stem)
def test_shipped_suites_are_valid(path):
    assert suites.load(path).curves


def test_a_cell_is_the_python_calls(run):
    row, domain = run(seed=5).frame.iloc[2], lb.domains.pendulum()
    policy = lb.lspi(lb.collect(domain, 60, seed=5), lb.bases.radial(CENTRES), 0.95)
    scores = lb.evaluate(domain, policy, 20, 200, seed=5)
    assert (row["size"], row["seed"], row["status"]) == (60, 0, policy.status)
    assert (row["steps"], row["return"]) == (scores.steps.mean(), scores.returns.mean())
    assert row["success"] == np.mean(scores.returns == 0)


REPLAY = {"use": "q_learning", "discount": 0.95, "passes": 5, "normalise": True}


@pytest.mark.parametrize("learner", [REPLAY, PENDULUM["learner"]], ids=["replay", "lspi"])
@pytest.mark.parametrize("unit", ["episodes", "steps"])
def test_sizes_computed_together_equal_sizes_computed_alone(run, unit, learner):
    suite = PENDULUM | {"learner": learner, "sampling": {"unit": unit}}
    together = run(suite, grid={"seeds": 4, "sizes": [30, 40, 50, 60]}).frame
    alone = run(suite, name="alone", grid={"seeds": 4, "sizes": [40]}).frame
    ours = together[together["size"] == 40].reset_index(drop=True)
    pd.testing.assert_frame_equal(ours, alone, check_exact=True)


def test_a_seeds_sizes_are_scored_in_one_call_if_rollouts_are_few(run, monkeypatch):
    counts = []

    def counted(domain, policies, **settings):
        counts.extend([len(policies)] * (settings["horizon"] > 1))
        return lb.evaluate(domain, policies, **settings)

    monkeypatch.setattr(scoring, "evaluate", counted)
    run(), run(name="many", evaluation={"rollouts": 100, "horizon": 200})
    assert counts == [2, 2, 1, 1, 1, 1]


@pytest.mark.parametrize(("owner", "name"), [(policies, "learn"), (scoring, "evaluate")])
def test_a_size_that_fails_leaves_the_others_of_its_seed(run, tmp_path, monkeypatch, owner, name):
    suite = PENDULUM | {"grid": {"seeds": 1, "sizes": [30, 40, 50]}}
    whole, real, domain = run(suite).frame, getattr(owner, name), lb.domains.pendulum()
    middle = lb.lspi(lb.collect(domain, 40), lb.bases.radial(CENTRES), 0.95).weights

    def failing(*args, **settings):
        result = real(*args, **settings)
        involved = [result.policy] if name == "learn" else args[1]
        if any(np.array_equal(policy.weights, middle) for policy in involved):
            raise lb.InputError("Not this one.")
        return result

    monkeypatch.setattr(owner, name, failing)
    done = lb.run(suite, tmp_path / "failing", jobs=1, report=False, quiet=True)
    assert [(each["size"], each["error"]) for each in done.failures] == [(40, "Not this one.")]
    assert done.frame["steps"].tolist() == whole["steps"][::2].tolist()


def test_a_seed_is_sampled_once_for_all_its_sizes_and_series(run, monkeypatch):
    drawn, draw = [], Sampling.draw

    def counted(sampling, domain, cell):
        drawn.append((cell.seed, cell.size))
        return draw(sampling, domain, cell)

    monkeypatch.setattr(Sampling, "draw", counted)
    run(series={"replay": {"learner": REPLAY}, "lspi": {}})
    assert [cell for cell in drawn if cell[1] in (30, 60)] == [(0, 60), (1, 60)]


def test_series_that_sample_otherwise_keep_their_own_samples(run):
    short = {"sampling": {"horizon": 3}}
    both = run(series={"whole": {}, "short": short, "replay": {"learner": REPLAY}}).frame
    for name, series in (("whole", {}), ("short", short)):
        alone = run(name=name, series={name: series}).frame
        ours = both[both["series"] == name].reset_index(drop=True)
        pd.testing.assert_frame_equal(ours, alone, check_exact=True, check_dtype=False)


def vandal(samples, basis):
    samples.rewards[:] = 0
    return lb.Policy(basis, np.full((3, 10), math.nan), history=[np.ones((3, 10))])


def test_a_series_does_not_depend_on_the_others(run):
    both = run(series={"vandal": {"learner": {"use": vandal}}, "lspi": {}}).frame
    alone = run(name="alone", series={"lspi": {}}).frame
    ours = both[both.series == "lspi"].reset_index(drop=True)
    pd.testing.assert_frame_equal(ours, alone, check_dtype=False)
    assert both[both.series == "vandal"].status.tolist() == ["diverged"] * 4
    assert both.steps.notna().all()


def overflowing(samples, basis):
    return lb.Policy(basis, np.full((3, 10), math.inf))


def overflowing_without_a_basis(samples):
    return lb.Policy(lb.bases.polynomial(0), np.full((3, 1), math.nan))


@pytest.mark.parametrize("learner", [overflowing, overflowing_without_a_basis])
def test_weights_that_are_not_finite_make_a_diverged_cell(run, learner):
    frame = run(series={"mine": {"learner": {"use": learner}}}).frame
    assert frame.status.tolist() == ["diverged"] * 4
    assert frame.steps.notna().all()


def test_an_edited_environment_is_run_again(run, monkeypatch):
    class Paying(gym.Env):
        action_space, observation_space, pay = gym.spaces.Discrete(2), gym.spaces.Discrete(2), 1.0

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return 1, self.pay, True, False, {}

    monkeypatch.setitem(
        gym.registry, "Paying-v0", gym.envs.registration.EnvSpec("Paying-v0", Paying)
    )
    settings = {"domain": {"use": "gymnasium", "id": "Paying-v0"}, "basis": {"use": "tabular"}}
    assert set(run(**settings).frame["return"]) == {1}
    Paying.pay = 2.0
    assert set(run(**settings).frame["return"]) == {2}


def test_a_behaviour_policy_from_a_file(run, tmp_path):
    policy = lb.lspi(lb.collect(lb.domains.pendulum(), 1000), lb.bases.radial(CENTRES), 0.95)
    policy.save(tmp_path / "good.json")
    sampling = {"behaviour": str(tmp_path / "good.json"), "epsilon": 0, "horizon": 50}
    assert (run(sampling=sampling).frame.episode_length == 50).all()


def test_a_plugin_pendulum_on_two_workers(tmp_path):
    source = Path(__file__).parents[1] / "reference.py"
    series = {"ours": {}, "theirs": {"domain": {"use": f"{source}:plugin_pendulum"}}}
    suite = PENDULUM | {"series": series, "evaluation": {"rollouts": 20, "horizon": 25}}
    frame = lb.run(suite, tmp_path, jobs=2, report=False, quiet=True).frame
    ours, theirs = (frame[frame.series == name].steps.tolist() for name in series)
    assert ours == theirs
    assert len(ours) == 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"domain": {"use": "chain"}}, "dimension 2.*dimension 1"),
        ({"basis": {"use": "radial", "grid": 200}}, "Lower grid"),
        ({"domain": {"use": "bicycle"}, "basis": {"use": "fourier", "order": 1}}, "needs bounds"),
        ({"domain": {"use": "gymnasium", "id": "Pendulum-v1"}}, "discrete"),
        ({"grid": {"seeds": 1, "sizes": [10**12]}}, "past the limit"),
        (
            {"basis": {"use": lambda: lb.bases.radial(np.random.default_rng().random((3, 2)))}},
            "differently",
        ),
        ({"trace": {"size": 30, "variables": ["thet"]}}, "Did you mean 'theta'"),
        ({"learner": {"use": "lspi", "discount": 0.9, "method": "br"}}, "doubled"),
    ],
)
def test_bad_settings_stop_the_run(run, changes, message):
    with pytest.raises(ValueError, match=message):
        run(**changes)


@pytest.mark.parametrize(
    ("name", "id", "size", "goal"),
    [
        ("cartpole", "CartPole-v1", 10_000, 475),
        ("mountain-car", "MountainCar-v0", 20_000, -120),
        ("acrobot", "Acrobot-v1", 50_000, -100),
    ],
)
def test_policies_score_in_gymnasium_itself(tmp_path, full, name, id, size, goal):
    seeds = 20 if full else 5
    done = lb.run(
        name, tmp_path, jobs=1, seeds=seeds, sizes=[size], only="lspi", report=False, quiet=True
    )
    theirs = lb.domains.gymnasium(id)
    policies = [done.export(seed=seed)[0] for seed in range(seeds)]
    returns = [
        lb.evaluate(theirs, p, 30 if full else 10, seed=i).returns for i, p in enumerate(policies)
    ]
    print(name, np.mean(returns))
    assert np.mean(returns) >= goal


def lean(state):
    return 2 if state[0] + 0.3 * state[1] > 0 else 0


class Lean:
    def __init__(self, domain, gain=0.0):
        self.push, self.gain = domain.n_actions - 1, gain

    def act(self, states):
        return self.push * (states[:, 0] + self.gain * states[:, 1] > 0)


def test_baselines_need_no_basis_or_samples(run, tmp_path):
    basis = lb.bases.polynomial(1, dimension=2)
    lb.Policy(basis, [[0, -1, -0.3], [-9, 0, 0], [0, 1, 0.3]]).save(tmp_path / "lean.json")
    series = {
        "rule": {"policy": lean},
        "object": {"policy": {"use": Lean, "gain": 0.3}},
        "file": {"policy": str(tmp_path / "lean.json")},
        "random": {"policy": {"use": "random"}},
    }
    alone = {key: PENDULUM[key] for key in ("domain", "grid", "evaluation")}
    steps = run(alone, series=series).frame.groupby("series").steps.mean()
    assert steps["rule"] == steps["object"] == steps["file"] == 200
    assert 5 < steps["random"] < 15


def test_a_baseline_beside_a_swept_learner(tmp_path):
    series = {"random": {"policy": {"use": "random"}}, "lspi": {}}
    suite = PENDULUM | {"series": series, "sweep": {"learner.ridge": [0.1, 1.0]}}
    frame = lb.run(suite, tmp_path, 1, settings={"learner.discount": 0.9}, quiet=True).frame
    assert frame.groupby("series").size().to_dict() == {"lspi": 8, "random": 4}
    assert frame.groupby("series").samples.count().to_dict() == {"lspi": 8, "random": 0}
    assert "random" in (tmp_path / "report.md").read_text()


def test_a_baseline_has_exact_scores(run):
    suite = {"domain": {"use": "chain"}, "policy": {"use": "random"}}
    row = run(suite, grid={"seeds": 1, "sizes": [1]}, evaluation={"discount": 0.9}).frame.iloc[0]
    # The optimal values average 8.6, and a random walk is in a rewarded state half of the time.
    assert (row["wrong_actions"], row["loss"]) == (4, pytest.approx(8.6 - 5))
    assert row["discounted"] == pytest.approx(5, abs=0.5)


def counting(samples, discount, gain=0.3):
    return Lean(samples, gain), {"falls": samples.terminated.sum(), "seen": discount}


counting.columns = {"falls": lb.Metric("Falls in the samples")}


def test_a_learner_without_a_basis_reports_its_own_columns(run):
    suite = PENDULUM | {"learner": {"use": counting, "discount": 0.5}}
    for name in ("with a basis", "without"):
        frame = run(suite, name).frame
        assert (frame.falls == frame["size"]).all()
        assert (frame.seen == 0.5).all()
        assert (frame.steps == 200).all()
        assert "discounted" not in frame
        suite.pop("basis", None)


def test_a_column_that_is_taken(tmp_path):
    suite = PENDULUM | {"learner": lambda samples: (lean, {"steps": 3})}
    failures = lb.run(suite, tmp_path, 1, report=False, quiet=True).failures
    assert "'steps', but that column is taken" in failures[0]["error"]


def test_the_discounted_column(run):
    row = run(evaluation={"rollouts": 20, "horizon": 200, "discount": 0.9}).frame.iloc[0]
    domain = lb.domains.pendulum()
    policy = lb.lspi(lb.collect(domain, 30), lb.bases.radial(CENTRES), 0.95)
    scores = lb.evaluate(domain, policy, 20, 200)
    assert row["discounted"] == pytest.approx(np.mean(scores.returns * 0.9 ** (scores.steps - 1)))
    assert row["discounted"] < 0


def test_memory_follows_the_length_of_real_episodes():
    suite = PENDULUM | {"basis": {"use": "fourier", "order": 5}}
    for learner in ("lspi", "q_learning"):
        (curve,) = suites.load(suite | {"learner": {"use": learner, "discount": 0.9}}).curves
        assert 2e7 < curve.study.memory(25_000) < 3e8


def test_evaluation_from_given_starts(run):
    evaluation = {"starts": [[1], [4]], "rollouts": 1, "horizon": 1}
    suite = {"domain": "chain", "policy": {"use": "constant", "action": 1}}
    suite |= {"grid": {"seeds": 1, "sizes": [1]}}
    # The two middle states pay.
    assert run(suite, evaluation=evaluation).frame["return"][0] == 0
    assert run(suite, evaluation=evaluation | {"starts": [2, 3, 3, 4]}).frame["return"][0] == 0.75


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        ({"starts": [[0, 0, 0]]}, "3 variables, not 2"),
        ({"starts": [[0, 0]], "start_grid": 3}, "either"),
        ({"start_grid": 10**6}, "past the limit"),
    ],
)
def test_bad_starts_are_refused(evaluation, message):
    with pytest.raises(lb.InputError, match=message):
        suites.load(PENDULUM | {"evaluation": evaluation})

"""What `fit` returns, and how it is printed."""

from dataclasses import dataclass

from ..core.samples import Samples
from ..learners.episodes import STEP
from ..policies.policy import Policy
from .account import Account
from .comparison import aligned
from .methods import Candidate
from .values import decimals


@dataclass(frozen=True, repr=False)
class Fit:
    """The result of `fit`.

    Attributes
    ----------
    policy
        The `Policy` that was learnt.
    account
        The evidence on it, such as its `value` and `interval`.
    samples
        The log, as it was read.
    """

    policy: Policy
    account: Account
    samples: Samples

    @property
    def candidates(self) -> list[Candidate]:
        return self.account.candidates

    @property
    def basis(self) -> str:
        return self.account.winner.basis

    @property
    def learner(self) -> str:
        return self.account.winner.learner

    @property
    def score(self) -> str:
        """What the value of a candidate is called."""
        return "Held-out cost" if self.samples.costs else "Held-out score"

    @property
    def verdict(self) -> str:
        """How the policy compares with the logged behaviour, and what to do about it."""
        return self.account.comparison.verdict(self.account.doubts)

    def facts(self) -> list[tuple[str, str]]:
        """What was learnt, and from what."""
        policy, account = self.policy, self.account
        episodes = "1 episode" if account.episodes == 1 else f"{account.episodes:,} episodes"
        facts = [
            ("Samples", f"{len(self.samples):,}, in {episodes}"),
            ("Basis", f"{self.basis}, {policy.basis.size:,} features"),
            ("Learner", self.learner),
        ]
        if policy.iterations:
            status = f"{policy.status or 'ended'} after {policy.iterations} iterations"
            rank = "" if policy.rank is None else f"; rank {policy.rank} of {policy.weights.size}"
            facts.append(("Status", status + rank))
        if policy.basis.fallback is not None:
            usual = policy.action_labels[int(policy.weights[:, policy.basis.fallback].argmax())]
            facts.append(("Other states", f"get action {usual}, the most frequent in the log"))
        if STEP in policy.state_names[-1:]:
            facts.append(("Stages", f"it takes the state and then {STEP}, which counts from 0"))
        depends = ", ".join(f"{name} ({share:.0%})" for name, share in account.depends_on.items())
        meaning = ": shuffling each changes that share of its actions"
        facts.append(("Depends on", depends + meaning if depends else "no state variable"))
        shares = zip(policy.action_labels, account.coverage, account.chosen, strict=True)
        for label, logged, picked in shares:
            text = f"{logged:.1%} of the log; picked in {picked:.0%} of its states"
            facts.append((f"Action {label}", text))
        return facts

    def __repr__(self) -> str:
        lines = [*self.facts(), *self.account.comparison.lines(self.account.doubts)]
        return "\n".join([*self._candidate_lines(), aligned(lines)])

    def _candidate_lines(self) -> list[str]:
        if len(self.candidates) == 1:
            return []
        rows = [("Candidate's basis", "Learner", self.score)]
        places = decimals(max(abs(candidate.value) for candidate in self.candidates), 4)
        for basis, learner, value, chosen in self.candidates:
            rows.append((basis, learner, f"{value:z,.{places}f}{'  chosen' if chosen else ''}"))
        first, second = (max(len(row[n]) for row in rows) for n in range(2))
        return [
            *(f"{basis:<{first}}  {learner:<{second}}  {value}" for basis, learner, value in rows),
            "",
        ]

"""What `fit` returns, and its report."""

from dataclasses import dataclass
from textwrap import fill

from ..core.policy import Policy
from ..core.samples import Samples
from .account import REFITS, Account


@dataclass(frozen=True)
class Fit:
    """A policy, the evidence on it, and in words how its `basis` and `learner` were set."""

    policy: Policy
    account: Account
    samples: Samples
    basis: str
    learner: str

    @property
    def verdict(self) -> str:
        """Whether the log supports the policy, in plain words."""
        if doubts := self.account.doubts:
            return (
                f"Do not trust this policy: {'; '.join(doubts)}. "
                "More episodes with more random actions may help, or a smaller basis."
            )
        return (
            "The log supports this policy. A log cannot show that the basis is rich enough, "
            "so try the policy before relying on it."
        )

    def __repr__(self) -> str:
        policy, account = self.policy, self.account
        name = policy.basis.recipe["use"] if policy.basis.recipe else "plug-in"
        rank = "" if policy.rank is None else f"; rank {policy.rank} of {policy.weights.size}"
        value = "{:.3g}, 95% interval {:.3g} to {:.3g} (sampling error only).".format(
            account.value, *account.interval
        )
        low, high = account.possible
        if not low - (slack := 1e-6 * max(-low, high)) <= account.value <= high + slack:
            value += f" Do not use it: these rewards allow only {low:.3g} to {high:.3g}."
        shares = zip(policy.action_labels, account.coverage, account.chosen, strict=True)
        plural = "s" * (account.episodes > 1)
        lines = [
            ("Samples", f"{len(self.samples):,}, in {account.episodes:,} episode{plural}"),
            ("Basis", f"{name}, {policy.basis.size} features: {self.basis}"),
            ("Learner", self.learner),
            ("Status", f"{policy.status or 'ended'} after {len(policy.history)} iterations{rank}"),
            *(
                (
                    f"Action {label}",
                    f"{logged:.1%} of the log; picked in {picked:.0%} of its states",
                )
                for label, logged, picked in shares
            ),
            (
                "Bellman error",
                f"{account.held_out_error:.3g} on held-out episodes, "
                f"{account.bellman_error:.3g} on those fitted (root mean square)",
            ),
            ("Value", value),
            ("Agreement", f"{account.agreement:.1%} of actions, in {REFITS} refits on resamples"),
            ("Unsupported", f"{account.unsupported:.1%} of its actions are rare in the log nearby"),
            ("Verdict", self.verdict),
        ]
        return "\n".join(
            fill(f"{key:<14} {text}", 100, subsequent_indent=" " * 15) for key, text in lines
        )

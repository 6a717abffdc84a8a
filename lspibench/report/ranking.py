"""Which of a run's methods is best, and by how much."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import isnan

from . import text
from .blocks import Entry, Statement
from .measures import STATISTICS, Measures, pair_up
from .selecting import NoData
from .spec import Statistic, TableSpec
from .statistics import Scores
from .tables import row_keys

NOTABLE = 1.05  # A smaller ratio of two scores says nothing that their difference does not.

Rivals = list[tuple[str, Scores]]  # Each one's name and scores, from the best down.


def leaders(measures: Measures, alone: bool) -> Iterator[Statement]:
    """The best in each case that has rivals. With `alone`, a single curve's score is given too."""
    table, summary = measures.spec.ranking, measures.spec.summary
    if table is None:
        table = summary if summary and summary.best else TableSpec(last=[measures.size])
    if not table or not (metrics := table.metrics or measures.headline):
        return
    by, statistic = [*row_keys(measures, table), *table.columns], table.statistics[0]
    try:
        cases = list(_cases(measures, table, metrics[0], by))
    except NoData:
        return
    if not (alone and len(cases) == 1):
        cases = [(case, rivals) for case, rivals in cases if len(rivals) > 1]
    winners = [_winners(rivals, statistic) for _, rivals in cases]
    wins = Counter(name for names in winners for name in names)
    if len(cases) > 1 and max(wins.values()) > 1:
        counts = "; ".join(f"{name} in {count}" for name, count in wins.most_common())
        words = f"Of the {len(cases)} cases, the best or joint best is {counts}."
        yield Statement(words, Entry(""), Entry(""))
    for (case, rivals), names in zip(cases, winners, strict=True):
        best = rivals[0][1]
        rank = f"the {'best' if best.metric.better else 'highest'} of {len(rivals)}"
        words = f"{names[0]} is {rank}"
        if names[1:]:
            words = f"{', '.join(names[:-1])} and {names[-1]} tie as {rank}"
        words = words if rivals[1:] else best.metric.label
        leads = _leads(best, rivals[len(names) :], statistic)
        words = " ".join([words + (f", for {case}." if case else "."), *leads])
        quantity = f"{STATISTICS[statistic]} over {text.count(len(best.observed), 'seed')}"
        detail = f"{best.metric.label}: the {quantity}. {measures.pooled(table, by)}".strip()
        yield Statement(words, Entry(""), text.entry(best, statistic), detail)


def _cases(
    measures: Measures, table: TableSpec, metric: str, by: Sequence[str]
) -> Iterator[tuple[str, Rivals]]:
    """The groups of entries that can be ranked, each with the words for what they have in common.

    Rivals have the same task and the same meaning of the metric. If the table names a `best`
    column, they differ only in that.
    """
    statistic, contests = table.statistics[0], defaultdict(list)
    for key, scores in measures.scores(table, metric, by).items():
        if not isnan(scores.point(statistic)):
            fixed = [v for c, v in zip(by, key, strict=True) if table.best not in (None, c)]
            contests[scores.task, scores.metric, *fixed].append((key, scores))
    for entries in contests.values():
        higher = entries[0][1].metric.better != "lower" or statistic == "wins"
        entries.sort(key=lambda entry: entry[1].point(statistic), reverse=higher)
        common = [i for i in range(len(by)) if len({key[i] for key, _ in entries}) == 1]
        # A curve's largest size is no part of its name.
        own = [i for i, column in enumerate(by) if i not in common and column not in table.last]
        names = [measures.name([by[i] for i in own], [key[i] for i in own]) for key, _ in entries]
        case = measures.name([by[i] for i in common], [entries[0][0][i] for i in common])
        yield case, list(zip(names, (scores for _, scores in entries), strict=True))


def _winners(rivals: Rivals, statistic: Statistic) -> list[str]:
    top = rivals[0][1].point(statistic)
    return [name for name, scores in rivals if text.is_tie(scores.point(statistic), top)]


def _leads(best: Scores, others: Rivals, statistic: Statistic) -> Iterator[str]:
    """The lead over the next best, and over the best of the other sort: learnt, or given."""
    unlike = [rival for rival in others if rival[1].given != best.given]
    for name, other in dict([*others[:1], *unlike[:1]]).items():
        if other.given != best.given:
            name += f", the best {'given policy' if other.given else 'learner'},"
        low, high = sorted([best.point(statistic), other.point(statistic)])
        words = f"The lead over {name} is {text.number(high - low)}"
        if 0 < NOTABLE * low < high:
            words += f" (a factor of {text.number(high / low)})"
        if best.baseline is None:
            _, low, high, seeds = pair_up(best, other).estimate(statistic)
            words += ", which may be chance" if seeds > 1 and not (low > 0 or high < 0) else ""
        yield words + "."

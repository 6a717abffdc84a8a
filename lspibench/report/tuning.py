"""What tuning chose, and how much the choice mattered. It is read from tables/tuning.csv."""

from collections import defaultdict
from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

import pandas as pd

from ..run_directory import TuningRecord
from . import text
from .blocks import Entry, Sheet
from .measures import Measures
from .selecting import numeric, split
from .spec import Figure, Mark, Selection
from .statistics import Scores, Summary
from .tables import with_row_names

TABLE = "tuning"
MOST_DASHES = 4  # A second setting with more values than there are kinds of line gets rows.
WIDE = 30  # Candidates that span this ratio get a logarithmic axis.


class _Contest(NamedTuple):
    """The tuning of one curve at one size, which is last in `key`. `trials` are its rows."""

    key: tuple
    tuning: TuningRecord
    trials: pd.DataFrame
    candidates: dict[str, Scores]


def choices(measures: Measures) -> Sheet:
    """For each tuned curve and size: the choice, and the scores of it and of its rivals."""
    keys, rows, criteria = [], [], set()
    for key, tuning, trials, candidates in _contests(measures):
        metric, columns = next(iter(candidates.values())).metric, _columns(tuning)
        settings = trials.drop_duplicates("candidate").set_index("candidate")
        words = {name: measures.name(columns, row) for name, row in settings[columns].iterrows()}
        points = {name: scores.point(tuning.statistic) for name, scores in candidates.items()}
        chosen = settings["chosen"].idxmax()
        rivals = sorted(points, key=points.__getitem__, reverse=metric.better == "higher")
        rivals = [rival for rival in rivals if rival != chosen] or [chosen]
        row = [Entry(words[chosen], remark=_edges(measures, settings[columns], chosen))]
        for name, remark in [(chosen, ""), *((r, words[r]) for r in (rivals[0], rivals[-1]))]:
            score = points[name]
            row.append(Entry(text.number(score), remark=remark, estimate=Summary(score)))
        keys.append(key)
        rows.append(row)
        seeds = text.count(tuning.seeds, "tuning seed")
        criteria.add(f"{metric.label}, the {tuning.statistic} over {seeds}")
    caption = (
        f"A score is {'; or '.join(sorted(criteria))}. No other result uses those seeds. "
        "A choice at the edge of its list may be beaten by a value beyond it."
    )
    header = ["Choice", "Its score", "Runner-up", "Worst"]
    sheet = Sheet("What tuning chose", caption, header, rows, name="tuning")
    return with_row_names(measures, measures.cell_keys, keys, sheet)


def figures(measures: Measures) -> Iterator[Figure]:
    """Score against candidate at the largest size, in one figure for the series tuned alike."""
    largest = {contest.key[:-1]: contest for contest in _contests(measures)}
    alike = defaultdict(list)
    for contest in largest.values():
        tuning = contest.tuning
        alike[tuple(_columns(tuning)), tuning.metric, tuning.statistic].append(contest)
    for (columns, metric, statistic), contests in alike.items():
        tried = pd.concat([contest.trials for contest in contests])
        x, *others = columns
        if not numeric(tried[x]) or len(others) > 1 or any(tried[others].nunique() > MOST_DASHES):
            x, others = "candidate", []
        marks = []
        for key, _, trials, candidates in contests:
            chosen = trials[trials["chosen"] == 1].iloc[0]
            if isfinite(score := candidates[chosen["candidate"]].point(statistic)):
                curve = zip(measures.curve_keys, key[:-1], strict=True)
                where = {column: value for column, value in curve if not pd.isna(value)}
                at = chosen[x] if x == "candidate" else float(chosen[x])
                marks.append(Mark(x=at, y=score, label="chosen", where=where))
        yield Figure(
            title=f"{measures.label(metric)} by {' and '.join(map(measures.label, columns))}",
            caption="Scores on the tuning seeds. Where they are level, the choice matters little.",
            table=TABLE,
            where={"series": list(tried["series"].unique())},
            x=x,
            y=[metric],
            statistic=statistic,
            last=[measures.size],
            panels=measures.record.swept,
            columns=2,
            dashes=others[0] if others else None,
            marks=marks,
            log_x=x != "candidate" and _is_wide(tried[x]),
            log_y=_is_wide(tried[metric]),
            same_y=False,
        )


def _contests(measures: Measures) -> Iterator[_Contest]:
    by, selection = measures.cell_keys, Selection(table=TABLE)
    rules = {measures.key_of(c): c.tuning for c in measures.record.curves if c.tuning}
    scores = {
        metric: measures.scores(selection, metric, [*by, "candidate"])
        for metric in {tuning.metric for tuning in rules.values()}
    }
    for key, trials in split(measures.rows(selection, ["candidate", "chosen"]), by):
        if (tuning := rules.get(key[:-1])) and trials["chosen"].any():
            names = trials["candidate"].unique()
            candidates = {name: scores[tuning.metric][*key, name] for name in names}
            yield _Contest(key, tuning, trials, candidates)


def _columns(tuning: TuningRecord) -> list[str]:
    return [f"tuned.{path}" for path in tuning.paths]


def _edges(measures: Measures, settings: pd.DataFrame, chosen: str) -> str:
    """Which settings were chosen at an end of their list of numbers. Zero is a natural end."""
    edges = [
        measures.label(str(column))
        for column, tried in settings.items()
        if numeric(tried) and tried.nunique() > 2
        if tried[chosen] != 0 and tried[chosen] in (tried.min(), tried.max())
    ]
    return f"at the edge for {', '.join(edges)}" if edges else ""


def _is_wide(values: pd.Series) -> bool:
    return bool(values.min() > 0 and values.max() > WIDE * values.min())

"""What tuning chose, and how much the choice mattered. It is read from tables/tuning.csv."""

from collections import defaultdict
from collections.abc import Iterator
from math import isfinite

import pandas as pd

from . import text
from .blocks import Entry, Sheet
from .measures import Measures
from .results import TuningRecord
from .selecting import numeric, split
from .spec import Figure, Mark, Selection
from .statistics import Scores
from .tables import LONG, named_rows

TABLE = "tuning"
WIDE = 30  # Candidates that span this ratio get a logarithmic axis.


def choices(measures: Measures) -> Sheet:
    """For each tuned curve and size: the choice, and the scores of it and of its rivals."""
    keys, rows, criteria = [], [], set()
    for key, tuning, trials, candidates in _contests(measures):
        metric = measures.metric(tuning.metric)
        chosen = trials[trials["chosen"] == 1]
        name = chosen["candidate"].iloc[0]
        points = {rival: scores.point(tuning.statistic) for rival, scores in candidates.items()}
        rivals = sorted(points, key=points.__getitem__, reverse=metric.better == "higher")
        rivals.remove(name)
        row = [
            Entry(name, remark=_edges(measures, tuning, trials, chosen)),
            text.entry(candidates[name], tuning.statistic, typical=False),
        ]
        for rival in (rivals[0], rivals[-1]) if rivals else (name, name):
            estimate = candidates[rival].estimate(tuning.statistic)
            row.append(Entry(text.number(estimate.value), remark=rival, estimate=estimate))
        keys.append(key)
        rows.append(row)
        seeds = text.count(tuning.seeds, "tuning seed")
        criteria.add(f"{metric.label}, the {tuning.statistic} over {seeds}")
    names, cells = named_rows(measures, [*measures.curve_keys, measures.size], keys)
    return Sheet(
        "What tuning chose",
        f"A score is {'; or '.join(sorted(criteria))}. No other result uses those seeds. "
        "A choice at the edge of its list may be beaten by a value beyond it.",
        [*names, "Choice", "Its score", "Runner-up", "Worst"],
        [[*named, *row] for named, row in zip(cells, rows, strict=True)],
        len(names) + 1,
        folded=len(rows) > LONG,
        name="tuning",
    )


def figures(measures: Measures) -> Iterator[Figure]:
    """Score against candidate, in one figure for the series that are tuned alike."""
    alike = defaultdict(list)
    for contest in _contests(measures):
        tuning = contest[1]
        alike[tuple(tuning.paths), tuning.metric, tuning.statistic].append(contest)
    for (paths, metric, statistic), contests in alike.items():
        tried = pd.concat([trials for _, _, trials, _ in contests])
        x = f"tuned.{paths[0]}"
        x = x if len(paths) == 1 and numeric(tried[x]) else "candidate"
        marks = []
        for key, _, trials, candidates in contests:
            chosen = trials[trials["chosen"] == 1].iloc[0]
            if isfinite(score := candidates[chosen["candidate"]].point(statistic)):
                curve = zip(measures.curve_keys, key[:-1], strict=True)
                where = {column: value for column, value in curve if not pd.isna(value)}
                at = chosen[x] if x == "candidate" else float(chosen[x])
                marks.append(Mark(x=at, y=score, label="chosen", where=where))
        yield Figure(
            title=f"{measures.label(metric)} by {' and '.join(map(measures.label, paths))}",
            caption="Scores on the tuning seeds. Where a curve is flat, the choice matters little.",
            table=TABLE,
            where={"series": list(tried["series"].unique())},
            x=x,
            y=[metric],
            statistic=statistic,
            colour=[measures.size],
            panels=measures.curve_keys,
            marks=marks,
            log_x=x != "candidate" and _is_wide(tried[x]),
            log_y=_is_wide(tried[metric]),
            same_y=False,
        )


def _contests(
    measures: Measures,
) -> Iterator[tuple[tuple, TuningRecord, pd.DataFrame, dict[str, Scores]]]:
    """For each tuned curve and size: its key, its rule, its rows, and each candidate's scores."""
    by, selection = [*measures.curve_keys, measures.size], Selection(table=TABLE)
    rules = {measures.key_of(c): c.tuning for c in measures.record.curves if c.tuning}
    scores = {
        metric: measures.scores(selection, metric, [*by, "candidate"])
        for metric in {tuning.metric for tuning in rules.values()}
    }
    for key, trials in split(measures.rows(selection, ["candidate", "chosen"]), by):
        if (tuning := rules.get(key[:-1])) and trials["chosen"].any():
            names = trials["candidate"].unique()
            yield key, tuning, trials, {name: scores[tuning.metric][*key, name] for name in names}


def _edges(
    measures: Measures, tuning: TuningRecord, trials: pd.DataFrame, chosen: pd.DataFrame
) -> str:
    """Which settings were chosen at an end of their list of numbers. Zero is a natural end."""
    edges = []
    for path in tuning.paths:
        tried = trials[f"tuned.{path}"]
        if numeric(tried) and tried.nunique() > 2:
            value = chosen[f"tuned.{path}"].iloc[0]
            if value != 0 and value in (tried.min(), tried.max()):
                edges.append(measures.label(path))
    return f"at the edge for {', '.join(edges)}" if edges else ""


def _is_wide(values: pd.Series) -> bool:
    return bool(values.min() > 0 and values.max() > WIDE * values.min())

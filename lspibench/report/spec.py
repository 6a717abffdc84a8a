"""What a suite may say about its report: `[report]` and `[[claims]]`.

Everything here reads results.csv, or tables/NAME.csv if it names a `table`, in the same steps:

1. `where` selects rows: `{ series = "lspi", size = [500, 1000], k = { at_most = 5 } }`.
   A swept column is named by its quoted path, and is blank in a series that does not sweep it.
2. The rows are split by the columns that the figure or table shows.
3. `pool` reduces whatever rows one seed still has to one number.
4. A statistic and its 95% interval are taken over the seeds.

An infinite value counts, and so does NaN in a `diverged` row, as the worst possible value. Any
other NaN means "undefined": it is left out, and the report says how many seeds remain.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..common.errors import InputError, nearest

ABOUT = 0.1  # "About v" is within this share of v.

Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Value = bool | int | float | str
# `wins` needs `versus`: the share of seeds on which the selection is better, ties counting half.
Statistic = Literal["mean", "median", "iqm", "min", "max", "lowest_tenth", "wins"]
Interval = Literal["gaffke", "student", "bootstrap"]
# The name of a run directory or of a table's file: never a path.
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Range(_Table):
    """A range of numbers. `about = v` is from 0.9 v to 1.1 v."""

    about: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    above: float | None = None
    below: float | None = None

    @property
    def limited(self) -> bool:
        """Whether it excludes anything."""
        return any(getattr(self, name) is not None for name in Range.model_fields)

    def too_low(self, values: Any) -> Any:
        """Which of the numbers lie under the range."""
        low = values < float("-inf")
        if self.about is not None:
            low |= values < self.about - ABOUT * abs(self.about)
        if self.at_least is not None:
            low |= values < self.at_least
        if self.above is not None:
            low |= values <= self.above
        return low

    def too_high(self, values: Any) -> Any:
        """Which of the numbers lie over the range."""
        high = values > float("inf")
        if self.about is not None:
            high |= values > self.about + ABOUT * abs(self.about)
        if self.at_most is not None:
            high |= values > self.at_most
        if self.below is not None:
            high |= values >= self.below
        return high


Where = dict[str, Value | list[Value] | Range]


class Selection(_Table):
    """Rows, and how one seed's rows become one number.

    `share` first turns each value into 1 if it lies in that range and into 0 if not.
    `versus` holds the entries of `where` that differ for a second selection, whose number is
    subtracted seed by seed: `where = { series = "td", n = 30 }`, `versus = { series = "br" }`.
    `last` keeps, of each curve and size, the rows with the largest value of these columns.
    `pool` defaults to the mean. Without it, a growing batch counts by its last round, unless the
    selection names `round`.
    `interval` names the kind of interval, in place of the report's.
    """

    table: str | None = None
    where: Where = {}
    versus: Where | None = None
    last: Names = []
    share: Range | None = None
    pool: Literal["mean", "median", "geometric", "min", "max", "sum"] | None = None
    interval: Interval | None = None

    @property
    def asked(self) -> set[str]:
        """The statistics that a figure, table or finding takes over the seeds."""
        return {getattr(self, "statistic", ""), *getattr(self, "statistics", ())}

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if "wins" in self.asked and self.versus is None:
            raise ValueError("the statistic `wins` needs `versus`")
        return self


class Mark(_Table):
    """A published value: a star at (x, y), or a dotted line if only one of them is given.

    `where` keeps it to the panels that hold such rows.
    """

    x: Value | None = None
    y: float | None = None
    label: str = "paper"
    where: Where = {}


class Figure(Selection):
    """One of `[[report.figures]]`. The first one opens the report.

    kind = "curve"    The `statistic` of `y` over seeds against `x` (default: the size), with its
                      interval. `seeds` adds a dot for each seed, `extremes` the worst and the best.
                      If `x` holds text, such as "series", each of its values gets a row of dots.
    kind = "heatmap"  The `statistic` of `value` over `x` and `y`. `centre` gives a two-sided scale,
                      `log_value` a logarithmic one.
    kind = "lines"    The rows themselves, joined in their order, a line for each seed. For paths
                      (`equal` axes), values by state, and the like.

    `colour` (default: the series), `dashes` and `panels` name columns. If `y` or `value` lists
    several metrics, they are told apart by a column called "metric", which gets panels unless you
    use it elsewhere. Rows that are blank in `x` or `y` are left out. `baselines` names series that
    do not depend on `x`: each is a level line, from all its rows in results.csv.
    """

    kind: Literal["curve", "heatmap", "lines"] = "curve"
    title: str
    caption: str = ""
    x: str | None = None
    y: Names = Field(min_length=1)
    value: Names = []
    statistic: Statistic = "mean"
    colour: Names = ["series"]
    dashes: str | None = None
    panels: Names = []
    columns: int | None = Field(default=None, ge=1, le=4)  # Of panels.
    seeds: bool = False
    extremes: bool = False
    marks: list[Mark] = []
    baselines: Names = []
    log_x: bool = False
    log_y: bool = False
    log_value: bool = False
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None
    y_label: str | None = None  # For a heatmap, it titles one colour scale for all metrics.
    same_y: bool = True  # Whether panels of one metric have one y axis.
    equal: bool = False
    centre: float | None = None

    @property
    def metrics(self) -> list[str]:
        """The columns that are measured."""
        return self.value if self.kind == "heatmap" else self.y

    @property
    def within_panels(self) -> list[str]:
        """The columns besides `x` that tell apart the points of one panel."""
        return self.y if self.kind == "heatmap" else [*self.colour, *filter(None, [self.dashes])]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "heatmap" and (len(self.y) != 1 or not self.value):
            raise ValueError("a heatmap needs one column as `y`, and a `value`")
        return self


class TableSpec(Selection):
    """One of `[[report.tables]]`.

    It has a row for each value of the `rows` columns (default: series, swept settings and size),
    and a column for each of `metrics` (default: the headline), of `statistics`, and of the values
    of `columns`. `best` names one of `rows` or `columns`: of the entries that differ only in that,
    the best is bold. `name` names its LaTeX file and label (default: after the title).
    """

    name: FileName | None = None
    best: str | None = None
    title: str = ""
    caption: str = ""
    rows: Names | None = None
    columns: Names = []
    metrics: Names = []
    statistics: Annotated[list[Statistic], Field(min_length=1)] = ["mean"]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.best and self.rows is not None and self.best not in (*self.rows, *self.columns):
            raise ValueError("`best` must name one of the table's `rows` or `columns`")
        return self


class Finding(Selection, Range):
    """A statement in words (`text`), a measurement, and the range in which the statement is true.

    It holds if the measurement's interval lies inside the range, fails if it lies outside, and is
    inconclusive otherwise. Without a range it is only measured. It is not run if a value that
    `where` names has no rows. It is also inconclusive if a cell that it covers has no result, or
    if it holds only on average over a column that it does not name, and sets no `pool`.

    `each`   Columns for every value of which it must hold, rather than pooled over them.
    `seeds`  For `min` and `max`: how many seeds the statement is about. Fewer can settle it one
             way only.
    `exact`  The result has no randomness, so one seed is judged by its value.
    `run`    Measure it in the run directory of this name beside this one.
    `source`, `expected`  Who says so, and their value, which is shown beside the measured one.
    """

    text: str
    source: str = ""
    expected: str = ""
    run: FileName | None = None
    metric: str
    statistic: Statistic = "mean"
    each: Names = []
    seeds: int = Field(default=2, ge=1)
    exact: bool = False


class Claim(Finding):
    """One of `[[claims]]`: a finding that its `source` asserts.

    The `headline` claims open the report. If none is marked, the first one does.
    """

    headline: bool = False

    @model_validator(mode="after")
    def _testable(self) -> Self:
        if not self.limited:
            raise ValueError("a claim needs one of about, at_least, at_most, above and below")
        return self


class Question(_Table):
    """One of `[[report.questions]]`. Its `findings` answer it, each with yes, no or unclear."""

    question: str
    note: str = ""
    findings: list[Finding] = Field(min_length=1)


class Link(_Table):
    """One of `[report] links`: to the report of a `run` beside this one, or to a `url`."""

    text: str
    run: FileName | None = None
    url: Annotated[str, Field(pattern=r"^https?://[^\s<>]+$")] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.run is None) == (self.url is None):
            raise ValueError("a link needs either a `run` or a `url`")
        return self


class ReportSpec(_Table):
    """The `[report]` table. Every key has a default that suits a plain learning curve.

    `headline`  The metrics that open the report and that `compare` judges.
    `summary`   The opening table, also printed by `run`. Default: each curve at its largest size.
    `ranking`   A table whose best entries are named in words, or false. Default: `summary` if that
                has a `best`, and otherwise each curve at its largest size.
    `group`, `place`  Its heading in the index, and its place in the order there.
    `labels`    Words to show for a column, a series, another text value, or "action = 0".
    `math`      Whether `$...$` in the values of `labels` is mathematics.
    `interval`  The kind of interval for means and interquartile means.
    `links`     Further reading, shown under the findings.
    `levels`    `{ steps = 2800 }` tabulates the smallest size at which each curve gets there.
    `pairs`     Series to compare seed by seed. Default: each against the first; `[]` for none.
    `figures`, `tables`  Replace the default ones.
    """

    headline: Names = []
    summary: TableSpec | None = None
    ranking: TableSpec | Literal[False] | None = None
    group: str = "Reports"
    place: int = 100
    labels: dict[str, str] = {}
    math: bool = False
    interval: Interval = "gaffke"
    links: list[Link] = []
    levels: dict[str, float] = {}
    pairs: list[tuple[str, str]] | None = None
    figures: list[Figure] | None = None
    tables: list[TableSpec] | None = None
    questions: list[Question] = []


def check_names(
    report: ReportSpec, claims: Sequence[Claim], metrics: Collection[str], series: Collection[str]
) -> None:
    """Raise `InputError` for a misspelt metric or series, so that it shows before any work."""
    for key, kind, names in _references(report, claims):
        known = metrics if kind == "metric" else series
        for name in names:
            if name not in known:
                raise InputError(f"{key}: there is no {kind} '{name}'. {nearest(name, known)}")


def _references(report: ReportSpec, claims: Sequence[Claim]) -> Iterator[tuple[str, str, Any]]:
    yield "report.headline", "metric", report.headline
    yield "report.levels", "metric", report.levels
    yield "report.pairs", "series", [name for pair in report.pairs or [] for name in pair]
    parts: dict[str, Sequence[Figure | TableSpec | Finding]] = {
        "claims": claims,
        "report.summary": [report.summary] if report.summary else [],
        "report.ranking": [report.ranking] if report.ranking else [],
        "report.figures": report.figures or [],
        "report.tables": report.tables or [],
        "report.questions": [f for question in report.questions for f in question.findings],
    }
    for key, selections in parts.items():
        for part in selections:
            if isinstance(part, Finding) and part.run:
                continue
            if isinstance(part, Figure):
                yield key, "series", part.baselines
            yield key, "metric", [part.metric] if isinstance(part, Finding) else part.metrics
            for where in (part.where, part.versus or {}):
                named = where.get("series", [])
                yield key, "series", map(str, named if isinstance(named, list) else [named])

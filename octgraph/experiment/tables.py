"""A comparison as the tables of a paper. They follow Tables 3.1 to 3.5 of Lee's thesis."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from math import isnan
from typing import Any, TypeAlias

import pandas as pd

from octgraph.experiment.comparison import Comparison
from octgraph.experiment.scores import (
    COVERAGE,
    EACH_OTHER,
    EACH_OTHER_EVERYWHERE,
    GRADERS,
    MEAN,
    OVERALL,
    alone,
)
from octgraph.experiment.task import Metric
from octgraph.experiment.typeset import Table
from octgraph.experiment.wording import counted
from octgraph.io.arrays import natural_order

Figures: TypeAlias = Mapping[Any, Any]
"""A row of `Comparison.summary` or `Comparison.tests`."""

NONE = "–"
LEAST_COVERAGE = 0.995
MOST_FAILURES_SHOWN = 10


def tables(comparison: Comparison) -> list[Table]:
    """Every table that has something to show, ending with the overview."""
    layout = _Layout(comparison)
    found = [table for metric in comparison.task.metrics for table in layout.of_metric(metric)]
    found += [layout.each_grader(), layout.coverage(), layout.overview()]
    group = f"[{comparison.group}] " if comparison.group else ""
    return [replace(table, title=group + table.title) for table in found if table.rows]


class _Layout:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.names = list(comparison.outcomes)
        self.main = comparison.task.metrics[0]
        self.summary: Mapping[Any, Figures] = comparison.summary.to_dict("index")
        self.tests: Mapping[Any, Figures] = comparison.tests.to_dict("index")
        self.pairs = list(dict.fromkeys(key[:2] for key in self.tests))
        self.items = [*comparison.task.items, OVERALL]
        covered = comparison.scores[comparison.scores["metric"] == COVERAGE]
        self.points: pd.DataFrame = covered.groupby(["method", "item"])[["total", "weight"]].sum()

    def of_metric(self, metric: Metric) -> Iterator[Table]:
        title = f"{metric.title}, mean ± SD over subjects"
        yield self.means(title, metric, metric.name, lambda row: _spread(row, metric.decimals))
        yield self.p_values(metric)
        details = [
            self.means(
                f"{metric.title}, with its 95 % interval",
                metric,
                metric.name,
                lambda row: _interval(row, metric.decimals),
            ),
            *(self.differences(metric, *pair) for pair in self.pairs),
        ]
        if metric.in_voxels:
            title = title.replace("µm", "voxels")
            details.append(self.means(title, metric, metric.in_voxels, lambda row: _spread(row, 2)))
        yield from (replace(table, essential=False) for table in details)

    def means(self, title: str, metric: Metric, name: str, show: Callable[[Figures], str]) -> Table:
        columns = {run: (run, MEAN, name) for run in self.names}
        columns["between graders"] = (GRADERS, EACH_OTHER, name)
        return self.by_item(title, metric, self.summary, columns, show)

    def p_values(self, metric: Metric) -> Table:
        columns = {f"{a} vs {b}": (a, b, metric.name) for a, b in self.pairs}
        title = f"{metric.title}: p of the paired t-test (and with Holm's correction)"
        table = self.by_item(title, metric, self.tests, columns, _t_test)
        cells = [cell for row in table.rows for cell in row[1:]]
        if all(cell == NONE for cell in cells):
            return replace(table, rows=[])
        note = "† Shapiro-Wilk rejects normal differences: see Wilcoxon's test in report.md."
        return replace(table, notes=[note] if any("†" in cell for cell in cells) else [])

    def differences(self, metric: Metric, method: str, versus: str) -> Table:
        rows = [
            [
                item,
                str(test["subjects"]),
                _interval(test, metric.decimals),
                _p(test["shapiro_p"]),
                *(_adjusted(test, kind) for kind in ("t", "wilcoxon")),
            ]
            for item in self.items
            if (test := self.tests.get((method, versus, metric.name, item)))
        ]
        headings = ["subjects", "difference [95 %]", "Shapiro-Wilk", "t (Holm)", "Wilcoxon (Holm)"]
        return Table(f"{metric.title}: {method} minus {versus}", [metric.item, *headings], rows)

    def by_item(
        self,
        title: str,
        metric: Metric,
        figures: Mapping[Any, Figures],
        columns: Mapping[str, tuple[str, str, str]],
        show: Callable[[Figures], str],
    ) -> Table:
        columns = {name: key for name, key in columns.items() if (*key, OVERALL) in figures}
        found = {i: [figures.get((*key, i)) for key in columns.values()] for i in self.items}
        rows = [
            [item, *(show(cell) if cell else NONE for cell in cells)]
            for item, cells in found.items()
            if any(cells)
        ]
        return Table(title, [metric.item, *columns], rows)

    def each_grader(self) -> Table:
        outcomes = self.comparison.outcomes[self.names[0]]
        graders = sorted({grader for o in outcomes for grader in o.graders}, key=natural_order)
        references = [MEAN, *map(alone, graders)]
        rows = [
            [name, *(_spread(self.overall(name, r), self.main.decimals) for r in references)]
            for name in self.names
        ]
        headings = ["run", *references]
        if between := self.overall(GRADERS, EACH_OTHER):
            headings.append("between graders")
            rows = [[*row, _spread(between, self.main.decimals)] for row in rows]
        title = f"{self.main.title} overall, against each reference"
        return Table(title, headings, rows if len(graders) > 1 else [])

    def coverage(self) -> Table:
        points = self.points.to_dict("index")
        rows = []
        for item in self.items:
            if (self.names[0], item) in points:
                counts = [points[name, item] for name in self.names]
                missed = [f"{count['weight'] - count['total']:,.0f}" for count in counts]
                rows.append([item, f"{counts[0]['weight']:,.0f}", *missed])
        headings = [self.main.item, "traced", *self.names]
        essential = bool((self.points["total"] < self.points["weight"]).any())
        return Table("Traced points with no prediction", headings, rows, essential=essential)

    def overview(self) -> Table:
        rows, notes = [], []
        for name, outcomes in self.comparison.outcomes.items():
            predicted, traced = self.comparison.points(name)
            seconds = self.comparison.seconds(name)
            failed = [outcome for outcome in outcomes if outcome.failure is not None]
            rows.append(
                [
                    name,
                    _interval(self.overall(name, MEAN), self.main.decimals),
                    NONE if seconds is None else f"{seconds:.2f}",
                    # Rounded down, so that 100 % means every point.
                    f"{10_000 * predicted // traced / 100:.2f} %",
                    f"{traced - predicted:,.0f}",
                    str(len(failed)),
                ]
            )
            if predicted < LEAST_COVERAGE * traced:
                notes.append(
                    f"{name} covers under 99.5 % of the points: its error leaves out the rest."
                )
            notes += [
                f"{name} failed on {o.name}: {o.failure}" for o in failed[:MOST_FAILURES_SHOWN]
            ]
            if len(failed) > MOST_FAILURES_SHOWN:
                notes.append(f"{name} failed on {len(failed)} scans in all: see its scans.csv.")
        if between := self.overall(GRADERS, EACH_OTHER_EVERYWHERE):
            notes.insert(
                0,
                f"Between graders: {_interval(between, self.main.decimals)}, "
                "on all the points that two of them traced.",
            )
        if len(self.names) > 1:
            notes.insert(0, "Errors are scored on the points that every run predicted.")
        outcomes = self.comparison.outcomes[self.names[0]]
        title = (
            f"{self.main.title} overall: {counted(len(outcomes), 'scan')} of "
            f"{counted(len({o.subject for o in outcomes}), 'subject')}, {traced:,.0f} traced points"
        )
        headings = ["run", "error [95 %]", "s per scan", "coverage", "unpredicted", "failed scans"]
        return Table(title, headings, rows, notes)

    def overall(self, method: str, against: str) -> Figures:
        return self.summary.get((method, against, self.main.name, OVERALL), {})


def _spread(row: Figures, decimals: int) -> str:
    if not row.get("subjects"):
        return NONE
    sd = "" if isnan(row["sd"]) else f" ± {row['sd']:.{decimals}f}"
    return f"{row['mean']:z.{decimals}f}{sd}"


def _interval(row: Figures, decimals: int) -> str:
    if not row.get("subjects"):
        return NONE
    mean, low, high = (f"{row[key]:z.{decimals}f}" for key in ("mean", "low", "high"))
    return mean if isnan(row["low"]) else f"{mean} [{low}, {high}]"


def _p(value: float) -> str:
    return NONE if isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _adjusted(test: Figures, kind: str) -> str:
    plain, adjusted = test[f"{kind}_p"], test[f"{kind}_p_holm"]
    return NONE if isnan(plain) else f"{_p(plain)} ({_p(adjusted)})"


def _t_test(test: Figures) -> str:
    return ("† " if test["shapiro_p"] < 0.05 else "") + _adjusted(test, "t")

"""Means over seeds and their differences, with 95% intervals, for `compare` and for the published tables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev, variance
from typing import Any

import numpy as np

from paraphrase_kit.score.tables import COPY, Estimate


def seeds_rows(figures: Mapping[str, list[list[float]]], copying: Sequence[float | None],
               compared: Iterable[tuple[str, str]]) -> list[list[Any]]:
    """A row for each model, one for copying the input, and one for each model minus the one that it is compared with.

    For each model, `figures` has each column's value from each seed.
    """
    rows: list[list[Any]] = []
    for name, columns in figures.items():
        means = [mean(values) if values else None for values in columns]
        rows.append([name, max(map(len, columns), default=0) or "not run", *means])
    if any(value is not None for value in copying):
        rows.append([COPY, "", *copying])
    for name, baseline in compared:
        both = zip(figures[name], figures[baseline], strict=True)
        rows.append([f"{name} minus {baseline}", "", *(difference(a, b) if a and b else None for a, b in both)])
    return rows


def mean(values: list[float]) -> Estimate:
    """With its 95% interval, by Student's t."""
    if len(values) == 1:
        return Estimate(values[0])
    margin = student_limit(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return Estimate(fmean(values), fmean(values) - margin, fmean(values) + margin, deviation=stdev(values))


def difference(a: list[float], b: list[float]) -> Estimate:
    """mean(a) - mean(b). Its 95% interval has the differences that Welch's test doesn't reject."""
    gap = fmean(a) - fmean(b)
    if min(len(a), len(b)) == 1:
        return Estimate(gap)
    error, freedom = welch_error(a, b)
    margin = student_limit(freedom) * error
    return Estimate(gap, gap - margin, gap + margin, p=f"{welch(a, b):.2g}")


def welch(a: Sequence[float], b: Sequence[float]) -> float:
    """The two-sided p of Welch's t-test: could two sets of seeds, of two or more each, have the same mean?"""
    error, freedom = welch_error(a, b)
    angles, tails = student_tails(freedom)
    gap = abs(fmean(a) - fmean(b))
    return float(np.interp(math.atan2(error * math.sqrt(freedom), gap), angles, tails)) if gap else 1.0


def welch_error(a: Sequence[float], b: Sequence[float]) -> tuple[float, float]:
    """The standard error of mean(a) - mean(b), and its degrees of freedom by Welch and Satterthwaite."""
    noise_a = variance(a) / len(a)  # the variance of a's mean
    noise_b = variance(b) / len(b)
    noise = noise_a + noise_b
    if noise == 0:
        return 0.0, len(a) + len(b) - 2
    freedom = noise**2 / (noise_a**2 / (len(a) - 1) + noise_b**2 / (len(b) - 1))
    return math.sqrt(noise), freedom


def student_limit(freedom: float) -> float:
    """The t beyond which the two tails hold 5%: 12.71 at one degree of freedom, and 1.96 at very many."""
    angles, tails = student_tails(freedom)
    return math.sqrt(freedom) / math.tan(np.interp(0.05, tails, angles))


def student_tails(freedom: float) -> tuple[np.ndarray, np.ndarray]:
    """A table of angles, and for each the chance that Student's t falls beyond ±sqrt(freedom) / tan(angle)."""
    angles = np.linspace(0, math.pi / 2, 200_001)
    density = np.sin((angles[:-1] + angles[1:]) / 2) ** (freedom - 1)  # of the angle, up to a constant
    return angles, np.append(0, density.cumsum() / density.sum())

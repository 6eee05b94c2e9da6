"""The limits of `--fail-if`, such as `gini>0.9` or `ndcg_all<-2%`."""

import math
import operator
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

from recbias_cli.messages import InputError, unknown
from recbias_cli.metrics.by_column import describe_metric
from recbias_cli.metrics.registry import METRICS
from recbias_cli.numerics import ratio

SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
PATTERN = re.compile(r"\s*(\w+)\s*(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)\s*")


@dataclass(frozen=True)
class Limit:
    column: str
    sign: str
    value: float
    relative: bool  # if so, the value is the change from the baseline in percent

    @classmethod
    def parse(cls, text: str, has_baseline: bool) -> Self:
        if not (match := PATTERN.fullmatch(text)):
            raise InputError(
                f"--fail-if takes a metric, one of > >= < <=, and a number, in quotes as in 'gini>0.9'; not {text!r}"
            )
        if match[4] and not has_baseline:
            raise InputError(f"--fail-if {text}: a limit in percent is on the change from --baseline, so it needs one")
        limit = cls(match[1], match[2], float(match[3]), bool(match[4]))
        limit._check_reachable(text)
        return limit

    def _check_reachable(self, text: str) -> None:
        """A limit past all that its column can be would pass every release."""
        metric = describe_metric(self.column)
        low, high = metric.bounds if metric else (0, math.inf)
        if self.relative:
            low = -100 if low == 0 else -math.inf
            high = math.inf
        unit = "%" * self.relative
        if self.sign.startswith("<") and not SIGNS[self.sign](low, self.value):
            fact = f"is never below {low:g}{unit}"
        elif self.sign.startswith(">") and self.value > high:
            fact = f"is never above {high:g}{unit}"
        else:
            return
        subject = f"the change in {self.column}" if self.relative else self.column
        raise InputError(
            f"--fail-if {text} can never fire, since {subject} {fact}. "
            f"A limit on a change is in percent, as in '{self.column}<-2%'"
        )

    def check_column(self, columns: Collection[str]) -> None:
        if self.column in columns:
            return
        if self.column not in METRICS:
            raise unknown("metric", self.column, columns)
        lacking = "--test" if METRICS[self.column].needs == "test" else "a model's scores, which lists do not have"
        raise InputError(f"--fail-if: {self.column} needs {lacking}")

    def breaches(self, label: str, now: float, before: float) -> Iterator[str]:
        value = now
        words = f"is {now:.6g}"
        if self.relative:
            value = 0 if now == before else 100 * float(ratio(now - before, abs(before), math.inf * (now - before)))
            words = f"goes from {before:.6g} to {now:.6g}, by {value:+.3g}%"
        if math.isnan(value):  # a limit that cannot be checked must not pass
            raise InputError(f"--fail-if: {label} has no {self.column} on this data")
        if SIGNS[self.sign](value, self.value):
            yield f"{label}: {self.column} {words}, which is {self.sign} {self.value:g}{'%' * self.relative}"

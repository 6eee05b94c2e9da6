"""Limits such as `gini>0.9`, for guarding a release."""

import math
import operator
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import pandas as pd

from recbias_cli.messages import InputError, unknown
from recbias_cli.metrics.registry import METRICS

SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
PATTERN = re.compile(r"\s*(\w+)\s*(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


@dataclass(frozen=True)
class Limit:
    column: str
    sign: str
    value: float

    @classmethod
    def parse(cls, text: str, columns: Collection[str]) -> Self:
        if not (match := PATTERN.fullmatch(text)):
            raise InputError(
                f"--fail-if takes a metric, one of > >= < <=, and a number, in quotes as in 'gini>0.9'; not {text!r}"
            )
        if match[1] not in columns:
            if match[1] not in METRICS:
                raise unknown("metric", match[1], columns)
            lacking = "--test" if METRICS[match[1]].needs == "test" else "a model's scores, which lists do not have"
            raise InputError(f"--fail-if {text}: {match[1]} needs {lacking}")
        return cls(match[1], match[2], float(match[3]))

    def breaches(self, frame: pd.DataFrame) -> Iterator[str]:
        for label, value in zip(frame["algorithm"], frame[self.column], strict=True):
            if math.isnan(value):  # a limit that cannot be checked must not pass
                raise InputError(f"--fail-if: {label} has no {self.column} on this data")
            if SIGNS[self.sign](value, self.value):
                yield f"{label}: {self.column} is {value:.6g}, which is {self.sign} {self.value:g}"

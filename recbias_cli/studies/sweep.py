"""One table for many settings of some algorithms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from recbias_cli.running.algorithms import Algorithm
from recbias_cli.studies.comparison import Comparison


@dataclass(frozen=True, eq=False)
class Setting:
    algorithm: Algorithm
    columns: Mapping[str, object]  # what describes it in the table


def sweep_frame(compared: Comparison, settings: Sequence[Setting]) -> pd.DataFrame:
    """A row per setting that ran: its columns, then every metric."""
    ran = [setting for setting in settings if setting.algorithm in compared.entries]
    metrics = compared.means.iloc[[compared.algorithms.index(setting.algorithm) for setting in ran], 1:]
    keys = list(dict.fromkeys(key for setting in settings for key in setting.columns))
    described = pd.DataFrame([dict(setting.columns) for setting in ran], columns=keys)
    return pd.concat([described, metrics.reset_index(drop=True)], axis=1)


def changes(new: "pd.Series[float]", old: "pd.Series[float]", metrics: Sequence[str]) -> str:
    """Relative changes in words."""

    def change(name: str) -> str:
        return f"{new[name] / old[name] - 1:+.1%}" if old[name] else f"{new[name] - old[name]:+.3g}"

    return ", ".join(f"{name} {change(name)}" for name in metrics)

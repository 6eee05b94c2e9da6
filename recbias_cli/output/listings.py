"""What there is: data sets, algorithms, re-rankers and metrics, straight from their registries."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recbias_cli.datasets.archives import Store
from recbias_cli.datasets.named import DATASETS
from recbias_cli.messages import unknown
from recbias_cli.metrics.by_column import COLUMN_METRICS, for_column
from recbias_cli.metrics.registry import METRICS
from recbias_cli.models.registry import DEFAULT, MODELS
from recbias_cli.output.table import Table
from recbias_cli.parameters import parameters, spelt
from recbias_cli.ranking.registry import RERANKERS


def datasets(data_dir: str | None) -> list[Table]:
    store = Store(data_dir)
    rows = [
        (name, "ready" if named.at_hand(store) else "bring it" if named.brought else "download", named.about)
        for name, named in DATASETS.items()
    ]
    frame = pd.DataFrame(rows, columns=["dataset", "state", "about"])
    return [Table("datasets", f"Named data sets, kept in {store.folders[0]}", frame)]


def algorithms(name: str | None = None) -> list[Table]:
    """All of them with their defaults, or one with what each parameter means."""
    everything: Mapping[str, Any] = {**MODELS, **RERANKERS}
    if name is not None:
        if name not in everything:
            raise unknown("algorithm", name, everything)
        kind = everything[name]
        curves = {dial.parameter: ",".join(map(spelt, dial.values)) for dial in kind().dials}
        rows = [
            (key, spelt(one.default), one.search or "", curves.get(key, ""), one.describe())
            for key, one in parameters(kind).items()
        ]
        frame = pd.DataFrame(rows, columns=["parameter", "default", "tuned over", "dial", "about"])
        return [Table("parameters", f"{name}: {_summary(everything[name])}", frame)]
    models = [
        (key, key in DEFAULT, kind.needs or "", kind.library, _with_defaults(kind)) for key, kind in MODELS.items()
    ]
    rerankers = [(key, _with_defaults(kind)) for key, kind in RERANKERS.items()]
    return [
        Table(
            "algorithms",
            "Algorithms",
            pd.DataFrame(models, columns=["algorithm", "default", "needs", "fitted by", "about"]),
        ),
        Table("rerankers", "Re-rankers", pd.DataFrame(rerankers, columns=["re-ranker", "about"])),
    ]


def metrics() -> list[Table]:
    everything = METRICS | {f"{prefix}_COLUMN": for_column(one, "COLUMN") for prefix, one in COLUMN_METRICS.items()}
    rows = [(name, metric.label, metric.better, metric.unit, metric.about) for name, metric in everything.items()]
    return [Table("metrics", "Metrics", pd.DataFrame(rows, columns=["name", "label", "better", "unit", "about"]))]


def _summary(kind: type) -> str:
    return (kind.__doc__ or "").splitlines()[0]


def _with_defaults(kind: type) -> str:
    defaults = ", ".join(f"{key}={spelt(one.default)}" for key, one in parameters(kind).items())
    return f"{_summary(kind)} ({defaults})" if defaults else _summary(kind)

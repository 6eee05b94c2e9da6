"""What an algorithm does to the data when users follow it."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from recbias_cli.messages import counted
from recbias_cli.metrics.registry import HITS_AND_PLACES
from recbias_cli.models.registry import DEFAULT
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import Options, param
from recbias_cli.running.algorithms import parse
from recbias_cli.running.feedback import Round
from recbias_cli.running.runner import Runner
from recbias_cli.settings import Setup
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.preparation import NamedAlgorithms, prepare

TRACKED = ["gini", "items_recommended", "ndcg_all", "held_out_found"]
MEASURES = ["gini", "gini_binned", *TRACKED[1:], *HITS_AND_PLACES]


@dataclass(eq=False)
class SimulateOptions(Options):
    iters: int = param(50, "Rounds.", 1, 1000, "N")
    acceptance: float = param(1.0, "The share of new ratings that come from the lists.", 0, 1, "P")
    repeats: int = param(1, "Independent runs, shown as a band.", 1, 100, "N")


@study(SimulateOptions, uses=TESTING, refuses={"folds": "it follows one training part; use --holdout"})
def simulate(setup: Setup, options: SimulateOptions, runner: Runner) -> Draft:
    """What happens over time when users follow the lists: the feedback loop of Figures 7 and 8.

    New ratings that do not come from the lists follow the popularity in the first data. With a split, it also
    tracks the accuracy on the held-out part. The figure has the paper's Gini index, over bins of items.

    >>> result = simulate(Setup("synthetic:users=50,items=40,ratings=600", "pop-rank"), iters=2)
    >>> result["fig07_simulation"]["iteration"].tolist()
    [0, 1, 2]
    """
    named = NamedAlgorithms.parse(setup)
    iters = options.iters
    repeats = options.repeats
    loaded, workload = prepare(setup, tested=False)
    default = [spec for spec in DEFAULT if parse(spec).model.instance.library != "implicit"]
    algorithms = named.to_run(runner, workload, default)
    runner.record(algorithms)
    first = [
        Round(one.model, [one.label], one.depth(workload.protocol.top_n), one, iters, repeat, options.acceptance)
        for one in algorithms
        for repeat in range(repeats)
    ]
    rows: dict[str, list[dict[str, float]]] = {algorithm.label: [] for algorithm in algorithms}
    for task, [entry] in runner.run(workload, first):
        values = {name: entry[name].item() for name in ("ratings", *MEASURES) if name in entry}
        rows[task.labels[0]].append({"iteration": iters + 1 - task.remaining, **values})
    frames = {one.label: _over_repeats(pd.DataFrame(rows[one.label]), repeats) for one in runner.survivors(algorithms)}
    frame = pd.concat(frames, names=["algorithm"]).reset_index()

    tracked = [name for name in TRACKED if name in frame]
    before, after = (frame[frame["iteration"] == end].set_index("algorithm")[tracked] for end in (0, iters))
    before = before.drop(columns="held_out_found", errors="ignore")
    change = pd.concat([before.add_suffix("_first"), after.add_suffix("_last")], axis=1)
    change = change[sorted(change.columns, key=lambda name: tracked.index(name.rpartition("_")[0]))]
    change.insert(2, "gini_change", after["gini"] - before["gini"])
    labels = {
        "iteration": "Round",
        "gini_binned": f"Gini of the ratings (bins of {setup.gini_bin})",
        "items_recommended": "Items recommended",
    }
    chart = Chart("iteration", ["gini_binned", *tracked[1:]], labels=labels)
    shown = ["algorithm", *change.columns.drop("gini_first")]
    tables = [
        Table("simulation_summary", f"From the first data to round {iters}", change.reset_index(), shown),
        Table("fig07_simulation", "When users follow the recommendations", frame, chart=chart, printed=False),
    ]
    return Draft(loaded, workload, tables, list(_findings(change.reset_index(), iters)))


def _over_repeats(rows: pd.DataFrame, repeats: int) -> pd.DataFrame:
    if repeats == 1:
        return rows.set_index("iteration")
    rounds = rows.sort_values(list(rows.columns)).groupby("iteration")  # sorted, so that sums do not depend on timing
    measures = rounds[[name for name in MEASURES if name in rows]]
    return pd.concat([rounds.mean(), measures.min().add_suffix("_low"), measures.max().add_suffix("_high")], axis=1)


def _findings(change: pd.DataFrame, iters: int) -> Iterator[str]:
    ordered = change.sort_values("gini_change", kind="stable")
    for _, row in ordered.iloc[sorted({0, len(ordered) - 1})].iterrows():
        verb = "concentrates" if row["gini_change"] > 0 else "spreads"
        yield (
            f"Over {counted(iters, 'round')} {row['algorithm']} {verb} the ratings: their Gini index goes from "
            f"{row['gini_first']:.3f} to {row['gini_last']:.3f}."
        )
    if "held_out_found_last" in change:
        row = change.iloc[int(change["held_out_found_last"].argmax())]
        yield (
            f"With {row['algorithm']} users find the most of their held-out items ({row['held_out_found_last']:.1%}); "
            f"its nDCG on those that are left goes from {row['ndcg_all_first']:.3f} to {row['ndcg_all_last']:.3f}."
        )

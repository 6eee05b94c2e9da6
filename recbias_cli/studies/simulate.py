"""What an algorithm does to the data when users follow it."""

from collections.abc import Iterator

import pandas as pd

from recbias_cli.data.splits import unsplit
from recbias_cli.messages import counted
from recbias_cli.parameters import check_range
from recbias_cli.running.feedback import Round
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.comparison import extremes
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.workbench import Workbench

MEASURES = ["gini", "gini_binned", "items_recommended"]


@study
def simulate(setup: Setup, iters: int = 50, acceptance: float = 1.0, repeats: int = 1) -> Result:
    """The popularity reinforcement loop of Figures 7 and 8.

    Only the share `acceptance` of new ratings comes from the lists; the rest follows the popularity
    in the first data. With `repeats`, values are means, with the lowest and highest beside them.
    """
    check_range("iters", iters, 1, 1000)
    check_range("acceptance", acceptance, 0, 1)
    check_range("repeats", repeats, 1, 100)
    bench = Workbench("simulate", setup, iters=iters, acceptance=acceptance, repeats=repeats)
    algorithms = bench.algorithms()
    first = [Round([one], iters, repeat, float(acceptance)) for one in algorithms for repeat in range(repeats)]
    rows: dict[str, list[dict[str, float]]] = {algorithm.label: [] for algorithm in algorithms}
    for task, [entry] in bench.run(bench.workload(unsplit(bench.whole())), first):
        values = {name: entry[name].item() for name in ("ratings", *MEASURES)}
        rows[task.algorithms[0].label].append({"iteration": iters + 1 - task.remaining, **values})
    frames = {one.label: _over_repeats(pd.DataFrame(rows[one.label]), repeats) for one in bench.survivors(algorithms)}
    frame = pd.concat(frames, names=["algorithm"]).reset_index()

    before, after = (
        frame[frame["iteration"] == end].set_index("algorithm")[["gini", "items_recommended"]] for end in (0, iters)
    )
    change = pd.concat([before.add_suffix("_first"), after.add_suffix("_last")], axis=1).sort_index(axis=1)
    change.insert(2, "gini_change", after["gini"] - before["gini"])
    labels = {
        "iteration": "Round",
        "gini": "Gini index of the ratings",
        "items_recommended": "Items recommended",
    }
    chart = Chart("iteration", ["gini", "items_recommended"], labels=labels)
    shown = ["algorithm", *change.columns.drop("gini_first")]
    tables = [
        Table("simulation_summary", f"From the first data to round {iters}", change.reset_index(), shown),
        Table("fig07_simulation", "When users follow the recommendations", frame, (), chart),
    ]
    return bench.result(tables, list(_findings(change.reset_index(), iters)))


def _over_repeats(rows: pd.DataFrame, repeats: int) -> pd.DataFrame:
    if repeats == 1:
        return rows.set_index("iteration")
    rounds = rows.sort_values(list(rows.columns)).groupby("iteration")  # sorted, so that sums do not depend on timing
    return pd.concat(
        [rounds.mean(), rounds[MEASURES].min().add_suffix("_low"), rounds[MEASURES].max().add_suffix("_high")], axis=1
    )


def _findings(change: pd.DataFrame, iters: int) -> Iterator[str]:
    ends = extremes(change, "gini_change")
    for row, words in zip(ends, (" (the lowest)", " (the highest)"), strict=True) if ends else [(change.iloc[0], "")]:
        verb = "concentrates" if row["gini_change"] > 0 else "spreads"
        yield (
            f"Over {counted(iters, 'round')} {row['algorithm']} {verb} the ratings: their Gini index goes from "
            f"{row['gini_first']:.3f} to {row['gini_last']:.3f}{words}."
        )

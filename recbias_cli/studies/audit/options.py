"""The options of `audit`, and the files of lists that they name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbias_cli.messages import InputError, counted, log
from recbias_cli.parameters import Options, param
from recbias_cli.reading.recs import Anchor, FileLists, read_recs
from recbias_cli.reading.shapes import Known
from recbias_cli.settings import TOP_N, ListSources, Setup, Source


@dataclass(eq=False)
class AuditOptions(Options):
    recs: ListSources | None = param(
        None, "Lists as user,item with a rank or a score.", metavar="[NAME=]PATH", repeatable=True, path=True
    )
    fail_if: Sequence[str] = param(
        (),
        "Exit with status 3 if, say, 'gini>0.9', or against the baseline 'ndcg_all<-2%'.",
        metavar="LIMIT",
        repeatable=True,
    )
    listed_only: bool = param(False, "Leave out the users who have no list, and do not fail a gate for them.")
    baseline: Source | None = param(
        None, "Earlier lists to compare with. No limit applies to them.", metavar="[NAME=]PATH", path=True
    )
    tolerance: float = param(
        0.05, "The share of missing lists, and of faulty places, that a gate allows.", 0, 1, "SHARE"
    )
    anchor: Anchor = param("user", "Whose lists they are: a user's, or an item's, as 'similar items' are.")

    def read_files(self, known: Known, columns: str | None, labels: Sequence[str] = ()) -> list[FileLists]:
        """The baseline's lists come first. `labels` are those of the algorithms beside them."""
        files = [] if self.recs is None else read_recs(self.recs, known, columns, self.anchor)
        if self.baseline is None:
            return files
        baseline, *others = read_recs(self.baseline, known, columns, self.anchor)
        if others:
            raise InputError(f"the baseline must be one model's lists, but {baseline.source} also has {others[0].name}")
        taken = [*(one.name for one in files), *labels]
        if baseline.name in taken or isinstance(self.baseline, pd.DataFrame):
            baseline = replace(baseline, name="baseline" + " (earlier)" * ("baseline" in taken))
        return [baseline, *files]

    def length(self, files: Sequence[FileLists], setup: Setup) -> int:
        """That is measured. A gate does not adapt to short lists, but longer ones would beat any baseline."""
        longest = max((int(np.bincount(one.users).max()) for one in files), default=TOP_N)
        longest = TOP_N if self.fail_if else longest
        lists = "list"
        if self.baseline is not None and (earlier := int(np.bincount(files[0].users).max())) < longest:
            longest = earlier
            lists = "list of the baseline"
        if longest >= TOP_N or setup.top_n:
            return setup.top_n or TOP_N
        log.warning(f"No {lists} has more than {counted(longest, 'item')}, so that is the length measured (--top-n)")
        return longest

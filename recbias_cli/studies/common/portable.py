"""A portable fix as two tables, and the SQL that applies them."""

from typing import Any

import numpy as np
import pandas as pd

from recbias_cli.output.table import Table
from recbias_cli.running.fixes import Fix, Setting

SQL = """\
-- Each user's list with the fix, as user_id, item_id and place.
-- candidates(user_id, item_id, model_rank) has each user's best items, once each, with the ranks 1, 2, 3 and so on.
-- rank_factors(known_rank, factor) and item_factors(item, factor) are the two CSV files. A factor is a 64-bit integer.
-- An item without a factor keeps its place. The others are sorted into the places that are left.
WITH known AS (
    SELECT c.user_id, c.item_id, c.model_rank, i.factor,
        ROW_NUMBER() OVER (PARTITION BY c.user_id ORDER BY c.model_rank) AS known_rank
    FROM candidates c JOIN item_factors i ON i.item = c.item_id
    WHERE c.model_rank <= {candidates}
), movable AS (
    SELECT k.user_id, k.item_id, k.model_rank,
        ROW_NUMBER() OVER (PARTITION BY k.user_id ORDER BY k.model_rank) AS old_order,
        ROW_NUMBER() OVER (PARTITION BY k.user_id ORDER BY k.factor * r.factor DESC, k.model_rank) AS new_order
    FROM known k JOIN rank_factors r ON r.known_rank = k.known_rank
    WHERE k.model_rank > {keep_top}
)
SELECT c.user_id, COALESCE(mover.item_id, c.item_id) AS item_id, c.model_rank AS place
FROM candidates c
LEFT JOIN movable slot ON slot.user_id = c.user_id AND slot.model_rank = c.model_rank
LEFT JOIN movable mover ON mover.user_id = slot.user_id AND mover.new_order = slot.old_order
WHERE c.model_rank <= {top_n}
ORDER BY c.user_id, place;
"""


def is_portable(setting: Setting) -> bool:
    learnt = setting.get("learnt", {})
    return bool(setting["portable"]) or ("rank_factor" in learnt.get("numbers", ()) and "floors" not in learnt)


def portable_files(fix: Fix) -> tuple[list[Table], dict[str, Any]]:
    """Without a re-ranker the tables are empty, so that the SQL changes nothing."""
    of_ranks, of_items = (fix.learnt.get(name, np.zeros(0, dtype=int)) for name in ("rank_factor", "item_factor"))
    known = np.flatnonzero(fix.learnt.get("is_known", ()))
    ranks = pd.DataFrame({"known_rank": np.arange(len(of_ranks)) + 1, "factor": of_ranks})
    items = pd.DataFrame({"item": np.array(fix.item_ids, dtype=object)[known], "factor": of_items[known]})
    tables = [
        Table("rank_factors", "The fix's factor for each rank", ranks, printed=False, about_lists=False),
        Table("item_factors", "The fix's factor for each item", items, printed=False, about_lists=False),
    ]
    return tables, {"fix.sql": SQL.format(candidates=fix.candidates, keep_top=fix.keep_top, top_n=fix.top_n)}

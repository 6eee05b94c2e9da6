"""An audit of lists that belong to items."""

import pandas as pd
import pytest

from recbias_cli import api
from tests.support import SMALL, frame_of

TRAIN = pd.DataFrame({"user": [1, 2, 3, 4, 1, 2, 1, 2, 3], "item": list("aaaabbcde")})
LISTS = pd.DataFrame({"item_id": list("aabbccdd"), "similar_item_id": list("bcaccaab"), "rank": [1, 2] * 4})


def test_by_hand():
    items = pd.DataFrame({"item": list("abcdef"), "title": list("ABCDEF"), "maker": list("xxxyyy")})
    result = api.audit(api.Setup(TRAIN, items=items, by="maker"), {"mine": LISTS}, anchor="item")
    row = result["audit"].iloc[0]
    popularity = (1.5 + 2.5 + 4 + 3) / 4  # c's link to itself leads nowhere
    expected = {"anchors": 4, "items_recommended": 3, "unreached_items": 3, "avg_popularity": popularity}
    expected |= {"popularity_lift": popularity / 2 - 1, "coverage_by_maker": 0.5}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert result["audit_unreached"]["title"].tolist() == ["D", "E", "F"]
    assert result["audit_anchors"][["anchors", "anchor_popularity"]].to_numpy().tolist() == [[1, 4], [3, 4 / 3]]
    assert result["audit_checks"][["missing_anchors", "self_links"]].iloc[0].tolist() == [2, 1]
    assert result["by_maker"]["showings"][:2].tolist() == [7, 0]
    assert result["audit"]["algorithm"].tolist() == ["mine", "pop-rank", "random"]
    assert "leads to 3 of the 6 items (50%). The most popular: D, E and F." in " ".join(result.findings)


def test_a_narrower_release_fails_its_gate_and_has_a_report(recbias):
    frame_of(SMALL).query("user in ['1', '2', '3', '4'] or rating == 5").to_csv("train.csv", index=False)
    pd.DataFrame({"item": SMALL.item_ids}).to_csv("items.csv", index=False)
    for name, reach in (("old", 150), ("new", 20)):
        rows = [(anchor, 1 + (anchor + place) % reach, place) for anchor in range(1, 151) for place in range(1, 11)]
        pd.DataFrame(rows, columns=["anchor", "item", "rank"]).to_csv(f"{name}.csv", index=False)
    run = ("audit", "--dataset", "train.csv", "--items", "items.csv", "--anchor", "item", "--out", "out")
    gate = ("--baseline", "old.csv", "--fail-if", "items_recommended<-10%")
    recbias(*run, "--recs", "old.csv", *gate)
    assert "from 150 to 20" in recbias(*run, "--recs", "new.csv", *gate, status=3).stderr
    assert "No list of new leads to 130" in api.report("out").read_text()


@pytest.mark.parametrize(
    "options", [{"algo": "ease"}, {"test": TRAIN}, {"users": TRAIN.assign(plan="a")[["user", "plan"]], "by": "plan"}]
)
def test_what_needs_users_is_refused(options):
    with pytest.raises(api.InputError, match="belong to"):
        api.audit(api.Setup(TRAIN, **options), LISTS, anchor="item")


def test_a_new_items_list_counts_and_a_cut_is_said():
    lists = pd.concat([LISTS, pd.DataFrame({"item_id": "new", "similar_item_id": ["e", "d"], "rank": [1, 2]})])
    result = api.audit(api.Setup(TRAIN, top_n=1), lists, anchor="item")
    assert result["audit_unreached"]["item"].tolist() == ["c", "d", "new"]
    assert result["audit_checks"]["unknown_anchors"][0] == 1
    assert "Only the first 1 places count, so 5 longer lists" in " ".join(result.findings)


def test_columns_that_are_named_the_other_way_round_are_a_question():
    rows = [(anchor, 1 + (anchor + place) % 20, 1 / place) for anchor in range(21, 151) for place in range(1, 11)]
    lists = pd.DataFrame(rows, columns=["target_item_id", "item_id", "score"])
    log = frame_of(SMALL)
    with pytest.raises(api.InputError, match="anchor=NAME,item=NAME"):
        api.audit(api.Setup(log), lists, anchor="item")
    told = api.audit(api.Setup(log, recs_columns="anchor=target_item_id,item=item_id"), lists, anchor="item")
    assert told["audit"]["items_recommended"][0] == 20

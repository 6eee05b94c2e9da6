import copy
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recbias_cli import api, serving
from recbias_cli.ranking.registry import RERANKERS
from tests.support import SMALL, frame_of

LOG = frame_of(SMALL).assign(user=lambda log: "person " + log["user"], item=lambda log: log["item"].astype(int))
TEST = LOG.sample(frac=0.25, random_state=0)
TRAIN = LOG.drop(TEST.index)
HISTORIES = TRAIN.groupby("user")["item"].agg(list)
VERSION_1 = {"version": 1, "algorithm": "ease", "refits": False, "rated": False, "top_n": 3}


@cache
def candidates():
    return api.Recommender("ease").fit(TRAIN).recommend(top_n=60).astype({"score": float})


@cache
def mitigated(method):
    setup = api.Setup(TRAIN, test=TEST, relevant="any")
    objective = "upd" if method == "calibrated" else "avg_popularity"
    result = api.mitigate(setup, recs=candidates(), method=[method], max_loss=0.6, no_guards=True, objective=objective)
    assert result["chosen"]["method"][1] == method
    return json.loads(json.dumps(result.documents["setting.json"])), result["lists"].groupby("user")["item"].agg(list)


@pytest.mark.parametrize("method", RERANKERS)
def test_a_user_gets_the_same_list_alone_in_a_batch_and_with_everyone(method):
    setting, everyone = mitigated(method)
    fix, some = api.Fix.load(setting), candidates()[candidates()["user"].isin(HISTORIES.index[:50])]

    def serve(user):
        own = candidates().query("user == @user")[::-1]
        return fix.rerank(own["item"], own["score"], HISTORIES[user])

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(serve, everyone.index)) == everyone.tolist()
    batch = api.recommend(api.Setup(TRAIN), recs=some, setting=setting)["lists"]
    assert batch.groupby("user")["item"].agg(list).equals(everyone[:50])
    plain = serving.Fix.load(setting)
    for user, own in some.groupby("user"):
        assert plain.rerank(own["item"], own["score"], HISTORIES[user]) == everyone[user]
    assert "person" not in json.dumps(setting)


@pytest.mark.parametrize("method", RERANKERS)
def test_odd_requests_have_their_stated_results(method):
    fix = api.Fix.load(mitigated(method)[0])
    assert fix.rerank([], []) == []
    assert sorted(fix.rerank([3, 1, 3, 2], [0.1, 0.5, 0.9, 0.2], ["unheard of"])) == [1, 2, 3]
    assert fix.rerank(["a", "b", "c"], [np.nan, 1, -np.inf], [1, 2]) == ["b", "a", "c"]
    novelties = [f"new {number}" for number in range(30)]
    assert len(set(fix.rerank(novelties, np.ones(30)))) == 10
    assert len(set(fix.rerank([*range(1, 31), *novelties], -np.arange(60), top_n=15))) == 15
    with pytest.raises(api.InputError, match="2 items"):
        fix.rerank([1, 2], [0.5])


@pytest.mark.parametrize("method", RERANKERS)
def test_a_longer_list_starts_with_the_shorter_one(method):
    fix = api.Fix.load(mitigated(method)[0])
    for user, own in list(candidates().groupby("user"))[:20]:
        longest = fix.rerank(own["item"], own["score"], HISTORIES[user], top_n=50)
        assert len(set(longest)) == 50
        for n in (1, 4, 10, 15, 24):
            assert fix.rerank(own["item"], own["score"], HISTORIES[user], top_n=n) == longest[:n]


def test_new_users_and_items_stay_in_a_batch(caplog):
    newcomer = pd.DataFrame({"user": ["newcomer"], "item": 999, "rank": 1, "score": 1.0})
    lists = api.recommend(api.Setup(TRAIN), recs=pd.concat([candidates(), newcomer]), setting=mitigated("worth")[0])
    assert lists["lists"].query("user == 'newcomer'")["item"].tolist() == [999]
    assert "1 new user, 1 new item" in caplog.text


def test_a_damaged_or_newer_setting_is_refused():
    setting = mitigated("worth")[0]
    cut = setting | {"learnt": setting["learnt"] | {"items": ["1"]}}
    for document, message in [
        (cut, "damaged"),
        (setting | {"rerank": "os:system"}, "damaged"),
        ({"version": 4}, "version 4"),
    ]:
        with pytest.raises(api.InputError, match=message):
            api.Fix.load(document)


def test_a_setting_of_version_1_still_applies_unless_the_batch_would_decide():
    setup, few = api.Setup(TRAIN), candidates().head(600)
    exposure, xquad = (VERSION_1 | {"rerank": f"{name}:strength=0.5,candidates=100"} for name in ("exposure", "xquad"))
    assert len(api.recommend(setup, setting=exposure)["lists"]) == 600
    assert len(api.recommend(setup, recs=candidates(), setting=exposure)["lists"]) == 600
    assert "form=single" in api.recommend(setup, recs=few, setting=xquad)["lists"]["algorithm"][0]
    with pytest.raises(api.InputError, match="Run mitigate again"):
        api.recommend(setup, recs=few, setting=exposure)
    with pytest.raises(api.InputError, match="run mitigate again"):
        api.Fix.load(exposure).rerank([1], [1])


def test_the_serving_file_works_alone_with_numpy():
    setting, everyone = mitigated("worth")
    own = candidates()[candidates()["user"] == everyone.index[0]]
    Path("setting.json").write_text(json.dumps(setting))
    shutil.copy(serving.__file__, "copied.py")
    request = own["item"].tolist(), own["score"].tolist(), HISTORIES[everyone.index[0]]
    for module in ("copied", "recbias_cli.serving"):
        code = f"""if True:
            import sys, numpy
            before = set(sys.modules)
            from {module} import Fix
            print(Fix.load("setting.json").rerank(*{request!r}))
            loaded = {{name.partition(".")[0] for name in set(sys.modules) - before}}
            print(sorted(loaded - sys.stdlib_module_names - {{"numpy"}}))
        """
        printed = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
        assert printed == [str(everyone.iloc[0]), str([module.partition(".")[0]])]


@pytest.mark.parametrize(
    "spelt",
    [
        lambda ids: pd.Series([*ids, None]),
        lambda ids: pd.Series([*ids, None], dtype="Int64"),
        lambda ids: np.array([*ids, np.nan], dtype=np.float32),
        lambda ids: (np.float32(one) for one in [*ids, np.nan]),
        lambda ids: [*(str(one).encode() for one in ids), pd.NaT],
        lambda ids: dict.fromkeys([*map(str, ids), None]),
    ],
)
def test_ids_may_come_as_floats_and_in_any_iterable(spelt):
    setting, everyone = mitigated("worth")
    fix = serving.Fix.load(setting)
    for user, own in list(candidates().groupby("user"))[:10]:
        served = fix.rerank(spelt(own["item"]), iter([*own["score"], 9.0]), spelt(HISTORIES[user]))
        assert list(map(int, served)) == everyone[user]


def test_a_missing_score_of_pandas_is_no_score():
    fix = serving.Fix.load(mitigated("worth")[0])
    assert fix.rerank([1, 2], pd.Series([None, 1], dtype="Float64")) == [2, 1]


def test_one_text_is_not_taken_for_a_history_of_letters():
    with pytest.raises(ValueError, match="lists of ids"):
        serving.Fix.load(mitigated("worth")[0]).rerank([1, 2], [1, 2], "12")


@pytest.mark.parametrize("method", RERANKERS)
def test_an_unknown_item_keeps_its_place_and_the_others_their_order(method):
    fix = api.Fix.load(mitigated(method)[0])
    for user, own in list(candidates().groupby("user"))[:10]:
        items, scores = own["item"].tolist()[:55], own["score"].tolist()[:55]
        without = fix.rerank(items, scores, HISTORIES[user])
        new = {"second": (scores[0] + scores[1]) / 2, "sixth": (scores[3] + scores[4]) / 2, "last": scores[-1] - 1}
        served = fix.rerank([*items, *new], [*scores, *new.values()], HISTORIES[user])
        assert (served[1], served[5]) == ("second", "sixth")
        assert [item for item in served if item not in new] == without[:8]


def test_a_setting_brings_its_own_constants(monkeypatch):
    setting, everyone = mitigated("worth")
    monkeypatch.setattr(serving, "CONSTANTS", dict.fromkeys(serving.CONSTANTS, 3))
    monkeypatch.setattr(serving, "DEFAULTS_OF_VERSION_2", {})
    lists = api.recommend(api.Setup(TRAIN), recs=candidates(), setting=setting)["lists"]
    assert lists.groupby("user")["item"].agg(list).equals(everyone)
    assert (setting["version"], setting["seen"], setting["data"]["interactions"]) == (3, "drop", len(TRAIN))


def test_a_weight_that_is_not_a_number_is_refused_with_status_2(recbias):
    setting = json.loads((Path(__file__).parent / "stored_v2" / "gini.json").read_text())
    setting["learnt"]["numbers"]["weights"][0][1] = float("nan")
    Path("setting.json").write_text(json.dumps(setting))
    assert "damaged" in recbias("recommend", "--algo", "ease", "--setting", "setting.json", status=2).stderr


ODD = st.sampled_from([None, True, -1, 0, 1, 3, 2**40, 1e300, -1e11, 0.5, np.nan, np.inf, "", "off", "<f8", "AAAA"])
STORED = sorted(Path(__file__).parent.glob("stored_v*/[!lr]*.json"))


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_setting_is_refused_or_still_gives_a_list(data):
    source = data.draw(st.sampled_from([*RERANKERS, *STORED]))
    setting = json.loads(source.read_text()) if isinstance(source, Path) else copy.deepcopy(mitigated(source)[0])
    holder, key = {"": setting}, ""
    while (
        isinstance(holder[key], dict | list) and holder[key] and (key in ("", "learnt") or data.draw(st.integers(0, 4)))
    ):
        holder = holder[key]
        keys = [*holder, *["learnt"] * 30 * ("learnt" in holder)] if isinstance(holder, dict) else range(len(holder))
        key = data.draw(st.sampled_from(keys))
    if data.draw(st.integers(0, 4)):
        holder[key] = data.draw(ODD | st.lists(ODD, max_size=2) | st.just({}))
    else:
        del holder[key]
    for kind in (serving.Fix, api.Fix):
        try:
            fix = kind.load(setting)
        except kind.error:
            continue
        if fix.is_fitted:
            served = fix.rerank([*range(1, 60), "new"], -np.arange(60.0), [60, 61, "other"], top_n=12)
            assert len(set(served)) == 12


def test_an_empty_score_beside_a_rank_costs_no_other_score():
    setting, everyone = mitigated("discount")
    holed = candidates().assign(score=lambda rows: rows["score"].where((rows["rank"] < 59) | (rows.index > 100)))
    lists = api.recommend(api.Setup(TRAIN), recs=holed, setting=setting)["lists"]
    touched = holed["user"][holed["score"].isna()].unique()
    assert lists.groupby("user")["item"].agg(list).drop(touched).equals(everyone.drop(touched))
    assert 0 < len(touched) < 3 and len(lists) == 10 * len(everyone)


def test_what_only_pads_a_request_is_not_served():
    fix = api.Fix.load({"version": 3, "top_n": 4})
    lowest = np.finfo(np.float32).min
    assert fix.rerank([7, 5, 9, -1, -1], [0.1, 0.3, lowest, lowest, lowest]) == [5, 7, 9]
    assert fix.rerank([7, -1], [0.1, 0.3]) == [-1, 7]

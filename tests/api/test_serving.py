import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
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

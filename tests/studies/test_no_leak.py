"""Test data never reaches a choice or a model: not by a loaded Dataset, by repeats, or by a file given twice."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbias_cli import api
from recbias_cli.studies.common.preparation import prepare
from tests.support import SMALL, frame_of, seeds

RATED = frame_of(SMALL).sample(frac=1, random_state=0)
TRAIN, VALIDATION, TEST = RATED[:4000], RATED[4000:5000], RATED[5000:]


def events(seed, rows=900):
    rng = np.random.default_rng(seed)
    columns = {"user": rng.integers(30, size=rows), "item": rng.geometric(0.06, rows)}
    return pd.DataFrame(columns | {"timestamp": 1_700_000_000 + np.arange(rows)})


def parts(setup):
    split = prepare(setup)[1].split
    return [api.Dataset("", part).to_frame().astype(str) for part in (split.train(), split.test())]


@given(
    seeds, st.sampled_from(["time", "user-time", "random"]), st.sampled_from(["drop", "keep"]), st.sampled_from([0, 4])
)
def test_a_loaded_dataset_splits_as_its_file_does(seed, order, seen, min_item):
    log, data = events(seed), {"seen": seen, "min_item": min_item}
    expected = parts(api.Setup(log, holdout=0.2, split=order, **data))
    loaded = api.load(log, **data)
    routes = [
        parts(api.Setup(loaded, holdout=0.2, split=order, seen=seen)),
        parts(api.Setup(api.load(log), holdout=0.2, split=order, **data)),
        [part.to_frame().astype(str) for part in loaded.split(by=order)],
    ]
    for route in routes:
        for found, right in zip(route, expected, strict=True):
            pd.testing.assert_frame_equal(found, right)


def test_a_later_repeat_is_not_in_the_training_counts():
    log = pd.DataFrame({"user": list("aabba"), "item": list("xyxzx"), "timestamp": 1_700_000_000 + np.arange(5)})
    train, _ = api.load(log).split(holdout=0.5, by="time")
    assert train.to_frame()["count"].tolist() == [1, 1]
    assert api.load(log).to_frame()["count"].tolist() == [2, 1, 1, 1]


@pytest.mark.parametrize("seen", ["drop", "keep"])
@pytest.mark.parametrize("validation", [TEST, TEST[::-1][["user", "item"]], TEST[:980]])
def test_one_file_cannot_be_both_validation_and_test(validation, seen):
    setup = api.Setup(TRAIN, test=TEST, validation=validation, seen=seen)
    candidates = api.Recommender("ease").fit(TRAIN).recommend(top_n=30)
    for study in (lambda: api.mitigate(setup, recs=candidates), lambda: api.compare(setup)):
        with pytest.raises(api.InputError, match="in the validation data too"):
            study()


@pytest.mark.parametrize("refits", [False, True])
def test_pairs_that_validation_has_are_not_tested(refits):
    setup = api.Setup(TRAIN, test=TEST, validation=pd.concat([VALIDATION, TEST[:100]]))
    assert len(prepare(setup, refits=refits)[1].split.test()) == len(TEST) - 100


def test_with_seen_items_kept_a_pair_may_recur_but_an_event_may_not():
    log = events(0)
    before, between, after = log[:500], log[500:700], log[700:]
    setup = api.Setup(before, validation=log[500:750], test=after, seen="keep")
    assert prepare(setup)[1].split.test().values.sum() == 150
    assert prepare(api.Setup(before, validation=between, test=after, seen="keep"))[1].split.test().values.sum() == 200
    with pytest.raises(api.InputError, match="also in the training data"):
        prepare(api.Setup(log, test=after, seen="keep"))


def test_validation_without_ratings_is_all_relevant_and_is_learnt():
    pairs = api.Setup(TRAIN, "ease", test=TEST, validation=VALIDATION[["user", "item"]])
    fives = api.Setup(TRAIN, "ease", test=TEST, validation=VALIDATION.assign(rating=5))
    found, expected = (api.compare(setup, trials=3, seeds=1, no_curves=True) for setup in (pairs, fives))
    assert found["compare_trials"]["result"].gt(0).all()
    for name in ("compare", "compare_trials"):
        pd.testing.assert_frame_equal(found[name], expected[name])


def test_a_search_that_measures_nothing_is_an_error():
    with pytest.raises(api.InputError, match="no validation rating is 5"):
        api.compare(api.Setup(TRAIN, "ease", test=TEST, validation=VALIDATION.query("rating < 5")))
    with pytest.raises(api.InputError, match="no trial of ease has a diversity"):
        api.compare(api.Setup(TRAIN, "ease", test=TEST), trials=2, tune_for="diversity")


def test_a_head_that_is_given_replaces_that_of_a_loaded_dataset():
    loaded = api.load(TRAIN, head=0.5)
    sizes = [api.stats(api.Setup(loaded, head=head))["table03_dataset"]["head_items"][0] for head in (None, 0.2)]
    assert sizes == [TRAIN["item"].nunique() // 2, TRAIN["item"].nunique() // 5]

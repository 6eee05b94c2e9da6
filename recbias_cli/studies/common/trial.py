"""The next step after a change that looks good offline: an A/B test, and its size."""

import math
from collections.abc import Mapping

from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.sample_size import POWER, users_to_confirm, users_to_rule_out
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.studies.common.wording import metric_in_words

NEXT_STEP = "Next step"  # the title of a block
FEWEST_USERS = 100  # in an arm; with fewer, a few busy users decide
ASSUMPTIONS = (
    "This assumes that users are split at random, get one list each, and choose as the test users did. Each check "
    f"then succeeds {POWER:.0%} of the time, at 95% confidence. A smaller live effect needs more users."
)


def ab_test(
    before: ShownLists, after: ShownLists, gain: str | None, metrics: Mapping[str, Metric], loss: float, seed: int
) -> str:
    """`gain` names the metric to confirm, and `loss` is the share of the hits that may be lost."""
    the_loss = f"a loss of over {loss * 100:g}% of the hits" if loss else "any loss of hits"
    the_gain = f"gain in {metric_in_words(gain)}" if gain else "clear gain"
    for_loss = users_to_rule_out(loss, before, after)
    for_gain = users_to_confirm(metrics[gain], before, after, seed) if gain else math.inf
    run_it = "an A/B test with about {} users in each of two arms"
    if math.isinf(for_loss):
        text = f"On these figures no A/B test is likely to rule out {the_loss}, so keep the present lists."
        if math.isinf(for_gain):
            return text
        text += f" If you accept that loss, {run_it.format(_users(for_gain))} would confirm the {the_gain}."
    elif math.isinf(for_gain):
        text = f"There is no {the_gain} to confirm. To rule out {the_loss}, run {run_it.format(_users(for_loss))}."
    else:
        text = (
            f"Run {run_it.format(_users(max(for_gain, for_loss)))}: it takes {_users(for_gain)} to confirm the "
            f"{the_gain}, and {_users(for_loss)} to rule out {the_loss}."
        )
    if len(after.users) < for_gain < math.inf:
        text += " The number for the gain is rough, as it is more users than were measured."
    return f"{text} {ASSUMPTIONS}"


def _users(size: float) -> str:
    """Rounded up to two digits."""
    size = max(FEWEST_USERS, size)
    step = 10 ** (int(math.log10(size)) - 1)
    return f"{math.ceil(size / step) * step:,}"

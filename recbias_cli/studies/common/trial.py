"""The next step after a change that looks good offline: an A/B test, and its size."""

import math
from collections.abc import Mapping

from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.run import Run
from recbias_cli.metrics.sample_size import POWER, users_to_confirm, users_to_rule_out
from recbias_cli.studies.common.wording import metric_in_words, sentence

NEXT_STEP = "Next step"  # the title of a block


def ab_test(before: Run, after: Run, gain: str | None, metrics: Mapping[str, Metric], loss: float, seed: int) -> str:
    """`gain` names the metric to confirm, and `loss` is the share of the hits that may be lost."""
    checks = {f"rule out a loss of over {loss * 100:g}% of the hits": users_to_rule_out(loss, before, after)}
    if gain:
        aim = f"confirm the gain in {metric_in_words(gain)}"
        checks = {aim: users_to_confirm(metrics[gain], before, after, seed)} | checks
    sizes = {aim: _rounded_up(size) for aim, size in checks.items() if math.isfinite(size)}
    hopeless = " or to ".join(aim for aim in checks if aim not in sizes)
    sentences = [sentence(f"on these figures, an A/B test of any size is unlikely to {hopeless}")] * bool(hopeless)
    if not sizes:
        return sentences[0]
    needs = ", and ".join(f"{size:,} to {aim}" for aim, size in sizes.items())
    purpose = f": it takes {needs}" if len(sizes) > 1 else f" to {next(iter(sizes))}"
    sentences.append(f"Run an A/B test with about {max(sizes.values()):,} users in each of two arms{purpose}.")
    sentences.append(
        f"This assumes that users are split at random, get one list each, and choose as the test users did. Each check "
        f"then succeeds {POWER:.0%} of the time, at 95% confidence. A smaller live effect needs more users."
    )
    return " ".join(sentences)


def _rounded_up(size: float) -> int:
    """To two digits."""
    step = 10 ** max(1, int(math.log10(size)) - 1)
    return int(math.ceil(size / step) * step)

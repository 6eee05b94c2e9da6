"""Columns and metrics in words. Files keep the names, and whatever people read gets these."""

from recbias_cli.metrics.by_column import describe_metric

WORDS = {
    "top_n": "Top N",
    "min_support": "Least ratings",
    "p_value": "p",
    "p_adjusted": "p, corrected",
    "loss_bound": "Bound on the loss",
    "group_loss_bound": "Bound on a group's loss",
    "interaction_share": "Share of interactions",
    "exposure_share": "Share of showings",
    "weighted_exposure_share": "By position",
    "profile_popularity": "Profile's popularity",
    "weighted_ndcg": "Weighted nDCG",
    "held_out_found": "Held-out items found",
    "blockbuster_share": "Blockbusters' share",
    "row": "Lists",
    "pareto": "Pareto-best",
    "dataset": "Data set",
}
ENDINGS = {
    "_low": "{}, low",
    "_high": "{}, high",
    "_sd": "{}, sd",
    "_first": "{}, first",
    "_last": "{}, last",
    "_change": "{}, change",
    "_before": "{}, before",
    "_after": "{}, after",
}


def label_of(name: str) -> str:
    if name in WORDS:
        return WORDS[name]
    for ending, pattern in ENDINGS.items():
        if name.endswith(ending):
            return pattern.format(label_of(name.removesuffix(ending)))
    if metric := describe_metric(name):
        return metric.label
    if name.startswith("p_"):
        return f"p, {label_of(name[2:])}"
    return name[:1].upper() + name[1:].replace("_", " ")

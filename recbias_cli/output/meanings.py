"""What each column of each table means. A metric's meaning is its docstring."""

from recbias_cli.metrics.by_column import FEWEST, describe_metric
from recbias_cli.output.labels import label_of

MEANINGS = {
    # What a row is about
    "algorithm": "The model whose lists these are, with any re-ranker.",
    "other": "The model that it is compared with.",
    "row": "Whose lists: the model's (baseline), the fix's (chosen), the best ranking's with nothing spent "
    "(ranking), the fix's if it need not be portable (full), or the latest bestsellers (trending).",
    "dataset": "The data set.",
    "by": "The column that the group comes from; empty for all users.",
    "column": "The column of the items that the group comes from.",
    "group": "A group of users or items. (none) has those without a value.",
    "metric": "What is measured.",
    "top_n": "The length of a list.",
    "place": "The position in the list.",
    "fold": "The part of the cross-validation that was tested on.",
    "user": "The user's id.",
    "item": "The item's id.",
    "title": "The item's title.",
    "period": "The span of time that the row covers.",
    "from": "The period's first date.",
    "to": "The period's last date.",
    # Counts and shares
    "users": "How many users the row covers.",
    "new_users": "How many of the users have no history. They are counted, but not measured.",
    "items": "How many items the row covers, or their ranks.",
    "ratings": "How many ratings or interactions there are.",
    "history": "How many items the user has in the training part.",
    "popularity": "How many users have the item in the training part.",
    "profile_popularity": "The mean popularity of the items that these users already have.",
    "in_head": "Whether the item is among the popular ones.",
    "showings": "How often it appears in the lists.",
    "weighted_showings": "The showings, each weighted by the attention that its place gets.",
    "relevant": "How often the measured users went on to choose it, whether or not it was in their lists.",
    "recall": "The share of those choices that the lists held.",
    "hit_rate": "The share of the showings that are hits.",
    "blockbuster_share": "The share of the showings that go to the most popular 1% of the items.",
    "interaction_share": "The group's share of all interactions in the training part.",
    "exposure_share": "The group's share of all showings.",
    "weighted_exposure_share": "The group's share of all showings, each weighted by the attention that its place gets.",
    "too_small": f"The group has under {FEWEST} users or choices to be judged by, so it gets no interval.",
    "exposure": "Whether the item is shown more (over) or less (under) than expected.",
    "recommended": "How often the item appears in the lists.",
    "expected": "How often the item would be shown if its share of the showings were its share of the interactions.",
    "rank": "The position, from 1 for the first.",
    "score": "What the list is ordered by.",
    # Changes
    "baseline": "The value before the change.",
    "value": "The value after the change; along a parameter, that parameter's value.",
    "chosen": "The value with the fix; among the fixes that were tried, whether this one was chosen.",
    "change": "The relative change from the value before.",
    "paired": "Whether both sets of lists were compared on the same users.",
    "baseline_users": "How many users the earlier lists were measured on.",
    "difference": "The first value less the other; beside a published value, ours less that.",
    "p_value": "The chance of a difference this large if there were none in truth.",
    "p_adjusted": "The same chance, corrected for the number of tests.",
    "significant": "Whether the corrected chance is under 0.05.",
    # From the catalogue to a hit
    "items_with_history": "How many of the items have an interaction in the training part.",
    "candidate_items": "How many of them are among any user's candidates.",
    "items_shown": "How many of them are in any measured user's list.",
    "lost_at": "Where a group that is never shown loses its last item, or any other keeps under half the usual share.",
    # Real lists
    "example": "The number of the user among the examples. It is not their id.",
    "taste": "Whether the user's history holds little-known items (niche), bestsellers (blockbuster) or both.",
    "chosen_as": "Why the user is an example.",
    "list": "Whether the item is in the user's history, or in which of their lists.",
    "hit": "Whether the user went on to choose the item.",
    # What an audit checks
    "unknown_users": "Users with a list who are not in the data. They are not measured.",
    "unknown_items": "Places with an item that is not in the data. It counts as a tail item that nobody has rated.",
    "repeated_items": "Places that repeat an item of their list. They count as empty.",
    "seen_items": "Places with an item that the user already has. They stay.",
    "tied_scores": "Places whose score ties with the one before. They keep the file's order.",
    "short_lists": "Lists that are shorter than the measured length.",
    "long_lists": "Lists that are longer than the measured length, and were cut.",
    "missing_users": "Users with a history but without a list.",
    "untested_users": "Users with a list but no test item. They are not measured.",
    # Choosing a fix
    "method": "The re-ranker, or the model's parameter, that makes the fix.",
    "form": "The variant of the method.",
    "strength": "How far the method is turned up.",
    "setting": "The parameters, in full.",
    "loss": "The share of the accuracy that is lost; below 0 it is a gain.",
    "loss_bound": "The most that all users are likely to lose in any budgeted metric.",
    "group_loss_bound": "The most that any group of users is likely to lose in any budgeted metric.",
    "within_budget": "Whether both bounds keep their budgets.",
    "keeps_tail": "Whether the hits on less popular items stay, within chance.",
    "broken_guards": "What it worsens of the things that no fix may worsen.",
    "pareto": "Whether no other row is better in both goals.",
    "budget": "The share that may be lost.",
    "overrun": "Whether the whole interval is past the budget.",
    "wanted": "How often the group was to be shown.",
    "short_for": "Why it is shown less often than that.",
    "known_rank": "The candidate's rank among the items that the fix knows.",
    "factor": "Candidates are sorted by their rank's factor times their item's.",
    # Refreshing a fix
    "chosen_on": "The last date in the log when the fix was chosen.",
    "refreshed_on": "The last date in the log now.",
    "newer_interactions": "The interactions since the choice, as a share of those at the choice.",
    "new_items": "How many items the given setting did not know.",
    "new_items_share": "Their share of the model's picks.",
    "places_changed": "The share of the picks that the refresh changes.",
    "replaced_at_choice": "The share of the model's picks that the fix replaced when it was chosen.",
    "replaced": "The share of the model's picks that it replaces now.",
    "mitigate_again": "Whether so much has moved that the fix should be chosen again.",
    # Lists of similar items
    "anchors": "How many items have a list of their own.",
    "anchor_popularity": "The mean popularity of those items.",
    "unreached_items": "How many items of the catalogue are in no other item's list.",
    "unknown_anchors": "Lists of an item that is not in the data. It joins the catalogue.",
    "missing_anchors": "Items without a list of their own.",
    "self_links": "Places that hold the item that the list belongs to. They count as empty.",
    # A log of impressions
    "arm": "The arm of the experiment; all if the log has only one.",
    "requests": "How many lists were shown.",
    "clicks": "How many of the showings were clicked.",
    "click_rate": "The share of the showings that were clicked.",
    "against": "The control, or the first and the last of the earlier periods whose mean is the baseline.",
    "equal_traffic": "Whether both values are of samples with equally many users and requests, as the metric grows "
    "with traffic.",
    "units": "How many users the arm has; or sessions or requests, if the log has no users.",
    "unit_share": "The arm's share of those.",
    "planned_share": "The share that it was to have.",
    "in_other_arms": "How many of them are in another arm too.",
    "expected_clicks": "The clicks that an average item would get in the same positions.",
    "appeal": "Clicks over expected clicks, drawn towards 1 as far as chance explains them.",
    "verdict": "Whether the item is clearly liked but rarely shown, or clearly passed over but often shown.",
    # The data
    "density": "The share of all pairs of a user and an item that have a rating.",
    "mean_rating": "The mean of the ratings.",
    "ratings_per_user": "How many ratings a user has on average.",
    "ratings_per_item": "How many ratings an item has on average.",
    "min_per_user": "The fewest ratings that any user has.",
    "min_per_item": "The fewest ratings that any item has.",
    "head_items": "How many items count as popular.",
    "head_share": "Their share of the ratings.",
    "part": "Whether the item is in the head or the tail.",
    # The papers' studies
    "overlap": "The share of a user's list that both models give.",
    "min_support": "Items with fewer ratings than this are not recommended.",
    "bin": "One of equally large sets of items, from the lowest to the highest.",
    "bin_mean": "The mean, in that bin, of what the items are ordered by.",
    "share": "Those items' share of all showings.",
    "item_share": "A share of the items, starting with the least shown.",
    "recommendation_share": "Those items' share of all showings.",
    "iteration": "The round of the simulation.",
    "held_out_found": "The share of the held-out items that users have found through the lists so far.",
    "epochs": "How many passes over the data the model learnt from.",
    "lambda": "The weight of the penalty.",
    "penalty": "Which long-tail penalty is applied.",
    "series": "The line of the figure that the row is on.",
    "sampling": "The parameter that is varied.",
    "omega": "How strongly BPR's draw of the liked item depends on popularity.",
    "omega_neg": "How strongly BPR's draw of the other item depends on popularity.",
    "target_tail": "The tail share that was asked for.",
    "validation_tail_share": "The tail share on validation data.",
    "dial": "The parameter that trades accuracy for less bias.",
    "trial": "The number of the setting that was tried.",
    "trials": "How many settings were tried.",
    "result": "The metric that was tuned for, on validation data.",
    "table": "The table or figure of the paper.",
    "published": "The paper's value.",
    "ours": "The value that recbias measures.",
    "rows": "How many rows of the paper's table are compared.",
    "correlation": "1 if the paper and recbias put the rows in the same order, and -1 if in the opposite one.",
}
ENDINGS = {
    "_low": "The lower end of the 95% interval of {}. In a simulation, the lowest of the repeats.",
    "_high": "The upper end of the 95% interval of {}. In a simulation, the highest of the repeats.",
    "_sd": "The standard deviation of {} over the fits.",
    "_change": "The relative change in {}. In a simulation, the difference.",
    "_before": "{} before the change.",
    "_after": "{} after the change.",
    "_first": "{} before the first round.",
    "_last": "{} after the last round.",
}


def meaning_of(name: str) -> str:
    """Empty for a column that recbias does not write."""
    if name in MEANINGS:
        return MEANINGS[name]
    for ending, pattern in ENDINGS.items():
        stem = name.removesuffix(ending)
        if stem != name and (meaning := meaning_of(stem)):
            is_alone = ending in ("_before", "_first")  # no column of the stem stands beside it
            return pattern.format(f'"{label_of(stem)}"') + f" {meaning}" * is_alone
    if metric := describe_metric(name):
        return metric.about + f" {metric.better.capitalize()} is better." * (metric.better != "neither")
    if name.startswith("p_"):
        return f'The chance of so large a change in "{label_of(name[2:])}" if there were none in truth.'
    return ""

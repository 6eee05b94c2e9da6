"""Every study by name, in the order of the help and of the report. A study's module is imported when it is needed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    module: str  # under recbias_cli.studies
    heading: str  # in the report
    summary: str


STUDIES = {
    "audit": Entry("audit.study", "Audit", "How biased your own model's lists are, and for whom."),
    "mitigate": Entry("mitigate.study", "The best fix within the budget", "The best fix within an accuracy budget."),
    "refresh": Entry("refresh", "The refreshed fix", "Bring a fix up to date, without a new search."),
    "monitor": Entry("monitor.study", "What was really shown", "What production showed, by period and by arm."),
    "compare": Entry("compare.study", "Tuned comparison", "Tune algorithms alike, then a table for a paper."),
    "stats": Entry("stats", "The data", "The data's size, density and long tail."),
    "accuracy": Entry("accuracy", "Accuracy", "Accuracy beside every bias metric, with significance tests."),
    "popularity": Entry("popularity", "Popularity", "How far each algorithm leans to popular items."),
    "coverage": Entry("coverage", "Coverage", "How much of the catalogue each algorithm shows."),
    "simulate": Entry("simulate", "Over time", "What happens over time when users follow the lists."),
    "tune": Entry("tune", "Parameters", "What parameters do to accuracy and bias."),
    "pba": Entry("pba", "Personalized Bias Adjustment", "Personalized Bias Adjustment on rating predictors."),
    "longtail": Entry("longtail", "The long tail", "RankALS with a long-tail penalty (the 2017 paper)."),
    "recommend": Entry("recommend", "Lists", "The lists themselves, for one user or for everyone."),
}

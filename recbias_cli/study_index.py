"""Every study by name, in the order of the help and of the report. A study's module is imported when it is needed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StudyEntry:
    module: str  # under recbias_cli.studies
    heading: str  # in the report
    summary: str


STUDIES = {
    "audit": StudyEntry("audit.study", "Audit", "How biased your own model's lists are, and for whom."),
    "mitigate": StudyEntry(
        "mitigate.study", "The best fix within the budget", "The best fix within an accuracy budget."
    ),
    "refresh": StudyEntry("refresh", "The refreshed fix", "Bring a fix up to date, without a new search."),
    "monitor": StudyEntry("monitor.study", "What was really shown", "What production showed, by period and by arm."),
    "compare": StudyEntry("compare.study", "Tuned comparison", "Tune algorithms alike, then a table for a paper."),
    "stats": StudyEntry("stats", "The data", "The data's size, density and long tail."),
    "accuracy": StudyEntry("accuracy", "Accuracy", "Accuracy beside every bias metric, with significance tests."),
    "popularity": StudyEntry("popularity", "Popularity", "How far each algorithm leans to popular items."),
    "coverage": StudyEntry("coverage", "Coverage", "How much of the catalogue each algorithm shows."),
    "simulate": StudyEntry("simulate", "Over time", "What happens over time when users follow the lists."),
    "tune": StudyEntry("tune", "Parameters", "What parameters do to accuracy and bias."),
    "pba": StudyEntry("pba", "Personalized Bias Adjustment", "Personalized Bias Adjustment on rating predictors."),
    "longtail": StudyEntry("longtail", "The long tail", "RankALS with a long-tail penalty (the 2017 paper)."),
    "recommend": StudyEntry("recommend", "Lists", "The lists themselves, for one user or for everyone."),
}

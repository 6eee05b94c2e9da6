"""A command for each study, and `run` for experiment files. An option that is not given keeps the study's default."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click import Option

from recbias_cli.cli.delivery import deliver
from recbias_cli.cli.options import given, grid, numbers, output_options, setup_options
from recbias_cli.cli.program import Command, main
from recbias_cli.files import protect_inputs
from recbias_cli.messages import Inapplicable, log
from recbias_cli.settings import RUNNING, Setup


def study(name: str, help: str, *own: Option) -> None:
    def callback(out: str | None, formats: Sequence[str], json: bool, **values: Any) -> None:
        options = given({option.name: values.pop(option.name) for option in own})
        setup = Setup(**given(values))

        from recbias_cli.studies.registry import STUDIES

        folder = Path(out) if out else Path("results", setup.dataset_name)
        if name != "audit":  # the others that read lists also write them
            protect_inputs(folder, ["lists.csv"], options.get("recs", ()))
        click.get_current_context().exit(deliver(lambda: STUDIES[name](setup, **options), setup, folder, formats, json))

    as_json = Option(["--json"], is_flag=True, help="Print JSON in place of the tables.")
    main.add_command(
        Command(name, callback=callback, help=help, params=[*own, *setup_options(), *output_options(), as_json])
    )


def _lambdas(default: str) -> Option:
    return Option(
        ["--lambdas"], callback=numbers(float), metavar="L1,L2,...", help=f"The penalties to try. Default: {default}."
    )


def _recs(help: str) -> Option:
    return Option(["--recs"], multiple=True, metavar="[NAME=]PATH", help=help)


def _objective() -> Option:
    return Option(["--objective"], metavar="METRIC", help="The bias metric to improve. Default: gini.")


study("stats", "The data's size, density and long tail.")
study(
    "recommend",
    "The lists themselves, for one user or for everyone.",
    Option(["--user"], multiple=True, metavar="ID", help="Show this user's lists, with titles. Repeatable."),
    Option(["--random-users"], type=int, metavar="N", help="The same for N users drawn at random."),
    _recs("Scored candidates to re-rank, in place of --algo."),
    Option(["--setting"], metavar="PATH", help="Apply the setting.json that mitigate wrote."),
)
study("accuracy", "Accuracy beside every bias metric, with significance tests.")
study(
    "popularity",
    "How far each algorithm leans to popular items.",
    Option(
        ["--min-support"],
        callback=numbers(int),
        metavar="P1,P2,...",
        help="Also recommend only items with so many ratings.",
    ),
)
study("coverage", "How much of the catalogue each algorithm shows.")
study(
    "simulate",
    "What happens over time when users follow the lists.",
    Option(["--iters"], type=int, metavar="N", help="Rounds. Default: 50."),
    Option(
        ["--acceptance"], type=float, metavar="P", help="The share of new ratings that come from the lists. Default: 1."
    ),
    Option(["--repeats"], type=int, metavar="N", help="Independent runs, shown as a band. Default: 1."),
)
study(
    "tune",
    "What parameters do to accuracy and bias.\n\nWithout --algo, the three published sweeps.",
    Option(["--grid"], multiple=True, callback=grid, metavar="KEY=V1,V2", help="Values to try for --algo. Repeatable."),
    Option(["--sweep"], multiple=True, metavar="NAME", help="Only funk-epochs, fm-lambda or bpr-omega. Repeatable."),
    Option(["--accuracy"], metavar="METRIC", help="The accuracy metric of the Pareto front. Default: ndcg_all."),
    _objective(),
)
study("pba", "Personalized Bias Adjustment on rating predictors.", _lambdas("0.5 down to 0.01"))
study(
    "longtail",
    "RankALS with a long-tail penalty (the 2017 paper).\n\nUnless told otherwise it keeps users and items with 30 "
    "ratings, holds out 20%, and counts every test rating as relevant.",
    _lambdas("0 to 100"),
    Option(
        ["--target-tail"], type=float, metavar="SHARE", help="Find the lambda for this tail share, on validation data."
    ),
)
study(
    "audit",
    "How biased your own model's lists are, and for whom.",
    _recs("Lists as user,item with a rank or a score. Repeatable."),
    Option(["--fail-if"], multiple=True, metavar="LIMIT", help="Exit with status 3 if, say, 'gini>0.9'. Repeatable."),
    Option(["--listed-only"], is_flag=True, help="Leave out the test users who have no list."),
)
study(
    "mitigate",
    "The best fix within an accuracy budget.",
    Option(["--max-loss"], type=float, metavar="SHARE", help="The share of ndcg_all that may be lost. Default: 0.02."),
    _objective(),
    _recs("Your model's scored candidates, in place of --algo. Needs --test."),
    Option(["--method"], multiple=True, metavar="NAME", help="Try only this re-ranker or parameter. Repeatable."),
    Option(
        ["--candidates"], type=int, metavar="N", help="How many of each user's best items to choose from. Default: 100."
    ),
)


@main.command(params=[*setup_options(["dataset", "seed", *RUNNING]), *output_options()])
@click.argument("files", nargs=-1, required=True, metavar="FILE.toml...")
@click.option("--root", default="results", metavar="DIR", help="Write to DIR/<dataset>/<file name>. Default: results.")
@click.option(
    "--skip-missing", is_flag=True, help="Pass over experiments that the data at hand does not allow, and list them."
)
def run(
    files: Sequence[str], root: str, skip_missing: bool, out: str | None, formats: Sequence[str], **values: Any
) -> None:
    """Run experiment files.

    --dataset and --seed take the place of the files' own.
    """
    from recbias_cli.datasets.archives import MissingData
    from recbias_cli.studies.experiment import Experiment

    if out and len(files) > 1:
        raise click.UsageError("several experiments would overwrite each other in one --out; use --root")
    experiments = [Experiment.read(file, **given(values)) for file in files]
    status, missing, skipped = 0, dict[str, str](), dict[str, list[str]]()
    for experiment in experiments:
        dataset = experiment.setup.dataset_name
        folder = Path(out) if out else Path(root, dataset, experiment.name)
        reason = missing.get(dataset)  # a download that failed is not tried again
        try:
            if reason is None:
                status = max(status, deliver(experiment.run, experiment.setup, folder, formats))
                click.echo()
        except (MissingData, Inapplicable) as error:
            if not skip_missing:
                raise
            reason = str(error)
            missing |= {dataset: reason} if isinstance(error, MissingData) else {}
        if reason:
            skipped.setdefault(reason, []).append(experiment.name)
    for reason, names in skipped.items():
        log.warning(f"Skipped {', '.join(names)}: {reason}")
    click.get_current_context().exit(status)

"""The command of a study, made from its declaration, and `run` for experiment files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from recbias_cli.cli.delivery import deliver
from recbias_cli.cli.options import Command, Option, given, options_for, output_options
from recbias_cli.datasets.archives import MissingData
from recbias_cli.messages import Inapplicable, log
from recbias_cli.parameters import parameters
from recbias_cli.settings import HEADINGS, RUNNING, Setup
from recbias_cli.studies.common.declaration import find_study, folder_name
from recbias_cli.studies.common.experiment import Experiment

OVERRIDES = {name: one for name, one in parameters(Setup).items() if name in ("dataset", "seed", *RUNNING)}


def study_command(name: str) -> click.Command:
    study = find_study(name)
    of_study = parameters(study.options)
    shared = {key: parameter for key, parameter in parameters(Setup).items() if key not in of_study}

    def callback(out: str | None, formats: Sequence[str], json: bool, **values: Any) -> None:
        setup = Setup(**given(values, shared))
        options = study.options(**given(values, of_study))
        folder = Path(out) if out else Path("results", folder_name(setup, options))
        click.get_current_context().exit(deliver(lambda: study.run(setup, options), setup, folder, formats, json))

    arguments = [click.Argument([key], metavar=one.metavar) for key, one in of_study.items() if one.positional]
    offered = options_for({key: one for key, one in of_study.items() if not one.positional})
    for heading, names in HEADINGS.items():
        offered += options_for({key: shared[key] for key in names if key in study.shared and key in shared}, heading)
    # The others are not offered, but one script may give the same options to several commands.
    unused = options_for({key: one for key, one in shared.items() if key not in study.shared}, hidden=True)
    as_json = Option(["--json"], "Output", is_flag=True, help="Print JSON in place of the tables.")
    about = (study.function.__doc__ or "").partition(">>>")[0]
    return Command(
        name, callback=callback, help=about, params=[*arguments, *offered, *unused, *output_options(), as_json]
    )


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE.toml...")
def run(
    files: Sequence[str], root: str, skip_missing: bool, out: str | None, formats: Sequence[str], **values: Any
) -> None:
    """Run experiment files.

    --dataset and --seed take the place of the files' own.
    """
    if out and len(files) > 1:
        raise click.UsageError("several experiments would overwrite each other in one --out; use --root")
    experiments = [Experiment.read(file, given(values, OVERRIDES)) for file in files]
    status = 0
    missing = dict[str, str]()
    skipped = dict[str, list[str]]()
    for experiment in experiments:
        dataset = folder_name(experiment.setup, experiment.options)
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
            if isinstance(error, MissingData):
                missing[dataset] = reason
        if reason:
            skipped.setdefault(reason, []).append(experiment.name)
    for reason, names in skipped.items():
        log.warning(f"Skipped {', '.join(names)}: {reason}")
    click.get_current_context().exit(status)


run.params += [
    Option(["--skip-missing"], is_flag=True, help="Pass over experiments that the data does not allow, and list them."),
    *options_for(OVERRIDES),
    Option(["--root"], "Output", default="results", metavar="DIR", help="Write to DIR/<dataset>/<file name>."),
    *output_options(),
]

"""The code of release 0.2.0, from the git history, to measure beside today's."""

import io
import subprocess
import tarfile
from pathlib import Path

COMMIT, PACKAGE = "7383b7f", "recbias_020"


def unpack(folder: Path) -> None:
    """As the package `recbias_020` in this folder, so that both releases can be imported at once."""
    archive = subprocess.check_output(["git", "archive", f"{COMMIT}:recbias_cli"], cwd=Path(__file__).parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / PACKAGE, filter="data")
    for path in (folder / PACKAGE).rglob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"recbias_cli", PACKAGE.encode()))

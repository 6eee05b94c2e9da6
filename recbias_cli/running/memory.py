"""How much memory a task needs, and how much there is."""

from contextlib import suppress
from pathlib import Path

import psutil

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.base import Model
from recbias_cli.running.candidates import BLOCK_USERS

WORKER = 450e6  # Python, the libraries and a few blocks of scores
PER_RATING = 90  # the data, its two parts, and their temporaries
PER_PLACE = 80  # of a user's candidates, while they are re-ranked or measured
PER_SCORE = 24  # of the smallest block, with its copies
CGROUPS = Path("/sys/fs/cgroup")


def needed(model: Model, data: Ratings, depth: int) -> float:
    """The peak bytes of a worker that fits this model and keeps `depth` candidates for each user."""
    blocks = PER_SCORE * BLOCK_USERS * data.n_items
    return WORKER + PER_RATING * len(data) + PER_PLACE * depth * data.n_users + blocks + model.memory(data)


def available() -> float:
    """Free memory, within the limits of this process's container or batch job."""
    limits = [psutil.virtual_memory().available]
    used = psutil.Process().memory_info().rss
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for place in (group, *group.parents):
                for file in (CGROUPS / place / "memory.max", CGROUPS / "memory" / place / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # absent, or "max"
                        limits.append(int(file.read_text()) - used)
    return float(min(limits))


def process_limit() -> float:
    """What `ulimit -v` leaves one worker, less the address space that libraries reserve and never use."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return float("inf")
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
    usage = psutil.Process().memory_info()
    return float("inf") if limit == psutil.RLIM_INFINITY else float(limit - min(usage.vms - usage.rss, 1e9))

"""A file with a row for each user."""

from recbias_cli.data.dataset import Attributes
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.attributes import attributes_from, find_key, without_gaps
from recbias_cli.reading.columns import Role, Told
from recbias_cli.reading.sources import read_sheet
from recbias_cli.settings import Source
from recbias_cli.tabular import names

KEY = Role("user", [["user"], [*names.USER, *names.VISIT, "id"]])
ABOUT = Role("about", [names.ABOUT_USERS])  # any of these beside the key marks the header


def read_users(source: Source, known: Array, columns: str | None = None, key_name: str | None = None) -> Attributes:
    """`known` are the data's user ids, and `key_name` is what its file calls them."""
    told = Told.parse("--users-columns", columns, ["user"])
    sheet = read_sheet(source, told.header_names(KEY, ABOUT))
    key = find_key(sheet, told.preferring(sheet, {"user": key_name} if key_name else {}), KEY, known)
    sheet = without_gaps(sheet, key, "user", known)
    ids, rows = cells.ids(sheet, key, known)
    log.info(sheet.account(len(rows), f"({sheet.layout}; user={sheet.name(key)}): {counted(len(ids), 'user')}"))
    missing = int((~cells.are_among(known, ids)).sum())
    if missing == len(known):
        raise InputError(
            f"no id in {sheet.source} (such as {ids[0]!r}) is in the data (such as {known[0]!r}); "
            "name the column that has them with --users-columns"
        )
    if missing:
        log.warning(f"{sheet.source} does not describe {counted(missing, 'user')} of the data")
    return attributes_from(sheet, key, ids, rows)

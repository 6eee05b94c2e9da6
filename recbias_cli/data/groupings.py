"""Items or users in groups, by one of their columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from recbias_cli.data.dataset import Attributes, Dataset
from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, counted, log, unknown
from recbias_cli.numerics import Array, Sparse
from recbias_cli.tabular.spellings import NULLS, is_id_name, last_word, parse_numbers

NONE = "(none)"  # the group of those with an empty cell, or without a row
GAPS = (*NULLS, "NaN", "nan", "<NA>", "N/A", "n/a", "#N/A")  # NA may be a region, except among numbers
RECORD_NAME = re.compile(r"""(['"])name\1: ?(['"])(.*?)\2[,}]""")
BINS = 5
MOST_LEVELS = 25
OWNERS = ("supplier", "seller", "vendor", "provider", "brand", "store", "shop", "category", "subcategory", "segment")
NUMERIC = "[-+]?[0-9.,' ]*[0-9](?:[eE][-+]?[0-9]+)?"
CURRENCY = "^(-?)[$€£¥₹]\\s*|\\s*[$€£¥₹%]$"

Kind = Literal["item", "user"]


@dataclass(frozen=True, eq=False)
class Groups:
    """A column's groups among the items or users of some data. NONE comes last, if it is there."""

    labels: Array
    members: Sparse  # items or users x groups; one may be in several

    @property
    def real(self) -> Array:
        return np.asarray(self.labels != NONE)

    def sums(self, values: Array) -> Array:
        return np.asarray(values.astype(float) @ self.members)


@dataclass(frozen=True, eq=False)
class Grouping:
    name: str  # fit for a file's or a metric's name
    of: Kind
    ids: Array
    groups: Groups  # of `ids`, with a last row for any other id
    spec: str  # as it was asked for
    _found: dict[int, tuple[Array, Groups]] = field(default_factory=dict)

    def within(self, data: Ratings) -> Groups:
        """Only the groups that have a member there."""
        ids = data.item_ids if self.of == "item" else data.user_ids
        if id(ids) not in self._found:
            members = self.groups.members[positions(ids, self.ids)]
            used = np.flatnonzero(members.sum(axis=0))
            self._found[id(ids)] = ids, Groups(self.groups.labels[used], members[:, used].tocsr())
        return self._found[id(ids)][1]


def group_by(dataset: Dataset, spec: str) -> Grouping:
    """`spec` is `[item.|user.]COLUMN[:BINS|:each|:split]`."""
    match = re.fullmatch(r"(?:(item|user)\.)?(.+?)(?::(\d{1,3}|each|split))?", spec.strip())
    if not match:
        raise InputError("--by takes the name of a column of the items or the users")
    kind, name, bins = match.groups()
    of, attributes, column = _find_column(dataset, name, kind)
    codes, cells = pd.factorize(attributes.columns[column])
    cells = np.where(np.isin(cells, GAPS), "", cells)
    values = _binned(cells, codes, column, bins) or _split(cells.tolist(), at_commas=bins == "split")
    if not is_id_name(column):
        values = _one_spelling_each(values, np.bincount(codes))
    labels = list(dict.fromkeys(label for of_member in values for label in of_member))
    labels = [*_in_order(labels), NONE]
    number = {label: place for place, label in enumerate(labels)}
    rows = [sorted({number[label] for label in of_member or [NONE]}) for of_member in [*values, []]]
    starts = np.cumsum([0, *map(len, rows)])
    by_cell = sparse.csr_array((np.ones(starts[-1]), np.concatenate(rows), starts), (len(rows), len(labels)))
    groups = Groups(np.array(labels, dtype=object), by_cell[np.append(codes, len(values))])
    return Grouping(re.sub(r"\W+", "_", name).strip("_") or "column", of, attributes.ids, groups, spec)


def group_by_all(dataset: Dataset, specs: Sequence[str]) -> list[Grouping]:
    """A column that is named twice counts as it was named first."""
    found: dict[str, Grouping] = {}
    for grouping in (group_by(dataset, spec) for spec in specs):
        if found.setdefault(grouping.name, grouping).of != grouping.of:
            raise InputError(f"the items and the users both have a column {grouping.name}; rename one to use both")
    return list(found.values())


def _find_column(dataset: Dataset, name: str, kind: str | None) -> tuple[Kind, Attributes, str]:
    """By its very name, else in any case and punctuation, else as `director` stands for `directorID`."""
    tables: list[tuple[Kind, Attributes]] = [("item", one) for one in dataset.item_columns]
    tables += [("user", one) for one in dataset.user_columns]
    columns = [(of, table, column) for of, table in tables if kind in (None, of) for column in table.columns]
    if not columns:
        raise InputError(f"there is no column {name!r} to group by; give a file that has it with --items or --users")
    for spelt in (str, _plain, lambda text: re.sub("(id|name)$", "", _plain(text))):
        if found := [one for one in columns if spelt(one[2]) == spelt(name)]:
            if len({of for of, _, _ in found}) > 1:
                raise InputError(f"the items and the users both have a column {name!r}; say item.{name} or user.{name}")
            return found[0]
    raise unknown("column", name, [column for _, _, column in columns])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _binned(cells: Array, codes: Array, column: str, bins: str | None) -> list[list[str]] | None:
    """Each different cell's bin, of about equally many members; None if the column is not to be binned."""
    if bins in ("each", "split"):
        return None
    numbers = _numbers(cells, column)
    known = np.isfinite(numbers)
    filled = ~np.isin(cells, ["", "NA", "None"])
    if known[codes].sum() <= 0.9 * filled[codes].sum():
        if bins:
            raise InputError(f"column {column!r} does not hold numbers, so it cannot be cut into {bins} bins")
        return None
    whole = (numbers[known] % 1 == 0).all()
    is_code = is_id_name(column) or (whole and last_word(column) in OWNERS)
    if bins is None and (is_code or known.sum() <= (MOST_LEVELS if whole else BINS)):
        return None
    if (unread := ~known & filled).any():
        members = counted(int(unread[codes].sum()), "cell")
        log.warning(f"column {column!r}: {members} such as {cells[unread][0]!r} without a number went to {NONE}")
    shares = np.linspace(0, 1, max(1, int(bins or BINS)) + 1)[1:]
    bin_of = np.searchsorted(np.unique(np.quantile(numbers[codes][known[codes]], shares, method="lower")), numbers)
    ends = pd.Series(numbers[known]).groupby(bin_of[known]).agg(["min", "max"])
    names = {place: f"{low:.10g}" + f" to {high:.10g}" * (high > low) for place, low, high in ends.itertuples()}
    return [[names[place]] if is_known else [] for place, is_known in zip(bin_of, known, strict=True)]


def _numbers(cells: Array, column: str) -> Array:
    """NaN for a cell without one. Beside whole numbers of three digits, 1,024 is a thousand."""
    texts = pd.Series(cells, dtype="str").str.normalize("NFKC").str.replace(CURRENCY, r"\1", regex=True)
    numeric = texts.str.fullmatch(NUMERIC).to_numpy(bool)
    numbers = np.full(len(cells), np.nan)
    has_marks = bool(texts[numeric].str.contains("[^-+0-9.eE]").any())
    hundreds = bool(texts.str.fullmatch("[0-9]{3}").any())
    if has_marks or hundreds:
        numbers[numeric], doubtful = parse_numbers(texts[numeric].to_numpy(), counts=hundreds and has_marks)
        if doubtful is not None:
            cell = cells[numeric][doubtful]
            raise InputError(
                f"column {column!r}: {cell!r} may be a decimal or thousands; save it without thousands marks"
            )
    else:
        numbers[numeric] = pd.to_numeric(texts[numeric], errors="coerce").to_numpy(float)
    return numbers


def _split(cells: list[str], at_commas: bool) -> list[list[str]]:
    """At `|`, in a list in brackets, and at semicolons if the pieces recur. A comma may be part of a name."""

    def values(cell: str, separators: str) -> list[str]:
        if not (cell.startswith("[") and cell.endswith("]")):
            return list(filter(None, map(str.strip, re.split(f"[{separators}]", cell))))
        if records := RECORD_NAME.findall(cell):
            return [name for *_, name in records]
        quoted = [text for _, text in re.findall(r"""(['"])(.*?)\1(?=[, \]])""", cell)]
        return list(filter(None, quoted or map(str.strip, cell[1:-1].split(","))))

    ways = ([values(cell, separators) for cell in cells] for separators in (["|;,"] if at_commas else ["|;", "|"]))
    return min(ways, key=lambda way: len({label for labels in way for label in labels}))


def _one_spelling_each(values: list[list[str]], counts: Array) -> list[list[str]]:
    """`ACME Inc` and `Acme Inc.` are one group, under the spelling that most members have."""

    def folded(label: str) -> str:
        return unicodedata.normalize("NFKC", label).casefold().rstrip(".")

    members = Counter[str]()
    for of_member, count in zip(values, counts.tolist(), strict=True):
        members.update(dict.fromkeys(of_member, count))
    usual = {folded(label): label for label in sorted(members, key=lambda label: (members[label], label))}
    return [[usual[folded(label)] for label in of_member] for of_member in values]


def _in_order(labels: list[str]) -> list[str]:
    """Numbers and bins by their value, and `s2` before `s10`."""
    labels = [label for label in labels if label != NONE]
    starts = pd.to_numeric(pd.Series([label.partition(" to ")[0] for label in labels], dtype=object), errors="coerce")
    if starts.notna().all():
        return [labels[place] for place in np.argsort(starts.to_numpy(), kind="stable")]
    return sorted(labels, key=lambda label: (re.sub("[0-9]+", lambda number: number[0].zfill(20), label), label))

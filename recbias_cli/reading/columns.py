"""Which column has which role: as the user says, else by the usual names. Where two columns fit, the user is asked."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from recbias_cli.messages import InputError, unknown
from recbias_cli.reading import cells
from recbias_cli.reading.header import HeaderNames
from recbias_cli.reading.sheet import Sheet
from recbias_cli.tabular import names
from recbias_cli.tabular.names import noun_of, plain

MOST_SHOWN = 15  # columns in a question

ColumnChooser = Callable[[Sheet, list[int]], int | None]  # the plain one of several columns, if there is one


def any_if_equal(sheet: Sheet, columns: list[int]) -> int | None:
    first = cells.as_text(sheet, columns[0])
    return columns[0] if all(first.equals(cells.as_text(sheet, other)) for other in columns[1:]) else None


def finest(sheet: Sheet, columns: list[int]) -> int | None:
    """The one that decides all others, as a track does its artist. One that is new in every row is no such thing."""
    nouns = [noun_of(sheet.plain_name(column)) for column in columns]
    columns = [  # a thing's name does not compete with its id
        column
        for column, noun in zip(columns, nouns, strict=True)
        if sheet.plain_name(column) not in names.THING_NAME or nouns.count(noun) == 1
    ] or columns
    columns = [column for column in columns if not cells.never_repeats(sheet, column)] or columns
    deciding = (one for one in columns if all(cells.decides(sheet, one, other) for other in columns if other != one))
    return next(deciding, None)


def same_people(sheet: Sheet, columns: list[int]) -> int | None:
    """The likeliest, if the others only spell it otherwise, or are flags such as `member`."""
    first, *others = columns
    for other in others:
        is_its_name = noun_of(sheet.plain_name(other)) == noun_of(sheet.plain_name(first))
        is_flag = len(cells.distinct(sheet, other)[0]) <= 2
        if not (cells.decides(sheet, first, other) and (is_its_name or is_flag or cells.decides(sheet, other, first))):
            return None
    return first


@dataclass(frozen=True)
class Role:
    name: str
    tiers: Sequence[Sequence[str]]  # of column names; a later tier counts only if no earlier one is there
    choose: ColumnChooser = any_if_equal

    def candidates(self, sheet: Sheet, taken: Sequence[int | None] = ()) -> list[int]:
        tiers = ([column for column in sheet.named(tier) if column not in taken] for tier in self.tiers)
        return next(filter(None, tiers), [])

    def without(self, name: str) -> "Role":
        return replace(self, tiers=[[one for one in tier if one != name] for tier in self.tiers])

    @property
    def usual_names(self) -> set[str]:
        return {name for tier in self.tiers for name in tier}


USER = Role("user", [["user"], names.USER, names.VISIT], same_people)
ITEM = Role("item", [["item"], [*names.ITEM, *names.THING_NAME], [*names.ITEMS, *names.HISTORY], names.TITLE], finest)


@dataclass(frozen=True)
class Told:
    """What an option such as --columns says: for some roles a column's name or number, or '' for none."""

    option: str
    order: Sequence[str]  # of the roles, when the option is a plain list
    columns: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, option: str, text: str | None, order: Sequence[str], more: Sequence[str] = ()) -> Self:
        """`a,b,c` names the columns in `order`, and says that there are no others. `role=a` names just that one."""
        listed = []
        by_role = {}
        for part in text.split(",") if text else []:
            role, equals, name = (piece.strip() for piece in part.partition("="))
            if equals and role in (*order, *more):
                by_role[role] = name
            else:
                listed.append(part.strip())
        columns = dict(zip(order, listed + [""] * len(order), strict=False)) if listed else {}
        columns |= by_role
        given = list(filter(None, columns.values()))
        if len(listed) > len(order) or len(set(given)) < len(given) or "" in map(columns.get, {order[0], "item"}):
            raise InputError(
                f"{option} takes different columns, as {','.join(order).upper()} or by role, as in item=NAME; "
                f"the roles are {', '.join(dict.fromkeys([*order, *more]))}"
            )
        return cls(option, order, columns)

    def header_names(self, first: Role, second: Role) -> HeaderNames:
        def of(role: Role) -> set[str]:
            named = plain(self.columns.get(role.name, ""))
            return role.usual_names | ({named} if named and not named.isdigit() else set())

        return HeaderNames(of(first), of(second))

    def preferring(self, sheet: Sheet, columns: Mapping[str, str]) -> Self:
        """With those of another file's columns that this sheet has too."""
        usable = {role: name for role, name in columns.items() if not name or _find(sheet, name) is not None}
        return replace(self, columns=usable | dict(self.columns))

    def column(self, sheet: Sheet, role: str) -> int | None:
        if not (name := self.columns.get(role)):
            return None
        if (column := _find(sheet, name)) is None:
            numbers = [str(number + 1) for number in range(sheet.width)]
            raise unknown(f"{sheet.source} column", name, sheet.header or numbers)
        return column

    def find(self, sheet: Sheet, role: Role) -> int | None:
        """The column that the user named, else the one that plainly has this role, else None."""
        if role.name in self.columns:
            return self.column(sheet, role.name)
        columns = role.candidates(sheet, [self.column(sheet, other) for other in self.columns])
        if len(columns) < 2:
            return columns[0] if columns else None
        if (column := role.choose(sheet, columns)) is None:
            raise self.which(sheet, role.name, columns)
        return column

    def which(self, sheet: Sheet, role: str, columns: Sequence[int]) -> InputError:
        ways = " or ".join(self.advice(sheet, **{role: column}) for column in columns[:4])
        return InputError(f"{sheet.source}: {shown(sheet, columns[:4])} could each be the {role}; say {ways}")

    def ask(self, sheet: Sheet, question: str, *roles: str) -> InputError:
        """Show the columns, and the form of the option that gives them these roles."""
        if sheet.header is None:
            form = f"number them, as in {self.option} {','.join(self.order).upper()}"
            form += " (leave out what it lacks; N- is column N and all after it)" * (len(self.order) > 2)
        else:
            form = (
                f"name {'them' if len(roles) > 1 else 'it'}, as in {self.advice(sheet, **dict.fromkeys(roles, 'NAME'))}"
            )
        return InputError(f"{sheet.source}: {question} It has {shown(sheet, range(sheet.width))}; {form}")

    def advice(self, sheet: Sheet, **roles: int | str | None) -> str:
        """The option as it would have to read to give these roles these columns, ready to paste."""
        columns = dict(self.columns) | {role: _spelling(sheet, column) for role, column in roles.items()}
        if sheet.header is None and set(self.order[:2]) <= columns.keys() <= set(self.order):
            text = ",".join(columns.get(role, "") for role in self.order).rstrip(",")
        else:
            text = ",".join(f"{role}={name}" for role, name in columns.items() if role != name or role in roles)
        return f"{self.option} {shlex.quote(text)}"


def describe(sheet: Sheet, roles: Mapping[str, int | None]) -> str:
    found = ", ".join(f"{role}={sheet.name(column)}" for role, column in roles.items() if column is not None)
    return f"{sheet.layout}; {found}"


def shown(sheet: Sheet, columns: Sequence[int]) -> str:
    """The columns, with a sample value each."""
    samples = {column: [*cells.sample(sheet, column), ""][0][:30] for column in columns[:MOST_SHOWN]}
    listed = ", ".join(f"{sheet.name(column)} (such as {cell!r})" for column, cell in samples.items())
    more = f" and {len(columns) - len(samples):,} more" * (len(columns) > len(samples))
    return f"the column{'s' * (len(columns) > 1)} {listed}{more}"


def _find(sheet: Sheet, name: str) -> int | None:
    if sheet.header and name in sheet.header:
        return sheet.header.index(name)
    if name.isdecimal():
        return int(name) - 1 if 0 < int(name) <= sheet.width else None
    return next(iter(sheet.named([plain(name)])), None) if plain(name) else None


def _spelling(sheet: Sheet, column: int | str | None) -> str:
    if not isinstance(column, int):
        return column or ""
    name = sheet.header[column] if sheet.header else ""
    return name if name and "," not in name and (sheet.header or []).count(name) == 1 else str(column + 1)

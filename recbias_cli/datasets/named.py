"""The named data sets: where each comes from and how its files are laid out."""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbias_cli.data.dataset import Attributes, Dataset
from recbias_cli.data.filters import keep_active, sample_users
from recbias_cli.data.ratings import Ratings
from recbias_cli.datasets.archives import Archive, MissingData, Store
from recbias_cli.datasets.synthetic import Synthetic
from recbias_cli.messages import InputError
from recbias_cli.numerics import stream
from recbias_cli.reading import cells
from recbias_cli.reading import items as item_files
from recbias_cli.reading.columns import ITEM, USER
from recbias_cli.reading.delimited import decode, read_delimited
from recbias_cli.reading.interactions import Reading, log_from, read_log
from recbias_cli.reading.items import Items
from recbias_cli.reading.log_columns import parse_columns
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.sources import unpack

MOVIELENS_TERMS = (
    "MovieLens is for research, and may not be redistributed or used commercially without GroupLens's permission. "
    "Cite Harper and Konstan 2015, 'The MovieLens Datasets: History and Context', ACM TiiS 5(4)."
)


def _movielens(name: str, checksum: str, folder: str | None = None) -> Archive:
    url = f"https://files.grouplens.org/datasets/movielens/{name}.zip"
    return Archive(url, (folder or name, name), f"sha256:{checksum}", MOVIELENS_TERMS)


ML100K = _movielens("ml-100k", "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229")
ML1M = _movielens("ml-1m", "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20")
ML10M = _movielens("ml-10m", "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862", "ml-10M100K")
ML25M = _movielens("ml-25m", "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa")
ML_SMALL = _movielens("ml-latest-small", "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436")
PLOTS = Archive(
    "https://raw.githubusercontent.com/lukaslerche/recommender101/1fd24a69e1c7bc6271b893932aef3a2aa99dd1d2"
    "/data/movielens/MovieLens10MContentDescriptions.zip",
    ("", "ml-10M100K", "ml-10m", "ml-10m-parts"),
    "sha256:f8f28abcb1d3b545109e79de5b21a82e2dd797617c026f284779c6c3ee8ff55a",
    "The plots come with Recommender101. Cite Jannach, Lerche, Kamehkhosh and Jugovac 2015, UMUAI 25(5).",
)
EPINIONS = Archive(
    "https://static.preferred.ai/cornac/datasets/epinions/ratings_data.zip",
    ("epinions", ""),
    "sha256:6da14f79369cf882911a271efd5f4575bc4292d0497ccf3190b6421a6d198e42",
    "Epinions was collected for research. Cite Massa and Avesani 2007, 'Trust-aware recommender systems', RecSys.",
    inner="ratings_data.txt",
    other_names=("ratings_data.txt.bz2",),
)
LASTFM = Archive(
    "https://files.grouplens.org/datasets/hetrec2011/hetrec2011-lastfm-2k.zip",
    ("lastfm-2k", "hetrec2011-lastfm-2k"),
    "md5:296d61afe4e8632b173fc2dd3be20ce2",
    "The Last.fm data is for non-commercial use. Credit Last.fm (http://www.lastfm.com) and HetRec 2011.",
)
PLOT_FILE = "MovieLens10MContentDescriptions.txt"
RATED = Reading("1,2,3,4", "ratings")
LOG_HEADER = parse_columns("", None).header_names(USER, ITEM)
MOVIE_HEADER = ["item", "title", "genres"]
Files = list[tuple[Archive, str]]


@dataclass(frozen=True)
class NamedDataset:
    """A data set that recbias can download (`files`) or that the user must bring (`brought`)."""

    about: str
    read: Callable[..., Dataset | Ratings]  # takes the content of each of `files`, or the list of own paths
    files: Files = field(default_factory=list)
    brought: tuple[str, ...] = ()  # patterns, of which one must match
    folders: tuple[str, ...] = ()
    users: tuple[Archive, str] | None = None  # MovieLens 1M's file of them
    caveat: str = ""  # follows its name wherever results are shown
    stands_in_for: str | None = None  # the data set whose published values it is compared with
    origin: str = ""  # where the user can get them
    published: dict[str, float] = field(default_factory=dict)  # the statistics that a reconstruction aims at

    def at_hand(self, store: Store) -> bool:
        return bool(self._brought_files(store)) if self.brought else all(store.locate(*file) for file in self.files)

    def load(self, name: str, store: Store) -> Dataset:
        try:
            data = self._read(name, store)
        except MissingData as error:
            if stand_in := next((key for key, other in DATASETS.items() if other.stands_in_for == name), None):
                raise MissingData(f"{error}. The data set {stand_in} can stand in for it (make stand-ins)") from None
            raise
        dataset = data if isinstance(data, Dataset) else Dataset(name, data)
        if self.users and store.locate(*self.users):
            with suppress(InputError):  # a folder that is enough for the ratings need not have it
                dataset = replace(dataset, user_columns=(_read_users(store.read(*self.users)),))
        return replace(
            dataset, name=name + (f" (a stand-in for {self.stands_in_for})" if self.stands_in_for else self.caveat)
        )

    def _read(self, name: str, store: Store) -> Dataset | Ratings:
        if self.brought:
            if not (paths := self._brought_files(store)):
                raise MissingData(
                    f"{name} cannot be downloaded: get it from {self.origin}, and put {' or '.join(self.brought)} into "
                    f"{store.folders[0] / self.folders[0]} (--data-dir); the data set 'demo' needs no files"
                )
            return self.read(paths)
        try:
            return self.read(*[store.read(*file) for file in self.files])
        except MissingData as error:
            missing = dict.fromkeys(archive for archive, member in self.files if not store.locate(archive, member))
            raise MissingData(f"{name}: {error}; {store.advice(*missing)}") from None

    def _brought_files(self, store: Store) -> list[Path]:
        return next(filter(None, (store.search((*self.folders, ""), pattern) for pattern in self.brought)), [])


def _ratings(name: str, raw: bytes, reading: Reading = RATED) -> Ratings:
    return _from_sheet(read_delimited(name, raw, LOG_HEADER), reading)


def _from_sheet(sheet: Sheet, reading: Reading) -> Ratings:
    return log_from(sheet, parse_columns("--columns", reading.columns), reading).log


def _described(data: Ratings, name: str, raw: bytes, header: list[str] | None = None) -> Dataset:
    told = item_files.parse_columns("1,2")
    sheet = read_delimited(name, raw, told.header_names(item_files.KEY, item_files.ABOUT))
    items = item_files.items_from(replace(sheet, header=sheet.header or header), told, data.item_ids)
    return Dataset(name, items.describe(data), (items.attributes,))


def _read_users(raw: bytes) -> Attributes:
    ids, *columns = np.array([record[:5] for record in _records("users.dat", raw, "::", 5)], dtype=object).T
    return Attributes(ids, dict(zip(("gender", "age", "occupation", "zip"), columns, strict=True)))


def _records(name: str, raw: bytes, separator: str, fields: int) -> list[list[str]]:
    """The lines of a file with a fixed layout and no quoting."""
    records = [
        line.rstrip("\r").split(separator) for line in (decode(raw).unicode_markup or "").split("\n") if line.strip()
    ]
    if not records or min(map(len, records)) < fields:
        raise InputError(f"{name} is damaged: each line should have {fields} fields; delete it and try again")
    return records


def _items(source: str, described: list[tuple[str, str, str]]) -> Items:
    return Items(source, *np.array(described, dtype=object).T)


def _read_movielens(ratings: bytes, movies: bytes, ending: str) -> Dataset:
    return _described(_ratings(f"ratings.{ending}", ratings), f"movies.{ending}", movies, MOVIE_HEADER)


def _read_ml100k(ratings: bytes, movies: bytes, genres: bytes) -> Dataset:
    names = [record[0] for record in _records("u.genre", genres, "|", 2)]
    described = [
        (movie[0], movie[1], " ".join(name for name, flag in zip(names, movie[5:], strict=False) if flag == "1"))
        for movie in _records("u.item", movies, "|", 5)
    ]
    items = _items("u.item", described)
    columns = Attributes(
        items.ids, {"genres": np.array([text.replace(" ", "|") for *_, text in described], dtype=object)}
    )
    return Dataset("ml100k", items.describe(_ratings("u.data", ratings)), (columns,))


def _read_ml400k(ratings: bytes, plots: bytes) -> Ratings:
    """MovieLens's ratings of the movies with a plot, in whole stars, for a fixed sample of 5,000 users."""

    def text(markup: str) -> str:
        return html.unescape(re.sub(r"&(x[0-9A-Fa-f]+;)", r"&#\1", re.sub(r"<[^>]*>", " ", markup)))

    movies = _records(PLOT_FILE, plots, "#", 5)
    items = _items(PLOT_FILE, [(movie[0], text(movie[1]), text(f"{movie[2]} {movie[3]}")) for movie in movies])
    data = _ratings("ratings.dat", ratings)
    data = data.select(np.isin(data.item_ids, items.ids)[data.items]).compact()
    data = replace(data, values=np.ceil(data.values), levels=np.arange(1.0, 6))
    return items.describe(keep_active(sample_users(data, 5000, stream(0, "ml400k")), 10, 10))


def _read_lastfm(plays: bytes, artists: bytes) -> Dataset:
    return _described(_ratings("user_artists.dat", plays, Reading(feedback="implicit")), "artists.dat", artists)


def _read_bookcrossing(paths: list[Path]) -> Ratings:
    return _ratings(*unpack(paths[0]), Reading(feedback="ratings", zeros="drop"))


def _read_yahoo(paths: list[Path]) -> Ratings:
    """Its training and test files together, on the scale from 1 to 13."""
    return _ratings("yahoo-movies", b"\n".join(unpack(path)[1] for path in paths), Reading("1,2,3", "ratings"))


def _read_movietweetings(paths: list[Path]) -> Dataset | Ratings:
    """Its scale starts at 0. The genres are the text, if the file of movies lies beside the ratings."""
    data = _ratings(*unpack(paths[0]), replace(RATED, zeros="keep"))
    movies = min(paths[0].parent.glob("movies.dat*"), default=None)
    return _described(data, *unpack(movies), MOVIE_HEADER) if movies else data


def _read_brought(paths: list[Path], reading: Reading) -> Ratings:
    return read_log(paths[0], reading).log


def _research_split(name: str, about: str, origin: str) -> dict[str, NamedDataset]:
    """A training and a test part, each with a user and their items on every line."""
    read = partial(_read_brought, reading=Reading(feedback="implicit"))
    parts = {name: (f"{about}: the training part", "train"), f"{name}-test": ("Its test part", "test")}
    return {
        key: NamedDataset(words, read, brought=(f"{name}/{part}.txt*",), folders=("",), origin=origin)
        for key, (words, part) in parts.items()
    }


def _read_netflix(paths: list[Path]) -> Ratings:
    """A line `MovieID:` starts each movie's `user,rating,date` lines."""
    sheets = []
    for path in paths:
        _, *parts = re.split(rb"(?m)^(\d+):\r?\n", unpack(path)[1])
        if not parts:
            raise InputError(f"{path} has no line like '1:' that names a movie")
        movies = zip(parts[::2], parts[1::2], strict=True)
        rows = b"".join(b"%s,%s\n" % (movie, lines.strip().replace(b"\n", b"\n%s," % movie)) for movie, lines in movies)
        sheets.append(read_delimited(path.name, b"item,user,rating,date\n" + rows, LOG_HEADER))
    columns = [
        pa.chunked_array([chunk for sheet in sheets for chunk in cells.as_text(sheet, column).chunks])
        for column in range(4)
    ]
    lines = np.concatenate([sheet.lines for sheet in sheets])
    return _from_sheet(
        Sheet("netflix", "Netflix Prize layout", sheets[0].header, columns, lines, len(lines)), Reading(None, "ratings")
    )


def _movies(about: str, archive: Archive, ending: str) -> NamedDataset:
    files = [(archive, f"ratings.{ending}"), (archive, f"movies.{ending}")]
    return NamedDataset(about, partial(_read_movielens, ending=ending), files)


DATASETS = {
    "demo": NamedDataset("Synthetic, in the shape of ml400k", lambda: Synthetic().dataset(), caveat=" (synthetic)"),
    "ml400k": NamedDataset(
        "A reconstruction of the 2015 paper's sample of ml10m, with plots",
        _read_ml400k,
        [(ML10M, "ratings.dat"), (PLOTS, PLOT_FILE)],
        caveat=" (a reconstruction)",
        published={
            "users": 4896,
            "items": 963,
            "ratings": 404_205,
            "density": 0.086,
            "mean_rating": 3.8,
            "gini_binned": 0.49,
        },
    ),
    "ml1m-plots": NamedDataset(
        "The recipe of ml400k on ml1m's ratings",
        _read_ml400k,
        [(ML1M, "ratings.dat"), (PLOTS, PLOT_FILE)],
        stands_in_for="ml400k",
    ),
    "ml100k": NamedDataset(
        "MovieLens 100k", _read_ml100k, [(ML100K, name) for name in ("u.data", "u.item", "u.genre")]
    ),
    "ml1m": replace(_movies("MovieLens 1M", ML1M, "dat"), users=(ML1M, "users.dat")),
    "ml10m": _movies("MovieLens 10M, half stars", ML10M, "dat"),
    "ml25m": _movies("MovieLens 25M, half stars", ML25M, "csv"),
    "ml-small": _movies("MovieLens latest-small, half stars", ML_SMALL, "csv"),
    "epinions": NamedDataset(
        "Epinions product ratings",
        partial(_ratings, "ratings_data.txt", reading=Reading("1,2,3", "ratings")),
        [(EPINIONS, "ratings_data.txt")],
    ),
    "lastfm": NamedDataset(
        "Last.fm play counts (HetRec 2011)", _read_lastfm, [(LASTFM, "user_artists.dat"), (LASTFM, "artists.dat")]
    ),
    "bookcrossing": NamedDataset(
        "BookCrossing, ratings from 1 to 10",
        _read_bookcrossing,
        brought=("BX-Book-Ratings.csv",),
        folders=("bookcrossing",),
        origin="https://grouplens.org/datasets/book-crossing/ (BX-CSV-Dump.zip)",
    ),
    "yahoo-movies": NamedDataset(
        "Yahoo! Movies, ratings from 1 to 13",
        _read_yahoo,
        brought=("ydata-ymovies-user-movie-ratings-*-v1_0.txt",),
        folders=("yahoo-movies",),
        origin="Yahoo's Webscope programme (data set R4, under a signed agreement; its site may be closed)",
    ),
    "bookcrossing-subset": NamedDataset(
        "BookCrossing as filtered by Naghiaei et al. 2022",
        partial(_read_brought, reading=Reading("1,2,3", "ratings")),
        brought=("bookcrossing-subset/ratings.*",),
        folders=("",),
        origin="the code of Naghiaei et al. 2022, 'The Unfairness of Popularity Bias in Book Recommendation'",
        stands_in_for="bookcrossing",
    ),
    "movietweetings": NamedDataset(
        "MovieTweetings (Dooms et al. 2013), ratings from 0 to 10",
        _read_movietweetings,
        brought=("movietweetings/ratings.dat*",),
        folders=("",),
        origin="https://github.com/sidooms/MovieTweetings (the folder snapshots/100K, under the MIT licence)",
        stands_in_for="yahoo-movies",
    ),
    "yahoo-movies-subset": NamedDataset(
        "Yahoo! Movies as filtered by SisInf Lab, ratings from 1 to 5",
        partial(_read_brought, reading=Reading("1,2,3", "ratings")),
        brought=("yahoo-movies-subset/ratings.*",),
        folders=("",),
        origin="SisInf Lab's repositories, if you have signed the agreement of Yahoo's Webscope programme",
        stands_in_for="yahoo-movies",
    ),
    **_research_split("gowalla", "Gowalla, as split by He et al. 2020", "the code of LightGCN (He et al. 2020)"),
    **_research_split("adressa", "Adressa, as split by Wei et al. 2021", "the code of MACR (Wei et al. 2021)"),
    "netflix": NamedDataset(
        "The Netflix Prize data",
        _read_netflix,
        brought=("combined_data_*.txt", "training_set/mv_*.txt"),
        folders=("netflix",),
        origin="https://www.kaggle.com/datasets/netflix-inc/netflix-prize-data",
    ),
}

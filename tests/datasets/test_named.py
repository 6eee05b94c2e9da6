"""Downloads are tried against a loopback server that holds synthetic miniatures in the publishers' layouts."""

import hashlib
import ssl
import threading
import zipfile
from dataclasses import replace
from datetime import datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
import trustme

from recbias_cli.datasets.archives import MissingData, Store
from recbias_cli.datasets.named import DATASETS
from recbias_cli.metrics.concentration import binned_gini
from recbias_cli.metrics.shown import Protocol
from tests.support import SMALL, triples

HALF_STARS = "".join(
    f"{user}::{item}::{value - 0.5 * (int(user) % 2)}::9{user}\n" for user, item, value in triples(SMALL)
)
PLOTS = "".join(
    f"{item}#It&x27;s {item}#Drama#<p>Plot&x27;s {text}</p>#Some Actor\r\n"
    for item, text in enumerate(SMALL.texts[:100], 1)
)
CSV = {
    "x/ratings.csv": "userId,movieId,rating,timestamp\n1,1,3.5,9\n1,2,5,8\n",
    "x/movies.csv": 'movieId,title,genres\n1,"A, The",War\n2,B,Drama\n',
}
MINIATURES = {
    "ml-10m.zip": {"ml-10M100K/ratings.dat": HALF_STARS, "ml-10M100K/movies.dat": "1::Café::Drama\n2::B::War\n"},
    "MovieLens10MContentDescriptions.zip": {"MovieLens10MContentDescriptions.txt": PLOTS},
    "ml-1m.zip": {
        "ml-1m/ratings.dat": "1::1::5::9\n1::2::3::8\n",
        "ml-1m/movies.dat": "1::Café::Drama\n2::B::War\n".encode("latin-1"),
    },
    "ml-100k.zip": {
        "ml-100k/u.data": "1\t1\t5\t9\n1\t2\t3\t8\n",
        "ml-100k/u.item": "1|A||||0|1\n2|B||||1|0\n",
        "ml-100k/u.genre": "War|0\nDrama|1\n",
    },
    "ml-25m.zip": CSV,
    "ml-latest-small.zip": CSV,
    "ratings_data.zip": {"ratings_data.txt": "1 1 5\n1 2 3\n"},
    "hetrec2011-lastfm-2k.zip": {
        "user_artists.dat": "userID\tartistID\tweight\n1\t1\t5\n1\t2\t3\n",
        "artists.dat": "id\tname\n1\tA\n2\tB\n",
    },
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the miniatures and makes recbias expect their checksums. Yields the paths that were asked for."""
    served, asked = tmp_path / "served", []
    served.mkdir()
    for name, members in MINIATURES.items():
        with zipfile.ZipFile(served / name, "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content)

    def expecting(archive):
        name = archive.names[0]
        content = MINIATURES[name][archive.inner].encode() if archive.inner else (served / name).read_bytes()
        return replace(archive, checksum=f"sha256:{hashlib.sha256(content).hexdigest()}")

    for name, named in DATASETS.items():
        monkeypatch.setitem(
            DATASETS, name, replace(named, files=[(expecting(one), member) for one, member in named.files])
        )

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if (busy := served / "busy").exists():
                busy.unlink()
                self.send_error(503)
            else:
                super().do_GET()

        def log_message(self, *arguments):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("RECBIAS_MIRROR", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield asked
        http.shutdown()


@pytest.mark.parametrize("name", [name for name, named in DATASETS.items() if named.files and not named.stands_in_for])
def test_a_data_set_is_downloaded_once_with_its_terms(server, name, caplog):
    data, downloads = DATASETS[name].load(name, Store("data")).log, len(server)
    assert len(data) >= 2
    assert DATASETS[name].files[0][0].terms in caplog.text
    assert DATASETS[name].load(name, Store("data")).log.digest == data.digest
    assert len(server) == downloads > 0


def test_ml400k_from_its_two_sources_to_the_tables(server, recbias):
    output = recbias("accuracy", "--dataset", "ml400k", "--folds", 2, "--jobs", 1).stdout
    assert "a reconstruction" in output and "404205" in output
    assert len(pd.read_csv("results/ml400k/table04_accuracy.csv")) == 17
    data = DATASETS["ml400k"].load("ml400k", Store("data")).log
    assert set(triples(data)) < set(triples(SMALL))  # half stars went back up
    assert max(map(int, data.item_ids)) <= 100
    assert min(data.profile_sizes.min(), data.popularity.min()) >= 10
    assert data.titles[0].startswith("It's") and "Plot's" in data.texts[0]
    assert "Actor" not in data.texts[0] and "<p>" not in data.texts[0]


@pytest.mark.parametrize(("name", "archive"), [("ml1m", "ml-1m.zip"), ("epinions", "ratings_data.zip")])
def test_a_corrupt_download_is_refused_and_not_kept(server, recbias, name, archive):
    Path("served", archive).write_bytes(b"<html>Sign in</html>")
    assert "checksum" in recbias("stats", "--dataset", name, status=2).stderr
    assert not list(Path("data").iterdir())


def test_a_download_is_tried_again(server, monkeypatch):
    monkeypatch.setattr("recbias_cli.datasets.archives.RETRIES", 1)
    Path("served/busy").touch()
    assert len(DATASETS["ml1m"].load("ml1m", Store("data")).log) == 2
    assert not Path("served/busy").exists()


def test_an_expired_certificate_is_named_and_not_accepted(recbias, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", not_after=datetime(2020, 1, 1)).configure_cert(context)
    authority.cert_pem.write_to_path("authority.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as https:
        https.socket = context.wrap_socket(https.socket, server_side=True)
        threading.Thread(target=https.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("RECBIAS_MIRROR", f"https://127.0.0.1:{https.server_port}")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", "authority.pem")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        error = recbias("stats", "--dataset", "ml1m", status=2).stderr
        https.shutdown()
    assert "certificate has expired" in error and "RECBIAS_MIRROR" in error


def test_a_read_only_data_folder_sends_downloads_to_the_users_own(server, monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / "own")
    Path("data").mkdir(mode=0o555)
    DATASETS["ml1m"].load("ml1m", Store("data"))
    assert [path.name for path in Path("own").iterdir()] == ["ml-1m.zip"]


def test_without_a_network_it_says_what_to_put_where(recbias, tmp_path):
    [*_, line] = recbias("accuracy", "--dataset", "ml400k", status=2).stderr.splitlines()
    for part in ("movielens/ml-10m.zip", "MovieLens10MContentDescriptions.zip", str(tmp_path / "data"), "demo"):
        assert part in line


@pytest.mark.parametrize(
    ("name", "files"),
    [
        (
            "bookcrossing",
            {"BX-Book-Ratings.csv": '"User-ID";"ISBN";"Book-Rating"\n"7";"1";"5"\n"7";"9";"0"\n"8";"2";"3"\n'},
        ),
        (
            "yahoo-movies",
            {
                f"ydata-ymovies-user-movie-ratings-{part}-v1_0.txt": row
                for part, row in (("train", "7\t1\t5\t2\n"), ("test", "8\t2\t3\t1\n"))
            },
        ),
        ("netflix", {"combined_data_1.txt": "1:\n7,5,2005-01-01\n2:\n8,3,2005-01-02\n"}),
        ("netflix", {"training_set/mv_1.txt": "1:\n7,5,2005-01-01\n", "training_set/mv_2.txt": "2:\n8,3,2005-01-02\n"}),
    ],
)
def test_data_sets_that_the_user_brings(name, files):
    with pytest.raises(MissingData, match=r"cannot be downloaded: get it from \w"):
        DATASETS[name].load(name, Store("data"))
    for file, content in files.items():
        Path("data", name, file).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name, file).write_text(content)
    assert triples(DATASETS[name].load(name, Store("data")).log) == [("7", "1", 5), ("8", "2", 3)]


def test_movietweetings_keeps_its_ratings_of_0_and_takes_the_genres_if_they_are_there():
    folder = Path("data/movietweetings")
    folder.mkdir(parents=True)
    (folder / "ratings.dat").write_text("7::0012::0::1365000000\n8::0034::10::1365000001\n")
    data = DATASETS["movietweetings"].load("movietweetings", Store("data"))
    assert data.name == "movietweetings (a stand-in for yahoo-movies)"
    assert triples(data.log) == [("7", "0012", 0), ("8", "0034", 10)]
    (folder / "movies.dat").write_text("0012::Café (1930)::Drama|War\n0034::B (1958)::\n", encoding="utf-8")
    assert list(DATASETS["movietweetings"].load("movietweetings", Store("data")).log.texts) == ["Drama|War", ""]


def test_the_synthetic_demo_has_the_shape_of_table_3():
    data = DATASETS["demo"].load("demo", Store()).log
    assert (data.n_users, data.n_items) == (4896, 963)
    assert (len(data), data.mean) == pytest.approx((404_205, 3.8), rel=0.01)
    assert binned_gini(data.popularity, Protocol()) == pytest.approx(0.49, abs=0.01)

"""The collection's archives, and their download from a server on loopback."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from krylovgpu import InputError
from krylovgpu.io import fetch_suitesparse, read_matrix, read_system, read_vector, suitesparse
from tests.io.support import MATRIX, RHS, accepted_cuts, assert_matrix, refusal, saved, tar, write

A_FILE = saved(scipy.io.mmwrite, sp.coo_array(MATRIX))
B_FILE = saved(scipy.io.mmwrite, RHS[:, None])
MEMBERS = {
    "my_b/my_b_x.mtx": saved(scipy.io.mmwrite, np.ones((3, 1))),
    "my_b/my_b_b.mtx": B_FILE,
    "my_b/._my_b.mtx": b"\0\5",
    "my_b/my_b.mtx": A_FILE,
    "my_b/my_b_notes.txt": b"text",
}
ARCHIVE = tar(MEMBERS)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_an_archive_holds_a_system(tmp_path, mode):
    A, b = read_system(path := write(tmp_path, tar(MEMBERS, mode)))
    assert_matrix(A, MATRIX)
    assert b.tolist() == read_vector(path).tolist() == RHS.tolist()
    assert list(tmp_path.iterdir()) == [path]


def test_an_archive_in_rutherford_boeing_form(tmp_path):
    scipy.io.hb_write(tmp_path / "a.rb", sp.csc_array(MATRIX))
    A, b = read_system(write(tmp_path, tar({"a/a.rb": (tmp_path / "a.rb").read_bytes()})))
    assert_matrix(A, MATRIX)
    assert b is None


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"a.mtx": A_FILE, "other.mtx": A_FILE}, "holds both a.mtx and other.mtx"),
        ({"notes.txt": b"text"}, "holds no Matrix Market"),
        ({"a/a.mtx": A_FILE.replace(b"4.5", b"4,5")}, "a/a.mtx, line 4: '4,5' has a comma"),
        ({"a.mtx": A_FILE.replace(b"4 3 6", b"4 3 900")}, "more than the file can hold"),
        ({"a.mtx": A_FILE, "a_b.mtx": B_FILE[:-5]}, "a_b.mtx: the file ends after 3 of the 4"),
        ({"a.mtx": tar(MEMBERS, "w")}, "an archive within an archive"),
    ],
)
def test_a_faulty_archive(tmp_path, members, cause):
    assert cause in refusal(write(tmp_path, tar(members)))


def test_every_cut_is_refused(tmp_path):
    assert accepted_cuts(tmp_path, ARCHIVE) == []
    # Without gzip's checksum, the end mark is all that shows a lost right-hand side.
    plain = tar({"a.mtx": A_FILE, "a_b.mtx": B_FILE}, "w")
    assert accepted_cuts(tmp_path, plain[:2049], step=32) == []


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body, headers = self.server.answers.get(self.path, (404, b"", {}))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """Every test here points at this server, so that none can reach the real collection."""
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.answers, server.requests = {"/MM/HB/a.tar.gz": (200, ARCHIVE, {})}, []
        address = f"http://127.0.0.1:{server.server_port}/MM/"
        monkeypatch.setenv("KRYLOVGPU_SUITESPARSE_URL", address)
        monkeypatch.setenv("KRYLOVGPU_CACHE", str(tmp_path / "my caché"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=server.serve_forever, args=[0.005])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_matrix_is_downloaded_once(mirror, tmp_path, capfd):
    path = fetch_suitesparse("HB/a")
    assert path == fetch_suitesparse("HB/a") == tmp_path / "my caché/suitesparse/HB/a.tar.gz"
    assert mirror.requests == ["/MM/HB/a.tar.gz"]
    assert_matrix(read_matrix(path), MATRIX)
    assert capfd.readouterr() == ("", "")


def test_a_redirect_and_a_server_that_calls_gzip_an_encoding(mirror):
    mirror.answers["/MM/HB/b.tar.gz"] = (302, b"", {"Location": "/moved"})
    mirror.answers["/moved"] = (200, ARCHIVE, {"Content-Encoding": "gzip"})
    assert_matrix(read_matrix(fetch_suitesparse("HB/b")), MATRIX)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((404, b"", {}), "no such matrix"),
        ((503, b"", {}), "503"),
        ((200, ARCHIVE[:-9], {"Content-Length": len(ARCHIVE)}), "failed"),
        ((200, ARCHIVE[:-3], {}), "not a whole matrix archive"),
        ((200, b"", {}), "not a whole matrix archive"),
        ((200, b"<html>Sign in</html>", {}), "not a whole matrix archive"),
        ((200, gzip.compress(A_FILE), {}), "not a whole matrix archive"),
        ((200, tar({"notes.txt": b"text"}), {}), "holds no Matrix Market"),
    ],
)
def test_a_failed_download_leaves_nothing(mirror, tmp_path, answer, cause):
    mirror.answers["/MM/HB/b.tar.gz"] = answer
    with pytest.raises(InputError, match=f"^HB/b: the download from http://127.*{cause}"):
        fetch_suitesparse("HB/b")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
    mirror.answers["/MM/HB/b.tar.gz"] = (200, ARCHIVE, {})
    assert fetch_suitesparse("HB/b").read_bytes() == ARCHIVE


def test_a_server_that_never_answers(mirror, monkeypatch):
    monkeypatch.setattr(suitesparse, "_SILENT_SECONDS", 0.05)
    mirror.shutdown()
    with pytest.raises(InputError, match="timed out"):
        fetch_suitesparse("HB/a")


def test_unusable_settings(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("KRYLOVGPU_SUITESPARSE_URL", "no scheme")
    with pytest.raises(InputError, match="the download from no scheme/HB/a"):
        fetch_suitesparse("HB/a")
    monkeypatch.setenv("KRYLOVGPU_CACHE", str(write(tmp_path, "a file")))
    with pytest.raises(InputError, match="set KRYLOVGPU_CACHE to another folder"):
        fetch_suitesparse("HB/a")


def test_names(mirror):
    for name in ("HB/1138_bus", "Schenk_AFE/af_shell3", "DIMACS10/coAuthors-x", "Norris/fv1.5"):
        suitesparse.check_name(name)
    for name in ("bcsstk17", "HB/", "HB/a/b", "../a", "HB/..", "HB\\a", "HB/a b", "HB/a\n", "", 7):
        for call in (suitesparse.check_name, fetch_suitesparse):
            with pytest.raises(InputError, match="as in 'HB/bcsstk17'"):
                call(name)
    assert mirror.requests == []

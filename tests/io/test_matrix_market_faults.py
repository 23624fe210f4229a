"""What `read_matrix` refuses, and what it says."""

import gzip

import pytest

from krylovgpu import InputError
from krylovgpu.io import limits, read_matrix
from krylovgpu.io.matrix_market import fast
from tests.io import support as file_support

BANNER = "%%MatrixMarket matrix "
GENERAL = BANNER + "coordinate real general\n"


@pytest.fixture
def refusal(tmp_path):
    return lambda content: file_support.refusal(file_support.write(tmp_path, content, "a.mtx"))


NOT_NUMBERS = "nan NaN(1) -inf Infinity 1.#QNAN NA 1e999 1.5-100 1.2.3 1e 1e+ 0x10 1_0 - . 2\0 1/2"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((f"2 2 {word}", "not a finite number") for word in NOT_NUMBERS.split()),
        ("2 2 1,5", "comma"),
        ("2,2,1", "comma"),
        ("2 2", "(row, column, value)"),
        ("2 2.5", "(row, column, value)"),
        ("2 2 1 0", "(row, column, value)"),
        ("2 1.5 1", "column index 1.5 is not a whole number"),
        ("0 1 1", "indices start at 1"),
        ("1 -1 1", "indices start at 1"),
        ("3 1 1", "row index 3 is beyond the 2 rows"),
        ("1 4294967297 1", "beyond the 2 columns"),
    ],
)
def test_a_faulty_entry(refusal, line, cause):
    message = refusal(f"{GENERAL}% comment\n2 2 2\n1 1 1\n{line}\n")
    assert message.startswith(", line 5: ")
    assert cause in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("coordinate real\n2 2 2\n1 1 4\n2 1 -1", "its banner states no symmetry"),
        ("coordinate real\n2 2 1\n1 2 -1", "its banner states no symmetry"),
        ("coordinate real general symmetric\n1 1 0", "says both 'general' and 'symmetric'"),
        ("coordinate real skew symmetric\n1 1 0", "line 1: unknown symmetry 'skew'"),
        ("array real\n2 2\n1\n2\n3", "ends after 3 of the 4 entries"),
        ("array real general\n2\n1\n2\n3\n4", "line 5: more entries than the 2"),
        ("coordinate quaternion general\n1 1 0", "line 1: unknown field 'quaternion'"),
        ("coordinate pattern skew-symmetric\n1 1 0", "a pattern has no values"),
        ("array pattern general\n1 1", "line 1: a pattern has no values"),
        ("coordinate real general\n% nothing more\n", "ends before its size line"),
        ("coordinate real general\n2 2\n1 1 1", "line 2: the size line"),
        ("coordinate real general\n-2 2 1\n1 1 1", "line 2: the size line"),
        ("array real general\n1 1 1\n1", "line 2: the size line"),
        ("coordinate real symmetric\n2 3 0", "line 2: a symmetric matrix must be square"),
        ("coordinate real general\n2 2 2\n1 1 1\n", "ends after 1 of the 2 entries"),
        ("coordinate real general\n2 2 1\n1 1 1\n2 2 1", "line 4: more entries than the 1"),
        ("coordinate real general\n2 2 0\n1 1 1", "line 3: more entries than the 0"),
        ("array real general\n2 1\n1", "ends after 1 of the 2 entries"),
        ("array real symmetric\n2 2\n1\n2\n2\n1", "line 6: more entries than the 3"),
        ("array real general\n2 2\n1 2\n3 4", "line 3: the banner says 'array real'"),
        ("coordinate pattern general\n1 1 1\n1 1 5", "exactly (row, column)"),
        ("coordinate complex general\n1 1 1\n1 1 5", "real part, imaginary part"),
        ("coordinate real symmetric\n2 2 2\n1 2 5\n2 1 5", "(2, 1) and (1, 2) are both given"),
        ("coordinate real skew-symmetric\n2 2 1\n2 2 5", "entry (2, 2) is not zero"),
        ("coordinate real general\n9 9 1000000000\n1 1 1", "more than the file can hold"),
        ("array real general\n99999 99999\n1", "more than the file can hold"),
        ("coordinate real general\n2147483648 1 1\n1 1 1", "rows are more than the limit"),
        ("coordinate real general\n1 2147483648 1\n1 1 1", "columns are more than the limit"),
    ],
)
def test_a_faulty_file(refusal, text, cause):
    assert cause in refusal(BANNER + text)


@pytest.mark.parametrize(("last", "cause"), [("1 1 x", "'x' is not"), ("1 1 1", "more entries")])
def test_a_fault_after_many_blocks_and_all_the_entries(refusal, last, cause):
    message = refusal(f"{GENERAL}1 1 200000\n" + "1 1 1\n" * 200_000 + last)
    assert f"line 200003: {cause}" in message


def test_a_matrix_beyond_memory(refusal, monkeypatch):
    monkeypatch.setattr(limits, "_physical_memory", lambda: 8e9)
    assert "this computer has 8.0 GB" in refusal(f"{GENERAL}2000000000 2000000000 1\n1 1 1\n")


def test_a_damaged_gzip_stream(refusal):
    packed = gzip.compress((f"{GENERAL}1 1 200000\n" + "1 1 1\n" * 200_000).encode())
    for damaged in (packed[:5], packed[:-200], packed[:-1], packed[:-8] + bytes(8)):
        assert "gzip stream is truncated or damaged" in refusal(damaged)


def test_an_interrupt_is_not_swallowed(refusal, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(fast, "is_plain", interrupt)
    with pytest.raises(KeyboardInterrupt):
        refusal(f"{GENERAL}1 1 1\n1 1 1\n")


def test_nothing_to_read(refusal, tmp_path):
    assert "empty" in refusal("")
    assert "empty" in refusal(gzip.compress(b"\n"))
    for path, cause in [(tmp_path / "b.mtx", "b.mtx: No such"), (tmp_path, "folder"), (3, "int")]:
        with pytest.raises(InputError, match=cause):
            read_matrix(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<html>\n", "none of the formats that are read"),
        (GENERAL.encode("utf-16"), "saved as ASCII or UTF-8"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"BZh91AY", "only gzip"),
        ("A title\n" + GENERAL, "line 1: the Matrix Market banner must come first"),
    ],
)
def test_other_formats(refusal, content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize("form", ["1.250000e+{:02}", "-0.125D+{:02}", "3.1415{:02}"])
def test_every_cut_is_refused_where_the_values_are_written_alike(tmp_path, form):
    text = f"{GENERAL}4 4 4\n" + "".join(f"{i} {i} {form.format(i)}\n" for i in range(1, 5))
    assert file_support.accepted_cuts(tmp_path, text) == [len(text) - 1]
    assert file_support.accepted_cuts(tmp_path, gzip.compress(text.encode())) == []


def test_duplicates_that_overflow(refusal):
    assert "is inf" in refusal(f"{GENERAL}1 1 2\n1 1 1e308\n1 1 1e308\n")


def test_a_stray_byte_before_the_last_number(refusal):
    assert "line 3" in refusal(f"{GENERAL}1 1 1\n1 1 ".encode() + b"\xff5")

"""Tables in several files, and in many pieces."""

import datetime as dt
import gc
import gzip
import io
import os
import pickle
import random
import tempfile
import warnings

import polars as pl
import pytest

from lineal.runtime.errors import LinealWarning
from lineal.tables import delimited, header, parts
from lineal.tables.options import ReadOptions, TableError
from lineal.tables.parts import open_parts
from lineal.tables.read import Table, read_table

N = 120
HEAD = "n,x,kind\n"
ROWS = [f"{n},{n / 4},{'ab'[n % 2]}\n" for n in range(N)]
FRAME = pl.read_csv((HEAD + "".join(ROWS)).encode())


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(header, "_SAMPLE_ROWS", 20)


@pytest.fixture
def shrink(monkeypatch):
    def shrink(piece_bytes=2500):
        monkeypatch.setattr(parts, "PIECE_BYTES", piece_bytes)
        monkeypatch.setattr(parts, "SMALL_BYTES", piece_bytes)

    return shrink


def save(name, content):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    if isinstance(content, pl.DataFrame):
        content.write_parquet(name) if name.endswith(".parquet") else content.write_csv(name)
    else:
        with open(name, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    return name


def outcome(content, keep_empty=False):
    """The table or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
            table = Table(stream, ReadOptions(), keep_empty=keep_empty).typed().collect()
        except TableError as error:
            return str(error)
    return dict(table.schema), table.rows(), sorted(str(warning.message) for warning in caught)


def ending_in(usual, *last, separator=","):
    cells = [usual] * N + list(last)
    return f"n{separator}x\n" + "".join(f"{n}{separator}{cell}\n" for n, cell in enumerate(cells))


LATE = {
    "fraction": (ending_in("3", "3.5"), 3.0),
    "word": (ending_in("3", "oops"), "line 122 has 'oops'"),
    "words of a code": (ending_in("3", *["more"] * 30), "3"),
    "leading zero": (ending_in("70", "007"), "70"),
    "label": (ending_in("", "red"), None),
    "day": (ending_in("01/02/2024", "13/02/2024"), dt.date(2024, 2, 1)),
    "month": (ending_in("01/02/2024", "02/13/2024"), dt.date(2024, 1, 2)),
    "time": (ending_in("2024-01-02", "2024-01-02 10:30"), dt.datetime(2024, 1, 2)),
    "decimal comma": (ending_in("1,234", "1,5", separator=";"), 1.234),
    "thousands": (ending_in("1.234", "1.234.567", separator=";"), 1234),
    "other unit": (ending_in("5 km", "5 m"), "line 122 has '5 m'"),
    "commoner spelling": (ending_in("RED", *["red"] * (N + 1)), "red"),
    "accent": (ending_in("cafe", "très élevé à Hérault").encode("cp1252"), "cafe"),
    "quoted newlines": (ending_in('"a,\n""b""\nc"'), 'a, "b" c'),
    "inch": (ending_in('"a\nb"', '5" pipe', *['"a\nb"'] * 80), "a b"),
    "open quote": (ending_in("a", '"b', "c"), "Line 122 opens a quote"),
    "ragged lines": (ending_in("a", "b,c", *["a"] * N, "b,c"), "Line 122 has 3 fields"),
    "value without a name": (ending_in("a,", "b,c").replace("x", "x,", 1), "a"),
    "utf-16 from windows": (ending_in("é").replace("\n", "\r\n").encode("utf-16"), "é"),
    "gzip": (gzip.compress(ending_in("2").encode()), 2),
}


@pytest.mark.parametrize("name", LATE)
def test_a_late_row_counts_as_in_a_small_file(name, shrink):
    content, expected = LATE[name]
    whole = outcome(content)
    assert expected in whole if isinstance(whole, str) else repr(whole[1][0][1]) == repr(expected)
    shrink()
    assert outcome(content) == whole


def test_two_decimal_marks_in_different_pieces_are_an_error(shrink):
    shrink(100)
    with pytest.raises(TableError, match=r"line 2 of 'b.csv' has '1,5'"):
        read_table([save("a.csv", "a;x\n" + "2,5;1.5\n" * 3), save("b.csv", "a;x\n" + "2,5;1,5\n" * 2)])


def test_titles_notes_and_totals_do_not_depend_on_where_pieces_are_cut(shrink):
    chance = random.Random(0)
    extras = ["\n", ",,\n", "# a comment\n", HEAD, "South\n" + HEAD, "Total,5,\n" + HEAD, '7,1.5,"a\nb"\n']
    for _ in range(6):
        rows = ROWS.copy()
        for extra in chance.sample(extras, 3):
            rows.insert(chance.randrange(30, N), extra)
        text = "".join(["Prices\n\n", HEAD, *rows, "\nSum,1,\nSource: a survey\n"])
        keep_empty = chance.random() < 0.5
        shrink(1 << 20)
        whole = outcome(text, keep_empty)
        assert [row for row in whole[1] if row[0] is not None and row[2] != "a b"] == FRAME.rows()
        shrink(chance.randint(1000, 4000))
        assert outcome(text, keep_empty) == whole


def test_a_quote_that_never_ends_is_refused_early(shrink, monkeypatch):
    shrink()
    monkeypatch.setattr(delimited, "MAX_RECORD_BYTES", 1000)
    assert "Line 3 opens a quote" in outcome('a,b\n1,x\n2,"y\n' + "3,z\n" * 1000 + '4,z"\n')


def sources():
    FRAME.write_parquet("groups.parquet", row_group_size=50)
    return {
        "row groups": "groups.parquet",
        "one huge row group": save("one.parquet", FRAME),
        "text": save("table.csv", FRAME),
        "stream": io.BytesIO(gzip.compress(FRAME.write_csv().encode())),
        "query": FRAME.reverse().lazy().sort("n"),
    }


@pytest.mark.parametrize("name", ["row groups", "one huge row group", "text", "stream", "query"])
def test_pieces_are_small_repeatable_and_leave_nothing_behind(name, shrink):
    shrink(400)
    table = open_parts(sources()[name])
    frames = [pickle.loads(pickle.dumps(piece))() for piece in table.pieces]
    assert not table.is_small
    assert max(map(len, frames)) <= 80
    assert all(frame.schema == table.head.schema for frame in frames)
    assert pl.concat(frames).equals(FRAME)
    assert table.select(["kind", "n"]).collect().equals(FRAME.select("kind", "n"))
    del table
    gc.collect()
    assert not [name for name in os.listdir() if name.startswith("lineal-")]


def test_a_query_runs_once():
    query = FRAME.lazy().select(pl.col("n").shuffle(), pl.col("kind").cast(pl.Int64))
    table = open_parts(query, columns={"n", "log"})
    assert table.collect().equals(table.collect())
    assert table.unread == ("kind",)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_parts_may_differ_in_order_types_and_rows(ending):
    save(f"t/part-1.{ending}", FRAME.clear())
    save(f"t/part-2.{ending}", pl.DataFrame({"n": [1], "x": [2], "kind": [float("nan")]}))
    save(f"t/part-3.{ending}", FRAME.clear())
    save(
        f"t/part-10.{ending}",
        pl.DataFrame({"kind": pl.Series(["a"], dtype=pl.Categorical), "x": 0.5, "n": 3}),
    )
    save("t/_SUCCESS", "")
    for source in ["t", "t/*", f"**/*.{ending}", ["t/part-2*", "t/part-*"]]:
        table = open_parts(source).collect()
        assert repr(table.rows()) == repr([(1, 2.0, None), (3, 0.5, "a")])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv", "n,y,kind\n1,2,a\n", r"'b.csv': The columns differ .*'a.csv'.* lacks 'x' and has 'y'"),
        ("b.csv", HEAD + "1,2,a\n2,oops,b\n", r"line 3 of 'b.csv' has 'oops'"),
        ("b.csv", HEAD + "1,2,a\n2,3\n4,5,b\n", r"'b.csv': Line 3 has 2 fields"),
        ("b.csv", gzip.compress(HEAD.encode() * 99, mtime=0)[:-9], r"'b.csv': The gzip file is damaged"),
        ("b.parquet", FRAME.drop("x"), r"'b.parquet': The columns differ"),
        (
            "b.parquet",
            FRAME.cast({"x": pl.String}),
            r"'x' holds String in 'b.parquet', but Float64 in 'a.parquet'",
        ),
        ("b.parquet", b"PAR1 cut short", r"'b.parquet': The Parquet file is damaged"),
        ("b.parquet", b"<html>", r"'b.parquet': The Parquet file is damaged"),
    ],
)
def test_a_faulty_part_is_named(name, content, message):
    with pytest.raises(TableError, match=message):
        open_parts([save(name.replace("b", "a", 1), FRAME), save(name, content)])


def test_damage_inside_a_parquet_file_is_named():
    FRAME.write_parquet(file := io.BytesIO())
    table = open_parts(save("a.parquet", b"PAR1" + b"\xff" * 200 + file.getvalue()[204:]), columns=["n"])
    with pytest.raises(TableError, match=r"'a.parquet': The Parquet file is damaged"):
        table.collect()


def test_names_and_patterns():
    save("a1.csv", "x\n1\n")
    assert read_table(save("a[1].csv", "x\n2\n"))["x"].to_list() == [2]
    assert read_table(save("a[1].parquet", FRAME)).equals(FRAME)
    save("old [2]/b.csv", "x\n3\n")
    assert read_table("old [2]/*.csv")["x"].to_list() == [3]
    with pytest.raises(TableError, match=r"No file matches '\*.tsv'"):
        read_table("*.tsv")
    with pytest.raises(TableError, match="Give files of one format"):
        read_table("a*")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_folders_give_columns(ending):
    for folder in ["month=02/town=Le%20Mans", "month=10/town=__HIVE_DEFAULT_PARTITION__"]:
        save(f"run=7/{folder}/0.{ending}", pl.DataFrame({"x": [0.5], "y": [1]}))
    assert read_table("run=7").rows() == [(0.5, 1, 2, "Le Mans"), (0.5, 1, 10, None)]
    assert open_parts("run=7/month=02", columns=["month"]).collect().rows() == [(2,)]


def test_notes_on_many_files_are_few():
    names = [save(f"{n}.csv", "Prices: all\n\n" + HEAD + "".join(ROWS[:5])) for n in range(6)]
    with pytest.warns(LinealWarning) as caught:
        assert read_table([*names, save("none.csv", "")]).height == 30
    said = [str(warning.message) for warning in caught]
    assert (len(said), said[0]) == (5, "Skipped as empty: 'none.csv'.")
    assert said[1].startswith("'0.csv': Skipped as titles")
    assert "3 more files" in said[-1]


def test_a_file_that_changes_is_refused():
    table = open_parts(save("a.parquet", FRAME))
    save("a.parquet", FRAME.head(5))
    with pytest.raises(TableError, match=r"'a.parquet' changed"):
        table.collect()
    text = Table(save("a.csv", FRAME), ReadOptions())
    save("a.csv", FRAME.head(5))
    with pytest.raises(TableError, match=r"'a.csv' changed"):
        text.typed()

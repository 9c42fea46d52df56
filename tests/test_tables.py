import datetime as dt
import gzip
import io
import random
import warnings
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from lineal.tables.options import ReadOptions, TableError
from lineal.tables.read import Table, read_table

CLEAN = pl.DataFrame(
    {
        "town": ["Zürich", "São Paulo", "Le Mans", "Zürich", "Le Mans"],
        "day": [dt.date(2024, 1, day) for day in (2, 13, 31, 5, 6)],
        "rooms": [3, 4, None, 2, 5],
        "price": [1234.5, 980.25, 15000.0, -3.5, 0.75],
    }
)
TEXT = CLEAN.write_csv()
HEADER, *ROWS = TEXT.splitlines()
WILD = Path(__file__).parents[2] / "shared/data/wild"


def told(content, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)
    return table, " ".join(str(warning.message) for warning in caught)


def read(content, **options):
    return told(content, **options)[0]


def column(*cells, separator="\t", **options):
    text = "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))
    return read(f"n{separator}x\n{text}", **options)["x"].to_list()


def lines(*parts):
    return "\n".join(parts) + "\n"


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in cells.items():
                sheet.write_row(*place, row)
    return file.getvalue()


SAME = {
    "clean": TEXT,
    "windows": TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "no last newline": TEXT.rstrip(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "pipes": TEXT.replace(",", "|"),
    "decimal commas": CLEAN.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": CLEAN.write_csv(decimal_comma=True),
    "declared separator": "sep=^\n" + TEXT.replace(",", "^"),
    "all quoted": CLEAN.write_csv(quote_style="always"),
    "spaces before quotes": CLEAN.write_csv(quote_style="always").replace(",", ", "),
    "padded": TEXT.replace(",", " ,\xa0"),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "empty rows": lines("", HEADER, ROWS[0], ",,,", "  ", *ROWS[1:], ",,,", ""),
    "marker": TEXT.replace(",,", ",#DIV/0!,"),
    "decomposed accent": TEXT.replace("ü", "u\u0308", 1),
    "whole numbers with a point": TEXT.replace(",4,", ",4.0,"),
    "day first": CLEAN.write_csv(date_format="%d/%m/%Y"),
    "month first": CLEAN.write_csv(date_format="%-m/%-d/%y"),
    "dotted dates": CLEAN.write_csv(date_format="%d.%m.%Y"),
    "month names": CLEAN.write_csv(date_format="%d-%b-%y"),
    "long month names": CLEAN.write_csv(date_format="%B %-d, %Y", quote_style="non_numeric"),
    "chinese dates": CLEAN.write_csv(date_format="%Y年%-m月%-d日"),
    "workbook": workbook(data={(n + 2, 1): row for n, row in enumerate([CLEAN.columns, *CLEAN.rows()])}),
}
SKIPPED = {
    "title": (lines("Prices, 2024", "", HEADER, *ROWS), "line 1"),
    "export details": (lines("Exported,2024-05-01,,", "By,Sales,,", HEADER, *ROWS), "line 2"),
    "comments": (lines("# a, b, c, d", HEADER, ROWS[0], "# moved", *ROWS[1:]), "line 4"),
    "group names": (lines("where,when,house,", HEADER, *ROWS), "line 1"),
    "units": (lines(HEADER, ",,-,EUR", *ROWS), "line 2"),
    "footer": (lines(HEADER, *ROWS, "Source: a survey,,,"), "line 7"),
    "total": (lines(HEADER, *ROWS, "Total,,14,17212"), "line 7"),
    "second table": (lines(HEADER, *ROWS[:2], ",,,", "South,,,", HEADER, *ROWS[2:]), "line 5"),
    "letter case": (TEXT.replace("Le Mans", "le mans", 1), "'le mans' as 'Le Mans'"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_resaved_file_gives_the_same_table_in_silence(name):
    table, said = told(SAME[name])
    assert (table.schema, table.rows(), said) == (CLEAN.schema, CLEAN.rows(), "")


@pytest.mark.parametrize("name", SKIPPED)
def test_what_is_skipped_or_guessed_is_told(name):
    content, place = SKIPPED[name]
    table, said = told(content)
    assert (table.schema, table.rows()) == (CLEAN.schema, CLEAN.rows())
    assert place in said


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", lines("颜色,产地,价格", *["红色,北京市场,1", "绿色,上海市场,2", "黄色,广州市场,3"] * 3)),
        ("cp1252", lines("région,qualité,prix", "Côte d'Azur,très élevée,1", "Hérault,médiocre,2")),
    ],
)
def test_older_encodings_are_found_and_told(encoding, text):
    table, said = told(text.encode(encoding))
    assert table.equals(read(text))
    assert "--encoding" in said
    assert told(text.encode(encoding), encoding=encoding)[1] == ""


def test_the_first_accent_may_come_late():
    assert read("a,b\n" + "x,1\n" * 100_000 + "é,2\n")["a"][-1] == "é"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1\u202f234,5", "\u22127"], [1234.5, -7]),
        (["1'234.50", "12,34,567"], [1234.5, 1234567]),
        (["1.234.567", "2.000"], [1234567, 2000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["35%", "7.5 %"], [0.35, 0.075]),
        (["$1,200.00", "-$3", "($4)", "5"], [1200, -3, -4, 5]),
        ([" 1", "2 ", "NaN", *"3" * 30, "NA"], [1, 2, None, *[3] * 30, None]),
        (["1e20", "2"], [1e20, 2]),
        (["8.5 km", "10 km"], [8.5, 10]),
        (["\uff11\uff12", "1e3", "?", "-", "n/a"], [12, 1000, None, None, None]),
        (["007", "12"], ["007", "12"]),
        (["12345678901234567", "12345678901234568"], ["12345678901234567", "12345678901234568"]),
        (["4wd", "2wd"], ["4wd", "2wd"]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["None", "attached", "NA", "?"], ["None", "attached", None, None]),
        (["NA", "EU", "AS"], ["NA", "EU", "AS"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["10:30", "7:05 PM"], [dt.time(10, 30), dt.time(19, 5)]),
        (
            ["2024-01-02T03:04:05+02:00", "2024-01-02 03:04"],
            [dt.datetime(2024, 1, 2, 1, 4, 5), dt.datetime(2024, 1, 2, 3, 4)],
        ),
    ],
)
def test_spellings(cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "about 3"], r"'x' holds numbers, but line 4 has 'about 3'"),
        (["1"] * 5000 + ["oops"], r"line 5,002 has 'oops'"),
        (["1.5", "2.5", "3,5"], r"line 4 has '3,5'"),
        (["5 km", "6 km", "300 m"], r"line 4 has '300 m'"),
        (["$5", "$6", "€7"], r"line 4 has '€7'"),
        (["5%", "6%", "0.07"], r"line 4 has '0.07'"),
        (["1", "inf"], r"line 3 has 'inf'"),
        (["12", "1,234"], r"'1,234' on line 3.*--decimal"),
        (["01/02/2024", "03/04/2024"], r"'01/02/2024' on line 2.*--dates"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], r"dates, but line 3 has '2024-02-30'"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], r"line 4 has '01/15/2024'"),
    ],
)
def test_a_cell_that_does_not_fit_is_named(cells, message):
    with pytest.raises(TableError, match=message):
        column(*cells)


def test_a_code_of_numbers_and_words_is_labels_but_never_in_silence():
    table, said = told("n,doors\n" + "1,2\n2,4\n3,more\n" * 5)
    assert table["doors"].to_list() == ["2", "4", "more"] * 5
    assert "'doors' holds numbers, but line 4 has 'more'" in said


def test_a_spreadsheets_serial_numbers_are_dates_where_the_name_or_the_model_says_so():
    text = "SaleDate,updated,days to date\n45292,45292.75,3\n,45293,4\n"
    table, said = told(text)
    assert table.row(0) == (dt.date(2024, 1, 1), 45292.75, 3)
    assert "--numeric 'SaleDate'" in said
    typed = Table(io.BytesIO(text.encode()), ReadOptions()).typed_as(
        {"SaleDate": "numbers", "updated": "dates"}
    )
    assert typed.collect().row(0) == (45292, dt.datetime(2024, 1, 1, 18))


def test_options_settle_what_the_file_does_not():
    assert column("1,234", decimal=",") == [1.234]
    assert column("1,234", decimal=".") == column("1.234", decimal=",") == [1234]
    assert column("01/02/2024", dates="month-first") == [dt.date(2024, 1, 2)]
    assert column("1", "-99", "lost", na=["-99", "lost"]) == [1, None, None]
    assert column("1", "2", "3+", categorical="x") == ["1", "2", "3+"]
    assert column("007", numeric=["x"]) == [7]
    assert read("x\n10\n2\n", categorical="x")["x"].dtype == pl.Enum(["2", "10"])
    assert read("a,b\n1,1\n2,2\n3,oops\n", columns=["A"]).to_dict(as_series=False) == {"A": [1, 2, 3]}


def test_other_columns_settle_an_ambiguous_one():
    table, said = told('a,b\n"27,3",25.461\n"1,25",3.000\n')
    assert table["b"].to_list() == [25461, 3000]
    assert "--decimal ." in said
    assert read("a;b\n1,5;1,234\n2,5;2,000\n")["b"].to_list() == [1.234, 2]
    assert read("a,b\n13/01/2024,01/02/2024\n")["b"].to_list() == [dt.date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,2.5\n3,4.5\n", ["column_1", "column_2"], 2),
        ("red,x\nblue,y\n" * 10, ["column_1", "column_2"], 20),
        ("colour,kind\n" + "red,x\nblue,y\n" * 10, ["colour", "kind"], 20),
        ("0,1,2\n5,3,8\n7,7,1\n", ["0", "1", "2"], 2),
        ("country,2019,2020\nPeru,5,6\nChad,7,8\n", ["country", "2019", "2020"], 2),
        (",x,x\n0,1,2\n1,3,4\n", ["column_1", "x", "x_2"], 2),
        ('"x" "y"\n"a" 1  2\n"b" 3 4\n"c" 5 6\n"d" 7 8\n"e" 9 0\n', ["column_1", "x", "y"], 5),
        ("city\nNew York\nRio\nSan Jose\n", ["city"], 3),
        ('size,n\n5" pipe,1\n6" pipe,2\n', ["size", "n"], 2),
        ('note,n\n"two\nlines, here",1\n"say ""hi""",2\n', ["note", "n"], 2),
        ("a,b,c\n1,2,3\n4,,\n", ["a", "b", "c"], 2),
        ("a,b,c,d,e\n1,,,,\n2,3,4,5,6\n7,8,9,1,2\n", ["a", "b", "c", "d", "e"], 3),
        ("kind,n\ntotal,1\npart,2\ntotal,3\n", ["kind", "n"], 3),
        ("rating,n\ngood,1\npoor,2\naverage,9\n", ["rating", "n"], 3),
        ("note,x,y,z\nfine,1,2,3\ngood,4,5,6\n\nlate,7,,\n", ["note", "x", "y", "z"], 3),
    ],
)
def test_headers_and_rows(text, names, n_rows):
    table = read(text)
    assert (table.columns, table.height) == (names, n_rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 has 2 fields"),
        ('a,b\n"x\ny",2\n3,4\n5,6,7\n', "Line 5 has 3 fields"),
        ("a,b\n1,5,2,5\n3,5,4,5\n5,5,6,5\n", "[Ll]ine"),
        ("x\n1,5\n2,5\n3,5\n", "--separator"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 opens a quote"),
        ("a,b\n" + "," * 200_000 + "1\n", "limit"),
        (b"\x89PNG\r\n\x1a\n" + bytes(200), "not a CSV"),
        (b"PAR1 and nothing else", "Parquet file is damaged"),
        (SAME["workbook"][:300], "workbook is damaged"),
        (SAME["gzip"][:40], "gzip file is damaged"),
        (workbook(data={(0, 0): ["a"], (1_000_000, 16_000): [1]}), "limit"),
    ],
    ids=lambda value: repr(value)[:25],
)
def test_damage_is_named(content, message):
    with pytest.raises(TableError, match=message):
        read(content)


def test_lines_are_counted_through_a_large_quoted_file():
    text = "note,n\n" + '"one, ""two""\nthree",1\n' * 120_000
    assert read(text)["note"].unique().to_list() == ['one, "two" three']
    with pytest.raises(TableError, match="Line 240,002 has 3 fields"):
        read(text + "a,2,3\n")


def test_the_largest_sheet_is_read_with_every_digit():
    data = {(0, 0): ["x", "y"], (1, 0): [1 / 3, 1.234], (2, 0): [1e-12, 2.345]}
    content = workbook(notes={(0, 0): ["about"], (1, 0): ["this"]}, data=data)
    table, said = told(content)
    assert table.rows() == [(1 / 3, 1.234), (1e-12, 2.345)]
    assert "--sheet" in said
    assert read(content, sheet="notes").columns == ["about"]


def test_columns_are_read_as_they_were_in_training():
    content = b"Zip Code,x,kind,flag\n12,007,STREET,1\n7.0,1,NA,0\n007,2,new,1\n"
    types = {"zip_code": ("007", "7", "12"), "x": "numbers", "kind": ("street", "NA"), "flag": "numbers"}
    table = Table(io.BytesIO(content), ReadOptions())
    assert table.typed_as(types).collect().rows() == [
        ("12", 7, "street", 1),
        ("7", 1, "NA", 0),
        ("007", 2, "new", 1),
    ]
    assert next(table.cells()).row(0) == ("12", "007", "STREET", "1")


def test_parquet_keeps_its_types():
    file = io.BytesIO()
    (table := CLEAN.with_columns(code=pl.lit("12"))).write_parquet(file)
    assert read(file.getvalue()).equals(table)
    assert read(file.getvalue(), categorical=["rooms"])["rooms"].to_list() == ["3", "4", None, "2", "5"]


def test_numbers_that_parquet_stores_as_text_are_told():
    file = io.BytesIO()
    pl.DataFrame({"power": [*map(str, range(30)), "?"]}).write_parquet(file)
    assert "--numeric 'power'" in told(file.getvalue())[1]
    assert read(file.getvalue(), numeric="power")["power"].to_list() == [*range(30), None]


def test_random_tables_survive_any_dialect():
    chance = random.Random(0)
    words = ["red", "dark; green", 'a "b"', "x, y", "two words", "東京", "a|b"]
    for _ in range(40):
        n_rows = chance.randint(3, 30)
        table = pl.DataFrame(
            {
                "word": chance.choices(words, k=n_rows),
                "count": [chance.randint(-5, 5000) for _ in range(n_rows)],
                "size": [chance.randint(1, 10**6) / 8 + 0.0625 for _ in range(n_rows)],
            }
        ).select(chance.sample(["word", "count", "size"], 3))
        text = table.write_csv(
            separator=chance.choice(",;\t|"),
            decimal_comma=chance.random() < 0.5,
            line_terminator=chance.choice(["\n", "\r\n"]),
            quote_style=chance.choice(["necessary", "always", "non_numeric"]),
        )
        assert read(text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"]))).equals(table), text


def mutated(chance):
    content = chance.choice([*SAME.values(), *(content for content, _ in SKIPPED.values())])
    content = bytearray(content.encode() if isinstance(content, str) else content)
    pieces = [
        b'"',
        b",",
        b";",
        b"\n",
        b"\t",
        b" ",
        b"\0",
        b"\xff",
        b"%",
        b"-",
        b"1e999",
        b"#",
        b"NA",
        b".",
        b"^a$",
        b"*",
    ]
    for _ in range(chance.randint(1, 6)):
        at = chance.randrange(len(content) + 1)
        content[at : at + chance.choice([0, 0, 1, 5, 40, 400])] = chance.choice(
            [*pieces, b"", content[at // 2 : at]]
        )
    return bytes(content)


def test_fuzz_ends_in_a_table_or_a_clear_error():
    chance, outcomes = random.Random(1), []
    for _ in range(150):
        try:
            outcomes.append(read(mutated(chance)).height > 0)
        except TableError:
            outcomes.append(None)
    assert set(outcomes) == {True, None}


@pytest.mark.skipif(not WILD.exists(), reason="needs the folder of published files")
@pytest.mark.parametrize(
    ("name", "shape", "target", "expected"),
    [
        ("bank.csv", (4521, 17), "y", {"no": 4000, "yes": 521}),
        ("winequality-red.csv", (1599, 12), "quality", 5.6360),
        ("sao_paulo_traffic.csv", (135, 18), "Slowness in traffic (%)", 10.0519),
        ("Consumo_cerveja.csv", (365, 7), "Consumo de cerveja (litros)", 25401.3671),
        ("Auto.csv", (397, 9), "mpg", 23.5159),
        ("auto_imports.csv", (201, 26), "column_26", 13207.1294),
        ("Hitters.csv", (322, 21), "Salary", 535.9259),
        ("prostate.data", (97, 11), "lpsa", 2.4784),
        ("西瓜数据集3.0.csv", (17, 9), "好瓜", {"是": 8, "否": 9}),
        ("watermelon3_0_Ch.csv", (17, 10), "好瓜", {"是": 8, "否": 9}),
        ("gdp_per_capita.csv", (189, 7), "2015", 12590.9614),
        ("Algerian_forest_fires_dataset_UPDATE.csv", (244, 14), "Classes", {"fire": 138, "not fire": 106}),
        ("ENB2012_data.xlsx", (768, 10), "Y1", 22.3072),
    ],
)
def test_published_files(name, shape, target, expected):
    table = read((WILD / name).read_bytes(), na=["14.6 9"] * name.startswith("Algerian"))
    assert table.shape == shape
    if isinstance(expected, dict):
        assert dict(table[target].value_counts().rows()) == expected
    else:
        assert table[target].mean() == pytest.approx(expected, abs=1e-4)

import csv
import gzip
import io
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamcheck.engines.errors import NoFiles
from streamcheck.readers.files.listing import BadFile

HEADER, ONE, TWO = "id,name,zip,amount,day", "1,José,00501,1234.5,2026-03-14", '2,"Lee, A",90210,-7.25,2026-03-02'
CLEAN = f"{HEADER}\n{ONE}\n{TWO}\n"
ROWS = [
    {"id": 1, "name": "José", "zip": "00501", "amount": Decimal("1234.5"), "day": date(2026, 3, 14)},
    {"id": 2, "name": "Lee, A", "zip": "90210", "amount": Decimal("-7.25"), "day": date(2026, 3, 2)},
]
GERMAN = "id;name;zip;amount;day\n1;José;00501;1.234,5;14.03.2026\n2;Lee, A;90210;-7,25;02.03.2026\n"


def with_days(first, second):
    return CLEAN.replace("2026-03-14", first).replace("2026-03-02", second)


SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "unicode text": CLEAN.encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": f"{HEADER}\r\n{ONE}\n{TWO}",
    "empty rows": f"\n{HEADER}\n\n{ONE}\n   \n,,,,\n,,\n{TWO}\n\n\n",
    "title": f"Staff list,,,,\n,,,,\n{CLEAN}",
    "bare title": f"Staff list\n{CLEAN}",
    "export details": f"Exported,2026-03-14\nBy,payroll\n\n{CLEAN}",
    "comment": f"# made by payroll, daily\n{CLEAN}",
    "header case": CLEAN.replace(HEADER, "ID,Name ,ZIP,Amount,DAY"),
    "spaces": re.sub(r",(?! )", ", ", CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "tabs": re.sub(r",(?! )", "\t", CLEAN),
    "bars": re.sub(r",(?! )", "|", CLEAN),
    "german": GERMAN,
    "excel hint": f"sep=;\n{GERMAN}",
    "joined with cat": f"{HEADER}\n{ONE}\n\ufeff{HEADER}\n{TWO}\n",
    "joined with quoted names": f'{HEADER}\n{ONE}\n\ufeff"id","name","zip","amount","day"\n{TWO}\n',
    "joined in capitals": f"{HEADER}\n{ONE}\n{HEADER.upper()}\n{TWO}\n",
    "three titles": f"Acme Ltd\nStaff list\nMarch\n\n{CLEAN}",
    "labelled details": f"Report:,Staff\nOwner:,Bob\n\n{CLEAN}",
    "wide comment": f"# made by payroll, daily, for us, by hand, at ten\n{CLEAN}",
    "thousands and brackets": CLEAN.replace("1234.5", '"1,234.50"').replace("-7.25", "(7.25)"),
    "trailing minus": CLEAN.replace("-7.25", "7.25-"),
    "day first": with_days("14/03/2026", "02/03/2026"),
    "month first": with_days("3/14/2026", "3/2/2026"),
    "month names": with_days("14-Mar-2026", '"March 2, 2026"'),
    "year first": with_days("2026/3/14", "2026-03-02"),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(read, form):
    assert read(SAVED[form]) == ROWS


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (CLEAN.encode("cp1252"), "file_options.encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-le"), "file_options.encoding", {"encoding": "utf-16-le"}),
        (with_days("3/14/26", "3/2/26"), "line 2: .* has a year of two digits", {"earliest_year": 1930}),
        (f"{ONE}\n{TWO}\n", "line 1 has a number or a date", {"columns": HEADER.split(",")}),
        (f"Who,,Where,,\n{CLEAN}", "skip_rows", {"skip_rows": 1}),
        (f"{CLEAN}Total,,,1227.25,\n", "line 4 has the total", {"skip_footer": 1}),
        (f"Report,Staff\nOwner,Bob\n\n{CLEAN}", "line 4 could be the header", {"skip_rows": 3}),
        (
            f"{HEADER}\n,,,EUR,\n{ONE}\n{TWO}\n",
            "line 2 looks like a row of units",
            {"skip_rows": 2, "columns": ROWS[0]},
        ),
    ],
)
def test_a_doubt_is_refused_and_an_option_settles_it(read, content, cause, options):
    with pytest.raises(BadFile, match=cause):
        read(content)
    assert read(content, **{key: list(value) if key == "columns" else value for key, value in options.items()}) == ROWS


@pytest.mark.parametrize(
    ("content", "options", "value"),
    [
        ("a,b\nx,01/02/2026\n", {"date_format": "%d/%m/%Y"}, date(2026, 2, 1)),
        ("a,b\nx,14/03/26\n", {"date_format": "%d/%m/%y"}, date(2026, 3, 14)),
        ("a;b\nx;1.234\n", {"decimal_separator": ","}, 1234),
        ('a,b\nx,"1,234"\n', {"decimal_separator": "."}, 1234),
        ('a,b\nx,"1,5"\n', {"types": {"B": "text"}}, "1,5"),
    ],
)
def test_an_ambiguous_value_is_never_guessed(read, content, options, value):
    with pytest.raises(BadFile, match=r"data\.csv, line 2: .* in the column 'b' may .* set file_options"):
        read(content)
    assert read(content, **options)[0]["b"] == value


def test_another_column_settles_the_convention(read):
    [row] = read("a;b;c;d\n1.234;0,5;01/02/2026;13/02/2026\n")
    assert (row["a"], row["c"]) == (1234, date(2026, 2, 1))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(
            (code, code)
            for code in (
                "007",
                "+4915112345678",
                "12E3",
                "192.168.100.200",
                "(1)",
                "NA",
                "2026-02-30",
                "9" * 40,
            )
        ),
        (" a ", " a "),
        (" 12 ", 12),
        ("9223372036854775807", 2**63 - 1),
        ("12345678901234567890.25", Decimal("12345678901234567890.25")),
        ("1.234", Decimal("1.234")),
        ("1.5e-3", 0.0015),
        ("TRUE", True),
        ("3/14/2026 1:05 PM", datetime(2026, 3, 14, 13, 5)),
        ("2026-03-14T10:30+02:00", datetime(2026, 3, 14, 8, 30, tzinfo=UTC)),
    ],
)
def test_a_value_gets_a_type_only_if_nothing_is_lost(read, text, value):
    [row] = read(f"a,b\n1,{text}\n")
    assert (row["b"], type(row["b"])) == (value, type(value))


def test_whole_numbers_typed_by_hand_need_no_separator(read):
    assert [row["n"] for row in read("id,n\n1,(7)\n2,1\u00a0200\n", types={"n": "integer"})] == [-7, 1200]


def test_long_ids_do_not_become_floats(read):
    assert [row["id"] for row in read("id,n\n9007199254740993,1\nNaN,2\n")] == ["9007199254740993", "NaN"]


def test_the_last_row_counts_as_much_as_the_first(read):
    rows = read("a,b,c\n" + "1,5,\n" * 30_000 + "01,5.5,2026-03-14\n")
    assert rows[-1] == {"a": "01", "b": Decimal("5.5"), "c": date(2026, 3, 14)}


def test_a_stray_word_is_pointed_out(read, caplog):
    assert read("a,b\n1,2\n3,n/a\n4,5\n")[0]["b"] == "2"
    assert "line 3: a value in the column 'b' is not a number, so the column is text" in caplog.text
    assert [row["b"] for row in read("a,b\n1,2\n3,n/a\n", null_values="n/a")] == [2, None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('a,b\n1,"two\nlines"\n3\n', "line 4: the row has 1 field, and the header has 2"),
        ("a,b\n1,2\n3,4,5\n", "line 3: the row has 3 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: the row has 3 fields"),
        ("a,b,\n1,2,\n3,4,5\n", "line 3: the row has 3 fields"),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3: a quote is not closed"),
        ("a,b\n" + "1,2\n" * 50_000 + "3", "line 50002"),
        ("a,b\n1," + "x" * 2_100_000, "line 2: a field is over"),
        ("name\nLee,Ann\nKim,Bo\n", "line 2 could be the header, or a row"),
        ("a,A\n1,2\n", "the columns 1 and 2 have the same name"),
        ("a,b;c\n1,2;3\n", "file_options.delimiter"),
        ("<!DOCTYPE html><html>Sign in</html>", "web page"),
        (b"PK\x03\x04", "spreadsheet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_file_is_an_error_with_its_place(read, content, cause):
    with pytest.raises(BadFile, match=cause):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "name,amount\na,-5\nb,\nc,7\n\nname,amount,note\nx,1,a\ny,2,b\nz,9,c\nw,4,d\n",
        "town,size\na,-5\n\nname,amount,note\nx,1,a\ny,2,b\nz,9,c\n",
        "name\nann\n\nname,amount\nx,1\ny,2\n",
        "town\na\nb\nc\nd\n\nname,amount\nx,1\ny,2\n",
        "name,\nann,\nbob,\ncy,bounced\ndi,\n",
        "name,\nann,\n,\ncy,bounced\ndi,\ned,\n",
        "name,\nann,\ncy,bounced\n",
        "# exported by Bob, sales\nemail,name\na,A\nb,B\n",
        "# export\nemail\na\nb\n",
        "Report,Customers\nOwner,Bob\n\nemail,age\na,1\nb,5\n",
        "email\na\nemail\nb\n",
        "Ann,ann@x.test\nBo,bo@x.test\n",
    ],
)
def test_no_row_is_taken_for_a_title_or_a_header_without_proof(read, content):
    with pytest.raises(BadFile, match=r"line \d .*skip_rows") as refusal:
        read(content)
    assert "@" not in str(refusal.value)


@pytest.mark.parametrize("header", ["#,name", "#id,name", "# of items,name"])
def test_a_name_may_start_with_a_hash(read, header):
    assert len(read(f"{header}\n1,a\n5,b\n")) == 2


def test_a_version_proves_no_decimal_point(read):
    with pytest.raises(BadFile, match="'qty' may or may not have a decimal comma"):
        read("version;qty\n1.2;1.234\n2.1;2.000\n")


def test_another_column_makes_no_number_of_a_code(read):
    assert [row["code"] for row in read("price,code\n1.5,12-\n2.5,(7)\n")] == ["12-", "(7)"]


def test_one_column_of_decimal_commas(read):
    content = "amount\n1,5\n2,25\n"
    with pytest.raises(BadFile, match="If the file has one column, set"):
        read(content)
    assert read(content, decimal_separator=",") == [{"amount": Decimal("1.5")}, {"amount": Decimal("2.25")}]


def test_empty_files(read):
    assert read("a,b\n") == []
    for content in ("", "\n\n"):
        with pytest.raises(NoFiles, match="is empty"):
            read(content)


def test_one_column_writes_null_as_an_empty_line(read):
    assert [row["email"] for row in read("email\na@x.test\n\n\nb@x.test\n")] == ["a@x.test", None, None, "b@x.test"]
    assert len(read("email\na@x.test\n\n", empty_rows="skip")) == 1
    assert read("a,b\n1,2\n,\n", empty_rows="keep")[-1] == {"a": None, "b": None}


def test_years_may_name_columns(read):
    assert read("country,2024,2025\nA,1,2\n") == [{"country": "A", "2024": 1, "2025": 2}]


def test_a_year_of_two_digits_needs_its_century(read):
    born = [row["born"] for row in read("id,born\n1,3/14/55\n2,12/25/07\n", earliest_year=1930)]
    assert born == [date(1955, 3, 14), date(2007, 12, 25)]
    with pytest.raises(BadFile, match="earliest_year"):
        read("id,born\n1,3/14/55\n", date_format="%m/%d/%y")


def test_each_file_has_to_show_its_own_decimal_separator(read, read_pattern):
    assert read("id\tprice\n1\t3,50\n", "a.tsv")[0]["price"] == Decimal("3.5")
    assert read("id,kg\n1,3.5\n", "us.csv")[0]["kg"] == Decimal("3.5")
    with pytest.raises(BadFile, match="decimal_separator"):
        read("id;kg\n2;1,250\n", "de.csv")
    with pytest.raises(BadFile, match=r"de\.csv, line 2: .* decimal comma"):
        read_pattern("*.csv")


@pytest.mark.parametrize(
    "content",
    [
        "id,name,amount\n1,a,5\n2,b,6\n3,c,26\n,,37\n",
        "name;amount\na;5\nb;6\nc;26\nSumme;37\n",
        "name,amount\na,5\nb,6\nc,26\nTotal,37\nExported 2026-03-14,\n",
        "id,name,amount\n1,a,10.5\n2,b,20.25\n3,c,31\n3,Total,61.75\n",
        "name,amount\na,100.5\nb,-80.25\nc,3.1\nTotal,23.35\n",
        "name,amount\na,10.5\nb,20.25\nc,31\nMean,0\nTotal,61.75\n" + "More,0\n" * 5,
        "name,amount\n" + "a,1.5\nb,2.25\nc,7\n" * 500 + "Total,5375\nMore,0\n",
        "name,amount\n" + "a,1.5\nb,-0.5\n" * 20_000 + "合計,20000.0\n",
    ],
    ids=range(8),
)
def test_a_row_of_totals_is_known_by_its_sum(read, content):
    with pytest.raises(BadFile, match="has the total of the rows above it") as refusal:
        read(content)
    footer = int(re.search(r"skip_footer to (\d)", str(refusal.value))[1])
    kept, every = (sum(row["amount"] or 0 for row in read(content, skip_footer=rows)) for rows in (footer, 0))
    assert 2 * kept == every


@pytest.mark.parametrize("rows", [4, 20, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_a_total_of_floats_is_found_at_either_end_and_below_a_mean(read, rows, seed):
    random = Random(seed)
    amounts = [random.uniform(1, 500) for _ in range(rows)]
    data = "".join(f"r{number},{amount}\n" for number, amount in enumerate(amounts))
    total, mean = f"Total,{sum(amounts)}\n", f"Mean,{sum(amounts) / rows}\n"
    assert len(read(f"name,amount\n{data}")) == rows
    bodies = {data + total: "footer to 1", data + mean + total: "footer to 2", total + data: "rows to 2"}
    for body, advice in bodies.items():
        with pytest.raises(BadFile, match=f"has the total .*skip_{advice}"):
            read(f"name,amount\n{body}")


@pytest.mark.parametrize(
    "content",
    [
        "name,amount\nEni,5\nOMV,6\nTotal,9\n",
        "id,name\n1,a\n2,b\n3,\n",
        "name,amount\na,10\nb,20\nc,30\n",
        "name,rank,email\na,1,x\nb,2,y\nc,3,\n",
    ],
)
def test_other_last_rows_are_data(read, content):
    assert len(read(content)) == 3


@pytest.mark.parametrize("rows", [15, 40])
def test_numbers_of_both_signs_make_no_total_by_chance(read, rows):
    random = Random(1)
    for _ in range(25):
        cells = (f"r{number},{random.gauss(0, 50):.1f},{random.gauss(0, 9):.2f}\n" for number in range(rows))
        assert len(read("name,a,b\n" + "".join(cells))) == rows


def test_a_stray_quote_swallows_no_row(read):
    content = 'id\ttitle\n1\t"Untitled\n2\tCable\n3\tDisk 5"\n'
    titles = ['"Untitled', "Cable", 'Disk 5"']
    assert [row["title"] for row in read(content)] == titles
    assert read('id\ttitle\n1\t"Heroes" live\n')[0]["title"] == '"Heroes" live'
    assert read('id\ttitle\n1\t"two\nlines"\n')[0]["title"] == "two\nlines"
    with pytest.raises(BadFile, match="line 2: a quote joins lines"):
        read(content.replace("\t", ","))
    assert [row["title"] for row in read(content.replace("\t", ","), quote="none")] == titles


def test_compressed(read, embedded, read_pattern, tmp_path):
    embedded.execute(f"COPY (SELECT 1 AS a) TO '{tmp_path}/a.csv.zst'")
    assert read_pattern("a.csv.zst") == [{"a": 1}]
    packed = gzip.compress(CLEAN.encode())
    assert read(packed, "data.CSV.gz") == ROWS
    with pytest.raises(BadFile, match="cannot be decompressed"):
        read(packed[:-10], "data.csv.gz")


def test_files_of_one_date_have_the_same_columns(read_pattern, tmp_path):
    (tmp_path / "a[1].csv").write_text("id,n\n1,2\n")
    (tmp_path / "b.csv").write_text("N;ID\n4;03\n")
    assert read_pattern("*.csv") == [{"id": "1", "n": 2}, {"id": "03", "n": 4}]
    (tmp_path / "c.csv").write_text("id\n5\n")
    with pytest.raises(BadFile, match="has the column 'n'"):
        read_pattern("*.csv")


NUMBER_LIKE = st.one_of(
    st.from_regex(r"[-+]?0?[14](\.[01]{1,3})?", fullmatch=True),
    st.from_regex(r"(900719925474099|8944000000000000001|0\.1000000000000000000)[23]", fullmatch=True),
    st.sampled_from(["0", "-0", "0.0", "-0.0", "1e+0", "NaN", "nan", "(1)", "1-", "9" * 39]),
)


@given(st.lists(NUMBER_LIKE, min_size=2, max_size=4, unique=True))
@example(["0", "-0"])
@example(["0.0", "-0.0"])
def test_different_numbers_and_codes_stay_different(read, texts):
    rows = read("kind,code\n" + "".join(f"x,{text}\n" for text in texts), skip_footer=0, decimal_separator=".")
    assert len({row["code"] if row["code"] == row["code"] else "NaN" for row in rows}) == len(texts)


@given(
    days=st.lists(st.dates(date(1930, 1, 1), date(2029, 12, 31)), min_size=1, max_size=3),
    spelling=st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%Y", "%d-%b-%y"]),
    options=st.sampled_from([{}, {"earliest_year": 1930}]),
)
def test_a_date_is_read_rightly_or_refused(read, days, spelling, options):
    content = "kind,day\n" + "".join(f"x,{day:{spelling}}\n" for day in days)
    with suppress(BadFile):
        assert [row["day"] for row in read(content, **options)] == days
    assert [row["day"] for row in read(content, date_format=spelling, earliest_year=1930)] == days


@given(
    rows=st.lists(
        st.tuples(st.text('a é,;"\n\r\t|#\\', max_size=5), st.sampled_from(["\n", "\r\n", "\r"])), max_size=6
    ),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_no_row_is_lost_or_changed(read, rows, delimiter, end):
    content = f"id{delimiter}text{end}"
    for number, (text, ending) in enumerate(rows):
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow([number, text])
        content += line.getvalue().removesuffix("\r\n") + ending
    expected = [{"id": number, "text": text or None} for number, (text, _) in enumerate(rows)]
    assert read(content, quote="double") == expected

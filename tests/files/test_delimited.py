import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_detector.errors import UserError

pytestmark = pytest.mark.usefixtures("any_block_size")
quickly = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])

FIELDS = {"key": "host", "time": "time", "features": "cpu_load"}
CLEAN = 'time,host,cpu_load\n2024-01-02 08:00,"Zürich, 1",1234.5\n2024-01-31 20:00,007,-0.25\n'
EXPECTED = [("Zürich, 1", 1_704_182_400, 1234.5), ("007", 1_706_731_200, -0.25)]
SEMICOLONS = CLEAN.replace(",", ";").replace("h; 1", "h, 1")


def dated(first, second):
    return CLEAN.replace("2024-01-02 08:00", first).replace("2024-01-31 20:00", second)


SAME_TABLE = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", '\n\n  \n,,\n"","",""\n'),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "spaces": SEMICOLONS.replace("02 ", "02T").replace("31 ", "31T").replace(";", "   "),
    "spaces after separators": SEMICOLONS.replace(";", " , ").replace('" ,', '",'),
    "separator ends each line": CLEAN.replace("\n", ",\n"),
    "separator ends the header": CLEAN.replace("\n", ",\n", 1),
    "separator ends each row": CLEAN.replace("5\n", "5,\n"),
    "header's case and spaces": CLEAN.replace("time,host,cpu_load", " Time,HOST ,CPU Load"),
    "header as a comment": "# " + CLEAN,
    "title": "Load, by host\n\n" + CLEAN,
    "padded title": "Load,,\nhost,all,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "decimal comma": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "percent and minus sign": CLEAN.replace("5\n", "5%\n").replace("-0.", "\u22120."),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "day first": dated("02/01/2024 08:00", "31/01/2024 20:00"),
    "month first": dated("1/2/24 8:00 AM", "1/31/24 8:00 PM"),
    "dots": dated("02.01.2024 08:00:00", "31.01.2024 20:00:00"),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    found = read(content, **FIELDS)
    assert (found.rows, found.offsets, found.faults) == (EXPECTED, [0, 1], {})
    assert [(e["host"], e["cpu_load"]) for e in found.events] == [(k, x) for k, _, x in EXPECTED]


def test_bad_rows_are_rejected_in_place(read):
    found = read('T\n\na,x\n"two\nlines",1\nshort\n\na,2,3\n"open,4\nb,5\n"c",6\nd,no!\nTotal,12\n')
    assert (found.values, found.offsets) == ([1, 5, 6], [0, 4, 5])
    assert found.faults == {
        "line 6": "malformed: the row has 1 cell, and the header 2",
        "line 8": "malformed: the row has 3 cells, and the header 2",
        "line 9": "malformed: a quote is opened and not closed",
        "line 12": "not_a_number: \"x\" is 'no!', not a number",
        "line 13": "malformed: the row holds totals",
    }


@pytest.mark.parametrize("rows", [16_383, 16_384, 16_385])
def test_totals_are_found_wherever_a_batch_ends(read, rows):
    assert len(read("a,x\n" + "b,1\n" * rows + "Total,9\n").faults) == 1
    assert not read("a,x\n" + "Total,1\n" * (rows + 1)).faults


@pytest.mark.parametrize(
    "content", ['x,y\n7,1\n"1,234",1\n', "x;y\n7;1\n1.234;1\n", "x\n7\n1,234\n"]
)
def test_a_number_with_two_readings_names_the_setting(read, content):
    with pytest.raises(UserError, match=r"line 3, \"x\" is 1.234\. Set input\.decimal"):
        read(content)
    assert {read(content, decimal=mark).values[1] for mark in ".,"} == {1.234, 1234}


@pytest.mark.parametrize(("proof", "first"), [("0,5", 1.234), ("0.5", 1234), ("1,000,000", 1234)])
def test_later_numbers_settle_the_decimal_mark(read, proof, first):
    assert read("x;y\n" + "1,234;1\n" * 100 + f"{proof};1\n" * 60).values[0] == first


def test_one_stray_comma_does_not_turn_points_into_thousands(read):
    assert read('x,y\n"1,5",1\n' + "1.234,1\n" * 100).values[-1] == 1.234


def test_a_date_with_two_readings_names_the_setting(read):
    content = "t,x\n" + "01/01/2024,1\n" * 100 + "01/02/2024,1\n"
    with pytest.raises(UserError, match=r"line 102, .* input\.date_order"):
        read(content, time="t")
    assert read(content, time="t", date_order="day-first").rows[-1][1] == 1_706_745_600
    assert (
        read(content + "01/01/2024,1\n" * 100 + "1/13/2024,1", time="t").rows[100][1]
        == 1_704_153_600
    )


def test_dates_in_both_orders_are_refused(read):
    with pytest.raises(UserError, match=r"line 3, .* input\.date_order"):
        read("t,x\n13/01/2024,1\n01/14/2024,1\n", time="t")


@pytest.mark.parametrize(
    ("unit", "cell"), [("spreadsheet", "45322.5"), ("yyyymmdd", "202401311200")]
)
def test_a_date_written_as_a_number_names_the_setting(read, unit, cell):
    with pytest.raises(UserError, match=rf'line 2, .* input\.time_unit to "{unit}"'):
        read(f"t,x\n{cell},1\n", time="t")
    assert read(f"t,x\n{cell},1\n", time="t", time_unit=unit).rows == [("", 1_706_702_400, 1)]


def test_nanoseconds_keep_their_digits(read):
    assert read("t,x\n1700000000000001499,1\n", time="t").rows[0][1] == 1_700_000_000.000001


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_names_the_setting(read, encoding):
    with pytest.raises(UserError, match=r"input\.encoding"):
        read(CLEAN.encode(encoding), **FIELDS)
    assert read(CLEAN.encode(encoding), **FIELDS, encoding=encoding).rows == EXPECTED


def test_foreign_bytes_in_a_column_that_is_not_used_do_no_harm(read):
    assert read("x,°C\n1,é\n".encode("cp1252")).values == [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2\n3,4\n", "no header"),
        ("X,y,X\n1,2,3\n", "2 columns have that name"),
        ("xx;y\n1;2\n", 'Did you mean "xx"'),
        (" \n\n", "it is empty"),
        (b"\x89PNG\0\0", "not CSV"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(UserError, match=f"^data: .*{message}"):
        read(content)


@quickly
@given(
    st.lists(
        st.tuples(
            st.text('a ,;"\n\t', max_size=8), st.floats(allow_nan=False, allow_infinity=False)
        ),
        min_size=1,
    ),
    st.sampled_from(",\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back_exactly(read, rows, separator, quoting):
    rows = [(f"k{text}k", number) for text, number in rows]
    out = io.StringIO()
    csv.writer(out, delimiter=separator, quoting=quoting).writerows([("key", "x"), *rows])
    assert [(key, x) for key, _, x in read(out.getvalue(), key="key").rows] == rows


@quickly
@given(st.text('1a, "\n\0\ufeff', max_size=300))
def test_no_text_disturbs_the_rows_after_it(read, junk):
    found = read(f"key,x\n{junk}\n" + "last,42\n" * 3, key="key", decimal=".")
    assert found.values[-3:] == [42] * 3
    assert len(found.values) + len(found.faults) <= junk.count("\n") + 4


def test_a_field_may_be_both_a_feature_and_a_filter(read):
    assert read("x\nTRUE\nfalse\n", where={"x": True}).values == [1]
    assert read("x;y\n0,5;1\n2,5;1\n", where={"x": "> 1"}).values == [2.5]


def test_missing_and_odd_cells_leave_the_others_alone(read):
    found = read("x,y\n0.1,1\n,1\nN/A,1\n+2,1\n3 ,1\nyes,1\n1e999,1\n", features="x,y")
    assert found.values == [0.1, None, None, 2, 3, 1, None]

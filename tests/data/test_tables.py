"""CSV and TSV, as people save them."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from readers import CLASSES, PREDICT, VALUES, Refused, assert_holds, load
from writers import random_images, write

PLAIN = "width,height,label\n1.5,-20,café\n0.25,3000,tea\n7,4.125,café\n"
X = np.array([[1.5, -20], [0.25, 3000], [7, 4.125]])
SAME_TABLE = {
    "plain": PLAIN,
    "no last line end": PLAIN[:-1],
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "spaces": PLAIN.replace(",", "   "),
    "padded": PLAIN.replace(",", "\u00a0 ,\t "),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "titles": 'Drinks, by label\n"Exported today",,\n\n' + PLAIN,
    "empty rows": PLAIN.replace("\n", "\n\n,,\n \n"),
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "comments": "# made by hand\n# " + PLAIN.replace("7,", "# a remark, with commas, in it\n7,"),
    "footnote": PLAIN + "\nSource: the shop,,\n",
    "total": "id,width,height,label\n1,1.5,-20,café\n2,0.25,3000,tea\n3,7,4.125,café\nTotal,8.75,2984.125,3\n",
    "repeated header": PLAIN.replace("7,", "\ufeffwidth,height,label\n7,"),
    "capitals": PLAIN.replace("label", "Label"),
    "row numbers": ",width,height,label\n0,1.5,-20,café\n1,0.25,3000,tea\n2,7,4.125,café\n",
    "id": "label,width,Id,height\ncafé,1.5,a7,-20\ntea,0.25,b2,3000\ncafé,7,c1,4.125\n",
    "formatted": 'width,height,label\n$1.50,(20),café\n25%,"3,000",tea\n+7.,4125E-3,"café"\n',
    "European": "width;height;label\n1,50 €;\u221220;café\n,25;3.000,00;tea\n7;4,125;café\n",
    "French": "width;height;label\n1,5;-20;café\n0,25;3\u202f000;tea\n7;4,125;café\n",
}


def table(folder, text, name="table.csv", **options):
    return load(write(folder / name, text), **options)


@pytest.mark.parametrize("form", SAME_TABLE)
def test_forms_of_one_table(tmp_path, form):
    loaded = table(tmp_path, SAME_TABLE[form])
    assert_holds(loaded, X, [0, 1, 0])
    assert (loaded.classes, loaded.columns) == (["café", "tea"], ["width", "height"])
    assert_holds(table(tmp_path, SAME_TABLE[form], use=PREDICT, columns=["height", "width"]), X[:, ::-1], None)


@pytest.mark.parametrize("form", ["titles", "decimal commas", "tabs", "separator line", "footnote", "row numbers"])
def test_header_is_found_without_a_known_name(tmp_path, form):
    assert_holds(table(tmp_path, SAME_TABLE[form].replace("label", "kind"), target="-1"), X, [0, 1, 0])


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz", "table"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be", "cp1252"])
def test_encodings(tmp_path, encoding, name):
    loaded = table(tmp_path, PLAIN.encode(encoding), name)
    assert_holds(loaded, X, [0, 1, 0])
    assert loaded.classes == ["café", "tea"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_accents_far_into_a_file(tmp_path, encoding):
    """The first block is ASCII, and later ones end inside characters."""
    name = "€é" * 40 + "😀" * 40 * (encoding != "cp1252")
    loaded = table(tmp_path, ("a,label\n" + "1,tea\n" * 12000 + f"22,{name}\n" * 1500).encode(encoding))
    assert (loaded.classes, list(np.bincount(loaded.y))) == (["tea", name], [12000, 1500])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("other", ["tea", "the best of them in the shop"])
def test_one_accent_as_the_last_character(tmp_path, other, encoding):
    loaded = table(tmp_path, f"a,label\n1,{other}\n2,café".encode(encoding))
    assert loaded.classes == ["café", other]
    assert any("is a guess" in notice for notice in loaded.notices) == (encoding != "utf-8")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("shift_jis", ["とうきょうのまち", "大阪の店です"]), ("cp1251", ["большой дом", "новая квартира"])],
)
def test_other_code_pages(tmp_path, encoding, names):
    text = "a,label\n" + "".join(f"{n},{names[n % 2]}\n" for n in range(20))
    assert table(tmp_path, text.encode(encoding)).classes == names


def test_a_given_encoding_overrules_the_guess(tmp_path):
    content = "Temperatur (°C);højde;label\n1;2;Århus\n3;4;København\n".encode("cp1252")
    loaded = table(tmp_path, content, encoding="windows-1252")
    assert (loaded.columns, loaded.classes) == (["Temperatur (°C)", "højde"], ["København", "Århus"])
    assert loaded.notices == []
    with pytest.raises(Refused, match='encoding "klingon"'):
        table(tmp_path, content, encoding="klingon")


@pytest.mark.parametrize("cell", ["#DIV/0!", "#NAME?", "#¡VALOR!", "#NV", "Err:502", "#####"])
def test_failed_formulas_are_blanks(tmp_path, cell):
    loaded = table(tmp_path, f"a,label,b\n{cell},p,\n1.5,q,2\n2,{cell},3\n")
    assert_holds(loaded, np.float32([[np.nan, 1, np.nan, 1], [1.5, 0, 2, 0]]), [0, 1])


@pytest.mark.parametrize("units", ["kg,1/s,", "[m],-,text", ",(%),-", "-,-,-", "-,,"])
def test_a_row_of_units(tmp_path, units):
    rows = "1,2,p\n3,4,q\n5,6,p\n"
    loaded = table(tmp_path, f"a,b,label\n{units}\n{rows}")
    assert_holds(loaded, np.uint8([[1, 2], [3, 4], [5, 6]]), [0, 1, 0])
    assert "line 2: passing over this row" in loaded.notices[0]
    with pytest.raises(Refused, match='line 2, column 1 .*"kg" is not a number'):
        table(tmp_path, f"a,b,label\nkg,,p\n{rows}")


def test_full_width_digits(tmp_path):
    text = "a,day,label\n-1200.5,2024/01/31,10\n7%,2024/02/01,2\n"
    wide = text.translate({ord(c): ord(c) + 0xFEE0 for c in "0123456789-./%"})
    plain = table(tmp_path, text)
    assert_holds(table(tmp_path, wide), plain.x, plain.y)
    assert plain.x[0, 0] == -1200.5


@pytest.mark.parametrize("seed", range(12))
def test_what_the_csv_module_writes(tmp_path, seed):
    generator = np.random.default_rng(seed)
    names = sorted(["a,b;c\td", 'say "hi"', "two\nlines", "=1+1", "<script>", "猫🐈", "#1", "None"])
    x = (generator.normal(size=(3000, 3)) * 10.0 ** generator.integers(-9, 9, 3)).astype(np.float32)
    y = generator.permutation(3000) % len(names)
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=",;\t"[seed % 3], quoting=[csv.QUOTE_ALL, csv.QUOTE_MINIMAL][seed % 2])
    writer.writerows([["label", "a", "b", "c"], *([names[k], *map(float, row)] for row, k in zip(x, y))])
    loaded = table(tmp_path, stream.getvalue().encode("utf-16" if seed < 6 else "utf-8"))
    assert_holds(loaded, x, y)
    assert loaded.classes == names


@pytest.mark.parametrize("header", ["", "label," + ",".join(map(str, range(48)))])
def test_rows_of_pixels_fill_an_image(tmp_path, header):
    x, y = random_images(6, (3, 4, 4))
    np.savetxt(tmp_path / "a.csv", np.column_stack([y, x.reshape(6, -1)]), delimiter=",", header=header)
    target = "label" if header else "1"
    loaded = load(tmp_path / "a.csv", target=target, shape=(0, 0, 0))
    assert_holds(loaded, x, y)
    assert loaded.x.dtype == np.uint8
    assert_holds(load(tmp_path / "a.csv", use=PREDICT, target=target, shape=(3, 4, 4)), x, None)
    with pytest.raises(Refused, match=r"\[48\], but the model takes \[1, 28, 28\]"):
        load(tmp_path / "a.csv", target=target, shape=(1, 28, 28))


def test_one_column_with_decimal_commas(tmp_path):
    assert_holds(table(tmp_path, "a\n1,5\n2,25\n", use=PREDICT, columns=["a"]), np.array([[1.5], [2.25]]), None)


def test_kinds_of_target(tmp_path):
    def targets(cells, **options):
        loaded = table(tmp_path, "a,label\n" + "".join(f"1,{cell}\n" for cell in cells), **options)
        return loaded.classes, loaded.y.ravel().tolist()

    assert targets([10, 2, "2.0", -1]) == (["-1", "2", "10"], [2, 1, 1, 0])
    assert targets(["yes", "no"]) == (["no", "yes"], [1, 0])
    assert targets([1, 2.5]) == ([], [1, 2.5])
    assert targets([1, 2.5], target_kind=CLASSES) == (["1", "2.5"], [0, 1])
    assert targets([1, 2], target_kind=VALUES) == ([], [1, 2])
    prices = [1000 * n * n for n in range(10)]
    assert targets(prices) == ([], prices)


def test_words_become_one_input_each(tmp_path):
    text = "colour,ripe,label\nred,yes,a\ngreen,No,b\nred,no,a\n,TRUE,b\n"
    other = write(tmp_path / "other.csv", "label,extra,ripe,colour\nb,?,0,green\n")
    loaded = table(tmp_path, text, validation=other)
    assert loaded.columns == ["colour=red", "colour=green", "ripe"]
    assert_holds(loaded, np.array([[1, 0, 1], [0, 1, 0], [1, 0, 0], [0, 0, 1]]), [0, 1, 0, 1])
    assert_holds(loaded.second, np.array([[0, 1, 0]]), [1])
    new = table(tmp_path, "colour,ripe\nblue,1\nGreen,0\nblue,0\n", use=PREDICT, columns=loaded.columns)
    assert_holds(new, np.array([[0, 0, 1], [0, 1, 0], [0, 0, 0]]), None)
    (notice,) = new.notices
    assert 'line 2: "blue" is not a category of "colour"' in notice
    with pytest.raises(Refused, match='needs the column "ripe"'):
        table(tmp_path, "colour,size\nred,1\n", use=PREDICT, columns=loaded.columns)


@pytest.mark.parametrize("other", ["CAFÉ", "café.", "cafe\u0301", "\uff43afé"])
def test_other_spellings_of_a_class(tmp_path, other):
    respelled = write(tmp_path / "other.csv", PLAIN.replace("café", other))
    assert_holds(table(tmp_path, PLAIN, validation=respelled).second, X, [0, 1, 0])
    assert len(table(tmp_path, PLAIN.replace("café", other, 1)).classes) == 3


def test_spellings_of_a_category(tmp_path):
    rows = zip(["NEW  YORK", "New York", "Rome", "New York", "rome."], ["AA", "Aa", "aa", "AA", "aa"], strict=True)
    text = "city,gene,label\n" + "".join(f"{city},{gene},1\n" for city, gene in rows)
    loaded = table(tmp_path, text, tidy_columns=True)
    assert loaded.columns == ["city=New York", "city=Rome", "gene=AA", "gene=Aa", "gene=aa"]
    np.testing.assert_array_equal(loaded.x[:, :2], np.eye(2)[[0, 0, 1, 0, 1]])
    apart = table(tmp_path, text)
    assert len(apart.columns) == 7
    np.testing.assert_array_equal(table(tmp_path, text, use=PREDICT, columns=apart.columns).x, apart.x)


def test_infinities_and_estimates_among_numbers(tmp_path):
    text = "ratio,unit,label\n1,INF,1.5\n-inf,CAV,2\nabout 300,INF,~3\nCa. 2.5,CAV,4\n5,INF,inf\n"
    loaded = table(tmp_path, text, target_kind=VALUES)
    assert loaded.columns == ["ratio", "ratio:blank", "unit=INF", "unit=CAV"]
    x = np.array([[1, 0, 1, 0], [np.nan, 1, 0, 1], [300, 0, 1, 0], [2.5, 0, 0, 1]])
    assert_holds(loaded, x, [[1.5], [2], [3], [4]])
    assert any('line 3, column 1 (ratio): "-inf" is read as a blank' in notice for notice in loaded.notices)


@pytest.mark.parametrize(("form", "unit"), [("{} kg", "kg"), ("{}°C", "°C"), ("USD {}", "USD"), ("{} m2", "m2")])
def test_numbers_with_one_unit(tmp_path, form, unit):
    x = np.array([np.nan, *np.arange(-2, 10) * 1.25])
    cells = ["Unknown", *(form.format(value).replace(".", ",") for value in x[1:])]
    text = "size;label\n" + "".join(f"{cell};a\n" for cell in cells)
    loaded = table(tmp_path, text)
    assert loaded.columns == [f"size:in {unit}", "size:blank"]
    assert_holds(loaded, np.stack([x, np.isnan(x)], 1), [0] * len(x))
    assert_holds(table(tmp_path, text, use=PREDICT, columns=loaded.columns), loaded.x, None)
    with pytest.raises(Refused, match=f'line 15, .*"3 lb" lacks the unit "{unit}"'):
        table(tmp_path, text + "3 lb;a\n", use=PREDICT, columns=loaded.columns)


@pytest.mark.parametrize(
    "form", ["%a, %d %b %Y %H:%M:%S GMT", "%A, %B %dth, %Y %I:%M %p EST", "%Y-%m-%d %H:%M CEST", "%Y年%m月%d日 %H:%M"]
)
def test_dates_with_weekdays_ordinals_and_zones(tmp_path, form):
    times = pd.date_range("2023-12-04 06:00", periods=12, freq="774h")
    text = "when;label\n0000-00-00;a\n" + "".join(f"{cell};a\n" for cell in times.strftime(form))
    x = table(tmp_path, text).x
    np.testing.assert_array_equal(x[:, 0], [np.nan, *(times - pd.Timestamp(0)) / pd.Timedelta("1D")])
    np.testing.assert_array_equal(x[:, -1], np.isnan(x[:, 0]))


def test_listed_names_may_hold_commas(tmp_path):
    assert table(tmp_path, 'a,"b, c","d,e",label\n1,2,3,x\n', ignore="b, c,d,e").columns == ["a"]


@pytest.mark.parametrize("form", ["serial", "joined", "mixed"])
def test_dates_as_numbers(tmp_path, form):
    days = pd.date_range("1999-12-30", periods=12, freq="59D")
    texts, serials = days.strftime("%Y-%m-%d"), (days - pd.Timestamp("1899-12-30")).days
    cells = {"serial": serials, "joined": days.strftime("%Y%m%d"), "mixed": [*texts[:2], *serials[2:]]}[form]
    plain, other = ("OrderDate,label\n" + "".join(f"{cell},a\n" for cell in column) for column in (texts, cells))
    expected = table(tmp_path, plain)
    assert_holds(table(tmp_path, other, tidy_columns=True), expected.x, expected.y)
    assert_holds(table(tmp_path, other, use=PREDICT, columns=expected.columns), expected.x, None)
    assert table(tmp_path, other).columns == (expected.columns if form == "mixed" else ["OrderDate"])
    with pytest.raises(Refused, match='line 2, .*"2024" is not a date'):
        table(tmp_path, "OrderDate\n2024\n", use=PREDICT, columns=expected.columns)


def test_names_are_not_categories(tmp_path):
    text = "name,day,size,label\n" + "".join(f"item {n},2024-01-{n},{n},{n % 2}\n" for n in range(10, 30))
    loaded = table(tmp_path, text)
    assert loaded.columns == ["day:days", "day:year sin", "day:year cos", "day:week sin", "day:week cos", "size"]
    assert '"name", which looks like an ID' in loaded.notices[0]
    assert '"size" looks like an ID, but is used' in loaded.notices[2]
    assert table(tmp_path, text, ignore="name, Day").columns == ["size"]


@pytest.mark.parametrize(
    "text", ["a;label\n12;x\n1.234;y\n", 'a,label\n12,x\n"1,234",y\n', "a\tlabel\n12\tx\n1,234\ty\n"]
)
def test_ambiguous_marks_are_not_guessed(tmp_path, text):
    with pytest.raises(Refused, match=r"line 3, column 1 \(a\): .1.234. may have .*--decimal"):
        table(tmp_path, text, skip_corrupt=True)
    readings = {table(tmp_path, text, decimal_mark=mark).x[1, 0] for mark in ".,"}
    assert readings == {np.float32(1.234), 1234}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,label\n", "no rows"),
        ("a," * 300000 + "label\n", "line 1: a row has at most"),
        ("a," * 100000 + "label\n" + "1,2\n" * 10000, "far fewer cells"),
        ("label\n1\n", "no columns of inputs"),
        ("a,b\n1,2\n", 'line 1: no column is called "label"; with --target, choose from "a", "b"'),
        ("1,2\n3,4\n", "no header.*from 1 to 2 with --target"),
        ("label,a,label\n1,2,3\n", "columns 1 and 3 are both"),
        ('a,label\n1,x\n2,"y\n3,z\n', "line 3, column 2: the quote is never closed"),
        ("a,label\n1,x\n2\0,y\n", "line 3: a zero byte"),
        ("a,label\n1,1.5\n2,2.5\n3,oops\n", 'line 4, column 2 .* "oops" is not a number'),
    ],
    ids=lambda value: value[:20],
)
def test_faults_of_the_table(tmp_path, text, message):
    with pytest.raises(Refused, match=message):
        table(tmp_path, text)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,5,2,tea", "column 4: the row has 4 cells"),
        ("1,2O,tea", 'column 2 .* "2O" is not a number'),
        ("1,about two,tea", "column 2 .* is not a number"),
        ("1,1e99,tea", "column 2 .* too large"),
    ],
)
def test_bad_row_is_named_or_skipped(tmp_path, row, message):
    with pytest.raises(Refused, match=f"table.csv, line 5, {message}"):
        table(tmp_path, PLAIN + row)
    loaded = table(tmp_path, PLAIN + row, skip_corrupt=True)
    assert_holds(loaded, X, [0, 1, 0])
    assert "line 5" in loaded.notices[0]


@pytest.mark.parametrize("blank", ["", "N/A", "?"])
def test_blanks_are_marked_or_skipped(tmp_path, blank):
    text = PLAIN + f"1,{blank},tea\n1,2\n"
    loaded = table(tmp_path, text)
    assert loaded.columns == ["width", "height", "height:blank"]
    assert_holds(loaded, np.array([*np.c_[X, [0, 0, 0]], [1, np.nan, 1]]), [0, 1, 0, 1])
    assert "line 6: leaving out this row, which has a missing target" in loaded.notices[0]
    assert '1 blank cell, in "height"' in loaded.notices[1]
    assert_holds(table(tmp_path, text, skip_corrupt=True), X, [0, 1, 0])


DATE_FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y"]


@pytest.mark.parametrize("time", ["", "T%H:%M:%S.%f+01:00", " %I:%M %p"])
@pytest.mark.parametrize("form", DATE_FORMS)
def test_dates_are_read_as_pandas_wrote_them(tmp_path, form, time):
    dates = pd.date_range("1996-02-29", periods=40, freq="5003h" if time else "211D")
    loaded = one_column(tmp_path, [f'"{text}"' for text in dates.strftime(form + time)])
    days = np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1))
    turns = [np.floor(days) / 365.2425, np.floor(days) / 7, *[days] * bool(time)]
    expected = [days, *(wave(2 * np.pi * turn) for turn in turns for wave in (np.sin, np.cos))]
    np.testing.assert_allclose(loaded.x, np.transpose(expected), rtol=1e-7, atol=1e-6)


@pytest.mark.parametrize("form", ["%Y-%m", "%Y/%m", "%b %Y", "%B-%Y"])
def test_months_are_their_first_days(tmp_path, form):
    months = pd.date_range("2019-11-01", periods=30, freq="MS")
    np.testing.assert_array_equal(one_column(tmp_path, months.strftime(form)).x[:, 0], (months - pd.Timestamp(0)).days)


@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_times_of_day(tmp_path, form):
    times = pd.date_range("1970-01-01", periods=30, freq="47min")
    loaded = one_column(tmp_path, times.strftime(form))
    days = np.asarray((times - pd.Timestamp(0)) / pd.Timedelta(days=1))
    expected = np.transpose([days, np.sin(2 * np.pi * days), np.cos(2 * np.pi * days)])
    np.testing.assert_allclose(loaded.x, expected, atol=1e-6)
    with pytest.raises(Refused, match="line 3, .* is not a time of day"):
        one_column(tmp_path, ["9:30", "25:10"], use=PREDICT, columns=loaded.columns)


def test_a_list_in_a_cell_is_one_class_with_a_notice(tmp_path):
    loaded = table(tmp_path, "a,label\n1,rock;pop\n2,pop\n")
    assert loaded.classes == ["pop", "rock;pop"]
    assert '"rock;pop" is taken as one class' in loaded.notices[0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "line 2, .* --date-order"),
        (["13/02/2024", "02/13/2024", "01/02/2024"], "write them one way"),
        (["2024-01-10", "2024-01-11", "2023-02-29"], "line 4, .* is not a date"),
    ],
)
def test_unclear_dates_are_not_guessed(tmp_path, cells, message):
    with pytest.raises(Refused, match=message):
        one_column(tmp_path, cells)


def test_folder_of_tables(tmp_path):
    write(tmp_path / "train.csv", PLAIN)
    write(tmp_path / "sample_submission.csv", "id,label\n1,tea\n")
    write(tmp_path / "test.csv", "width,height\n1,2\n")
    assert load(tmp_path).second is None
    write(tmp_path / "test.csv", "\nlabel;height;width\ntea;2;1\n")
    second = load(tmp_path).second
    assert_holds(second, np.array([[1, 2]]), [1])
    assert second.names == [f"{tmp_path}/test.csv:3"]


def one_column(folder, cells, **options):
    return table(folder, "a,label\n" + "".join(f"{cell},x\n" for cell in cells), **options)


@pytest.mark.parametrize("words", ["18-24 25-34 65+", "1st 2nd 3rd", "0 1 2 3+", "2 4 more", "<5 5-9 many", "1.5 2 2+"])
def test_categories_may_have_digits(tmp_path, words):
    cells = words.split()
    loaded = one_column(tmp_path, cells * 3)
    assert loaded.columns == [f"a={cell}" for cell in cells]
    np.testing.assert_array_equal(loaded.x, np.tile(np.eye(len(cells)), (3, 1)))


@pytest.mark.parametrize(
    "cells",
    [[1, 2, 3] * 9 + ["l"], [*range(30), "3+", "3+"], [*(f"{n} kg" for n in range(30)), 7], ["1 kg", "2 kg", "5 g"]],
)
def test_mistakes_are_not_categories(tmp_path, cells):
    with pytest.raises(Refused, match="is not a number"):
        one_column(tmp_path, cells)


@pytest.mark.parametrize(
    ("last", "rows"), [("Total,12,30,a", 2), ("Total,4,9,a", 3), ("Total,4,9,", 2), ("Sum,12.01,,a", 2)]
)
def test_a_total_must_add_up(tmp_path, last, rows):
    loaded = table(tmp_path, "brand,x,y,label\nShell,5,10,a\nEsso,7,20,b\n" + last)
    assert loaded.columns == [*["brand=Shell", "brand=Esso", "brand=Total"][:rows], "x", "y"]
    assert len(loaded.x) == rows
    assert "line 4" in loaded.notices[0]


def test_a_known_category_is_no_total(tmp_path):
    columns = ["brand=Total", "brand=Esso", "x"]
    loaded = table(tmp_path, "brand,x\nEsso,1\nEsso,2\nTotal,3\n", use=PREDICT, columns=columns)
    assert loaded.x.tolist() == [[0, 1, 1], [0, 1, 2], [1, 0, 3]]


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("target", ["-1", "2"])
def test_the_header_and_index_of_pandas(tmp_path, index, target):
    frame = pd.DataFrame([[0.5, 2, 1], [0, 1, 2], [1.5, 0, 1]])
    loaded = table(tmp_path, frame.to_csv(index=index), target=target)
    assert_holds(loaded, frame.to_numpy()[:, :2], [0, 1, 0])
    assert loaded.columns == ["0", "1"]
    assert "header" in loaded.notices[0]
    assert any("an index" in notice for notice in loaded.notices) == index
    swapped = table(tmp_path, frame.to_csv(index=not index), use=PREDICT, columns=["1", "0"])
    assert_holds(swapped, frame.to_numpy()[:, 1::-1], None)


@pytest.mark.parametrize(
    ("text", "x", "notice"),
    [
        ("0,1,2\n1,1,0\n", [[0, 1], [1, 1]], "line 1: no header was found"),
        ("0,5,1\n1,7,0\n2,6,1\n3,1,0\n", [[0, 5], [1, 7], [2, 6], [3, 1]], "first column counts the rows"),
        ("Sales\na,b,c\n1,2,0\n3,4,1\n", [[1, 2], [3, 4]], 'passing over the 1 row above, from "Sales"'),
        ("index,b,c\n7,2,0\n9,4,1\n", [[2], [4]], 'leaving out column 1 ("index")'),
        ("index,b,c\n1.5,2,0\n1.25,4,1\n", [[1.5, 2], [1.25, 4]], ""),
        ("a,b,c\n1,,0\n3,,1\n", [[1], [3]], '"b", which is empty'),
    ],
)
def test_what_was_assumed_is_said(tmp_path, text, x, notice):
    loaded = table(tmp_path, text, target="-1")
    assert loaded.x.tolist() == x
    assert notice in "\n".join(loaded.notices)

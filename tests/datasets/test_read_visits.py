import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from skadprog.datasets import read_visits

CLEAN = "id,date,sex,dx,volume\n007,2011-04-03,F,MCI,1234.5\n007,2015-04-23,F,AD,\nNA,2012-01-05,M,CN,-0.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def with_dates(*dates):
    text = CLEAN
    for old, new in zip(["2011-04-03", "2015-04-23", "2012-01-05"], dates, strict=True):
        text = text.replace(old, new)
    return text


@pytest.fixture
def expected():
    columns = {
        "subject": ["007", "007", "NA"],
        "time": [0, 1481 / 365.25, 0],
        "date": pd.to_datetime(["2011-04-03", "2015-04-23", "2012-01-05"]).as_unit("us"),
        "sex": ["F", "F", "M"],
        "dx": pd.Categorical(["MCI", "AD", "CN"], ["CN", "MCI", "AD"], ordered=True),
        "volume": [1234.5, np.nan, -0.25],
    }
    return pd.DataFrame(columns).set_index(["subject", "time"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("1234", "1.234"),
        "sep=;\n" + SEMICOLONS,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        'Export by id and date\n"Memory clinic,\nspring",,\n\n' + CLEAN,
        CLEAN.replace("id,date,sex,dx", "ID,Date,Gender,DIAGNOSIS"),
        CLEAN.replace("F,", "female,").replace("AD", "MCI to Dementia").replace("CN", "Control"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-0.25", "−0.25"),
        CLEAN.replace("007", "007\0", 1).replace("AD,", "AD,n/a"),
        with_dates("03/04/2011", "23/04/2015", "5/1/2012"),
        with_dates("4/3/11", "4/23/15", "1/5/12"),
        with_dates("03.04.2011", "23.04.2015", "2012-01-05"),
        with_dates("3 Apr 2011", '"April 23, 2015"', "05-Jan-12"),
        with_dates("03apr2011", "23APR2015:00:00:00", "05jan2012"),
        CLEAN.replace("AD,", "AD,.a"),
        CLEAN.replace("007", "００７", 1),
        '"id" "date" "sex" "dx" "volume"\n"1" "007" 2011-04-03 "F" "MCI" 1234.5\n'
        '"2" "007" 2015-04-23 "F" "AD" NA\n"3" "NA" 2012-01-05 "M" "CN" -0.25\n',
        with_dates("20110403", "20150423", "20120105"),
        with_dates("2011-04-03T02:00+02:00", "2015-04-23T00:00Z", "2012-01-04T19:00-05:00"),
    ],
)
def test_files_as_people_save_them_give_the_same_table(write, expected, text):
    assert_frame_equal(read_visits(write(text), "id", "date"), expected)


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (with_dates("03/04/2011", "2015-04-23", "05/01/2012"), "03/04/2011.*dayfirst=", {"dayfirst": True}),
        (CLEAN + "007,2011-04-03,F,MCI,9\n", "007.*'volume'.*repeated=", {"repeated": "first"}),
    ],
)
@pytest.mark.filterwarnings("ignore:2 rows that repeat")
def test_an_ambiguous_file_names_the_argument_that_settles_it(write, expected, text, message, options):
    with pytest.raises(ValueError, match=message):
        read_visits(write(text), "id", "date")
    assert_frame_equal(read_visits(write(text), "id", "date", **options), expected)


@pytest.mark.parametrize("text", ["subject;x\na;1,234\n", 'subject,x\na,"1,234"\n', "subject\tx\na\t1,234\n"])
def test_a_mark_that_may_be_decimal_or_thousands_is_not_guessed(write, text):
    with pytest.raises(ValueError, match=r"'1,234'.*decimal="):
        read_visits(write(text))
    assert read_visits(write(text), decimal=",")["x"].item() == 1.234
    assert read_visits(write(text), decimal=".")["x"].item() == 1234


def test_a_quoted_comma_does_not_turn_other_decimals_into_thousands(write):
    assert read_visits(write('subject,apoe,x\na,"3,4",2.345\n'))["x"].item() == 2.345


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(write, encoding):
    path = write("subject,x\nZoë,1\n", encoding=encoding)
    with pytest.raises(ValueError, match="`encoding`"):
        read_visits(path)
    assert read_visits(path, encoding=encoding).index.tolist() == [("Zoë", 0)]


def test_excel_with_a_title_and_other_sheets(tmp_path, expected):
    pytest.importorskip("openpyxl")
    path, table = tmp_path / "visits.xlsx", expected.reset_index().drop(columns="time")
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["Notes"]).to_excel(book, sheet_name="notes")
        table.to_excel(book, sheet_name="visits", startrow=2, startcol=1, index=False)
    assert_frame_equal(read_visits(path, time="date"), expected)
    with pd.ExcelWriter(path, mode="a") as book:
        table.fillna({"volume": 7}).replace({7: "#DIV/0!"}).to_excel(book, sheet_name="old", index=False)
    with pytest.raises(ValueError, match="`sheet`: 'visits', 'old'"):
        read_visits(path, time="date")
    with pytest.warns(UserWarning, match="Excel error.*volume"):
        assert_frame_equal(read_visits(path, time="date", sheet="old"), expected)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_parquet_with_any_dtypes(tmp_path, expected, backend):
    pytest.importorskip("pyarrow")
    table = expected.droplevel("time").astype({"volume": "float32", "dx": "category"})
    table["date"] = table["date"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    table.convert_dtypes(dtype_backend=backend).to_parquet(tmp_path / "visits.parquet")
    assert_frame_equal(read_visits(tmp_path / "visits.parquet", time="date"), expected)


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.zip", "csv.bz2", "csv.xz"])
def test_compressed_text(tmp_path, expected, suffix):
    path = tmp_path / f"visits.{suffix}"
    expected.droplevel("time").to_csv(path, sep=";", decimal=",")
    assert_frame_equal(read_visits(path, time="date"), expected)


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_files_of_statistics_programs(tmp_path, expected, suffix):
    library, path = pytest.importorskip("pyreadstat"), tmp_path / f"visits.{suffix}"
    expected["zero"] = 0.0
    table = expected.droplevel("time").reset_index().astype({"subject": object, "sex": object, "dx": object})
    labels = {} if suffix == "xpt" else {"variable_value_labels": {"sex": {1: "male", 2: "female"}}}
    table = table.assign(sex=[2, 2, 1]) if labels else table
    getattr(library, f"write_{suffix.replace('xpt', 'xport')}")(table, str(path), **labels)
    assert_frame_equal(read_visits(path, time="date"), expected)


def test_the_data_frame_among_the_objects_of_an_r_file(expected):
    pytest.importorskip("rdata")
    path = Path(__file__).with_name("visits.rda")  # from visits.R
    visits = read_visits(path, time="date")
    assert_frame_equal(visits[expected.columns], expected)
    assert visits["grade"].cat.codes.tolist() == [1, 2, 0]
    assert visits["seen"].isna().tolist() == [False, True, False]
    assert read_visits(path, time="delay").index.equals(expected.index)


def test_a_frame_is_read_and_left_as_it_was(expected):
    table = expected.droplevel("time").rename(columns={"sex": "Gender"}).iloc[::-1]
    before = table.copy()
    visits = read_visits(table, time="date")
    assert_frame_equal(visits, expected)
    visits.iloc[:, -1] = 0.0
    assert_frame_equal(table, before)
    assert_frame_equal(read_visits(expected, unit="years"), expected)


def test_a_polars_frame(expected):
    polars = pytest.importorskip("polars")
    table = polars.read_csv(CLEAN.encode(), try_parse_dates=True)
    assert_frame_equal(read_visits(table, "id", "date"), expected)
    graded = table.with_columns(grade=polars.col("dx").cast(polars.Enum(["CN", "MCI", "AD"])))
    assert read_visits(graded, "id", "date")["grade"].cat.codes.tolist() == [1, 2, 0]


def test_a_stray_cell_does_not_blow_up_a_workbook(tmp_path):
    book, path = pytest.importorskip("openpyxl").Workbook(), tmp_path / "visits.xlsx"
    for row in [("subject", "x"), ("a", 1)]:
        book.active.append(row)
    book.active["XFD900000"].number_format = "0.0"  # a format is no value
    book.save(path)
    assert read_visits(path)["x"].tolist() == [1]
    book.active["XFD1048576"] = "oops"
    book.save(path)
    with pytest.raises(ValueError, match="row 1,048,576 and column 16,384; the limit is 50,000,000 cells"):
        read_visits(path)


@pytest.mark.parametrize(
    ("suffix", "module"),
    [("xlsx", "openpyxl"), ("parquet", "pyarrow"), ("sav", "pyreadstat"), ("rda", "rdata")],
)
def test_binary_files_that_cannot_be_opened(write, monkeypatch, suffix, module):
    path = write(CLEAN, f"visits.{suffix}")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=r"\[files\]"):
            read_visits(path)
    pytest.importorskip(module)
    with pytest.raises(ValueError, match="cannot be read"):
        read_visits(path)


@pytest.mark.parametrize(
    ("name", "first", "second", "unit", "times"),
    [
        ("Months", 0, 18, None, [0, 1.5]),
        ("t", 0, 1461, "days", [0, 4]),
        ("t", 0, 18, None, [0, 18]),
        ("visit", "BL", "M06", None, [0, 0.5]),
        ("t", "Mar 2011", "March 2015", None, [0, 4]),
        ("age", 70, 72.5, None, [70, 72.5]),
    ],
)
def test_times_become_years_where_their_unit_is_known(write, name, first, second, unit, times):
    visits = read_visits(write(f"subject,{name},x\na,{second},2\na,{first},1\n"), time=name, unit=unit)
    assert_allclose(visits.index.get_level_values("time"), times)
    assert visits["x"].tolist() == [1, 2]


def test_an_age_that_stands_still_is_advanced(write):
    path = write("subject,time,Alter\na,0,70\na,24,70\n")
    with pytest.raises(ValueError, match="unit="):
        read_visits(path, rename={"alter": "age"})
    with pytest.warns(UserWarning, match="advanced"):
        assert read_visits(path, unit="months", rename={"alter": "age"})["age"].tolist() == [70, 72]


@pytest.mark.parametrize("header", ["x_bl,x_m06,X_M12", "x,x.6m,x 1 year", "m0_x,m6_x,m12_x"])
def test_wide_names(write, header):
    visits = read_visits(write(f"subject,dx,{header}\na,AD,1,,3\nb,CN,,,\n"))
    assert visits.index.tolist() == [("a", 0), ("a", 1), ("b", 0)]
    assert list(visits) == ["subject_dx", "x"]
    assert_array_equal(visits["x"], [1, 3, np.nan])


def test_wide_age_counts_from_a_baseline_that_has_no_scores(write):
    assert read_visits(write("subject,age,x_m24,x_bl\na,70,1,\n"))["age"].tolist() == [70, 72]


def test_a_name_that_only_looks_like_a_visit_stays(write):
    assert list(read_visits(write("subject,vitamin_D3,hippo_m3\na,1,2\n"))) == ["vitamin_D3", "hippo_m3"]
    assert list(read_visits(write("subject,vitamin_D3,x_bl,x_m6\na,1,2,3\n"))) == ["vitamin_D3", "x"]


def test_a_table_of_many_mixed_columns_takes_one_more_without_a_warning(write):
    header = "".join(f",x{k},note{k}" for k in range(120))
    visits = read_visits(write(f"subject,time{header}\na,0{',1,ok' * 120}\n"))
    assert visits.assign(new=1).shape == (1, 241)


def test_a_spelling_of_missing_that_first_comes_late(write):
    rows = "".join(f"a;{time};1,234;0,5\n" for time in range(150))
    visits = read_visits(write(f"subject;time;x;y\n{rows}a;150;NULL;0,5\n"))
    assert_array_equal(visits["x"], [1.234] * 150 + [np.nan])


def test_wide_with_a_date_for_each_visit(write):
    path = write("subject,age,date_v1,x_v1,date_v2,x_v2\na,70,2012-01-01,1,2016-01-01,2\n")
    visits = read_visits(path, time="date")
    assert visits.index.tolist() == [("a", 0), ("a", 4)]
    assert_array_equal(visits[["age", "x"]], [[70, 1], [74, 2]])


@pytest.mark.parametrize("missing", [[-999, "refused"], {"X": ["refused", -999]}])
def test_codes_become_nan_only_when_named(write, missing):
    path = write("subject,x,drug\na,1,None\nb,-999,None\nc,refused,None\n")
    with pytest.warns(UserWarning, match=r"'x' stays text.*missing=\['refused'\]"):
        assert read_visits(path)["x"].tolist() == ["1", "-999", "refused"]
    visits = read_visits(path, missing=missing)
    assert_array_equal(visits["x"], [1, np.nan, np.nan])
    assert visits["drug"].tolist() == ["None"] * 3


@pytest.mark.parametrize(
    ("rows", "message", "values"),
    [
        ("a,1,<5", "limit", [1, 5]),
        ("a,,2", "no time.*row 3", [1]),
        ("a,0,1", "merged", [1]),
        ("a,0,", "merged", [1]),
        ("Total,0,1", "totals.*'Total'", [1]),
        ("Exported on Monday", "nothing but", [1]),
    ],
)
def test_what_is_changed_or_left_out_is_announced(write, rows, message, values):
    with pytest.warns(UserWarning, match=message) as caught:
        assert read_visits(write(f"subject,time,x\na,0,1\n{rows}\n"))["x"].tolist() == values
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", {}, "no header"),
        ("subject,time\n", {}, "no rows"),
        ("subject,x,x\na,1,2\n", {}, "several columns named 'x'"),
        ("subject,x\na,1,5\n", {}, "more cells"),
        ("subject,x\na,1\nb,1,5\n", {}, "more cells"),
        ("subject,x\na,1\na,2\n", {}, "several rows.*`time`"),
        ("subject,x\na,1\n", {"time": "when"}, "`time` names 'when'"),
        ("subject,time\n\na,0\n,1\n", {}, "empty in row 4"),
        ("subject,time\n07,0\n7,1\n", {}, "leading zeros"),
        ("subject,time\na,v1\n", {}, "'v1' in row 2.*no time"),
        ("subject,time\na,inf\n", {}, "not a finite number"),
        ("subject,time\na,13/01/2011\na,01/13/2012\n", {}, "in one way"),
        ("subject,time\na,13/01/2011\n", {"dayfirst": False}, "not a date"),
        ("subject,time\na,2011-02-30\n", {}, "not a date"),
        ("subject,date\na,40603\n", {"time": "date"}, "not a date"),
        ("subject,t,Time\na,0,1\n", {"time": "t"}, "'Time'.*Rename"),
        ("subject,x_m12,x_1yr\na,0,1\n", {}, "same visit"),
        ("subject,x\na,1\n", {"rename": {"y": "z"}}, "`rename` names 'y'"),
        ("subject,x\na,1\n", {"missing": {"y": 9}}, "`missing` names 'y'"),
        ("subject,x\na,1\n", {"missing": [0]}, "Name its columns"),
        ("subject,x\na,1\n", {"unit": "hours"}, "`unit`"),
        ("subject,x\na,1\n", {"decimal": ";"}, "`decimal`"),
    ],
)
def test_bad_input_is_refused_with_the_cause(write, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_visits(write(text), **arguments)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("MCI due to Alzheimer’s disease", "MCI"),
        ("MCI not due to AD", "MCI"),
        ("Dementia due to AD", "AD"),
        ("AD dementia", "AD"),
        ("NL to MCI", "MCI"),
        *((label, label) for label in ["converted to AD", "Dementia not due to AD", "non-AD", "AD?", "CN+"]),
        *((label, label) for label in ["Vascular dementia", "MCI due to depression", "close to normal"]),
    ],
)
def test_a_diagnosis_is_known_as_a_whole_or_stays_as_typed(write, typed, read):
    assert read_visits(write(f"subject,dx\na,{typed}\n"))["dx"].item() == read


@pytest.mark.parametrize(
    ("values", "read"),
    [
        ([29, -999, 25], [29, np.nan, 25]),
        ([3500, -99, -998, 3400], [3500, np.nan, np.nan, 3400]),
        ([29, 999, -3], [29, np.nan, -3]),
        ([*range(30), -9], [*range(30), np.nan]),
        *((real, real) for real in ([600, 999, 20], [-80, -99, 10], [*range(-8, 30), -9], [3, -9], [999])),
    ],
)
@pytest.mark.filterwarnings("ignore:Codes far from")
def test_a_usual_code_is_missing_unless_it_may_be_a_value(values, read):
    table = pd.DataFrame({"subject": "a", "days": range(len(values)), "x": values, "y": 0})
    assert_array_equal(read_visits(table, time="days")["x"], read)
    assert_array_equal(read_visits(table, time="days", missing={"x": []})["x"], values)


def test_a_code_is_announced_but_a_time_is_none(write):
    with pytest.warns(UserWarning, match="not measured: -999 in 'x'. Name"):
        visits = read_visits(write("subject,days,x,y\na,0,1,0\na,999,-999,0\n"), time="days", missing=["?"])
    assert visits.index.tolist() == [("a", 0), ("a", 999 / 365.25)]


@pytest.mark.filterwarnings("ignore:.* rows that repeat")
def test_repeated_numbers_can_be_averaged_but_not_diagnoses(write):
    text = "subject,time,dx,x,y\na,0,CN,1,\na,0,CN,2,5\na,0,,6,\na,1,MCI,7,8\n"
    assert read_visits(write(text), repeated="mean").to_numpy().tolist() == [["CN", 3, 5], ["MCI", 7, 8]]
    with pytest.raises(ValueError, match="differ in 'dx'"):
        read_visits(write(text + "a,1,AD,7,8\n"), repeated="mean")


def test_the_diagnosis_is_graded_only_where_its_order_is_known(write):
    def dx(source):
        return read_visits(source, subject="id", time="years")["dx"]

    text = "id,years,dx\na,0,Normal\na,1,\na,2,Dementia\n"
    assert dx(write(text)).cat.codes.tolist() == [0, -1, 2]
    assert dx(write(text + "b,0,Vascular dementia\n")).dtype != "category"
    own = pd.Categorical(["healthy", "stiff"], ["healthy", "stiff", "falls"], ordered=True)
    pytest.importorskip("pyarrow")
    pd.DataFrame({"id": "a", "years": [0, 1], "dx": own}).to_parquet(path := write("", "visits.parquet"))
    assert dx(path).dtype == pd.CategoricalDtype(["CN", "stiff", "falls"], ordered=True)


def test_a_sas_file_in_a_windows_encoding(tmp_path):
    path = tmp_path / "visits.xpt"
    table = pd.DataFrame({"SUBJECT": ["a"], "MMSE": 28.0, "NOTE": "caf#"}).astype({"SUBJECT": object})
    pytest.importorskip("pyreadstat").write_xport(table, str(path), file_format_version=5)
    path.write_bytes(path.read_bytes().replace(b"caf#", b"caf\xe9"))
    with pytest.raises(ValueError, match="`encoding`"):
        read_visits(path)
    for encoding in ("cp1252", "latin-1"):
        assert read_visits(path, encoding=encoding)["NOTE"].item() == "café"


def test_a_first_column_with_no_name_goes_unmentioned_only_if_it_counts_rows(write):
    assert list(read_visits(write(",subject,x\n1,a,5\n2,b,6\n"))) == ["x"]
    with pytest.warns(UserWarning, match="no name.*1.5"):
        read_visits(write(",subject,x\n1.5,a,5\n2.25,b,6\n"))

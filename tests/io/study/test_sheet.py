import datetime
import re
import zipfile

import openpyxl
import pytest

import parenchyma as pa
from parenchyma.io.study import table_file
from parenchyma.io.study.typed_numbers import parse_numbers

CLEAN = (
    "case,echoes,roi,field_strength_t,echo_times_ms,subject,date,Ferritin\n"
    "007,scans/a,scans/a.nii,1.5,1.1 2.2 3.3,Zoé Müller,2026-02-01,85.5\n"
    "b,scans/b,,3,,René,2026-03-04,90\n"
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".5", ",5").replace("1.1 2.2 3.3", "1,1 2,2 3,3")


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.csv").write_bytes(text.encode(encoding))
    return [(row.case, row.columns) for row in pa.io.read_sheet(tmp_path / "study.csv")]


def test_a_clean_sheet(tmp_path):
    (case, columns), (other, _) = read(tmp_path, CLEAN)
    assert (case.case, case.field_strength_t, case.echo_times_ms) == ("007", 1.5, (1.1, 2.2, 3.3))
    assert case.roi == str(tmp_path / "scans" / "a.nii")
    assert columns == {"subject": "Zoé Müller", "date": "2026-02-01", "Ferritin": "85.5"}
    assert other.roi is None


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (SEMICOLONS, "cp1252"),
        (SEMICOLONS.replace("Zoé Müller", "Zoé\xa0Müller"), "utf-8"),
        ("sep=;\n" + SEMICOLONS, "utf-8"),
        ("Iron study, case list\n\n" + CLEAN.replace("\nb", "\n,,,,,,,\n\nb"), "utf-8"),
        (CLEAN.replace("case,echoes,roi,field_strength_t", " Case,ECHOES ,ROI,Field strength T"), "utf-8"),
        (CLEAN.replace("/", "\\"), "utf-8"),
        (CLEAN.replace(",", ", ").replace("\n", ",,\n"), "utf-8"),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == read(tmp_path, CLEAN)


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_a_heading_may_hold_a_comma(tmp_path, delimiter):
    ((_, columns),) = read(tmp_path, "case|gas|FEV1, % predicted\na|b|84".replace("|", delimiter))
    assert columns == {"FEV1, % predicted": "84"}


def test_a_workbook_reads_the_same(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Notes"
    sheet = book.create_sheet()
    sheet.append(["Iron study"])
    sheet.append(CLEAN.splitlines()[0].split(","))
    sheet.append(
        [7, "scans/a", "scans/a.nii", 1.5, "1.1 2.2 3.3", "Zoé Müller", datetime.date(2026, 2, 1), 85.5]
    )
    sheet.append(["b", "scans/b", None, 3, None, "René", datetime.date(2026, 3, 4), 90])
    sheet["A3"].number_format = "000"
    book.save(tmp_path / "study.xlsx")
    assert [(row.case, row.columns) for row in pa.io.read_sheet(tmp_path / "study.xlsx")] == read(
        tmp_path, CLEAN
    )


def test_a_damaged_workbook_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "study.xlsx", "w") as book:
        book.writestr("[Content_Types].xml", "<Types")
    with pytest.raises(pa.InputError, match="not a readable XLSX"):
        pa.io.read_sheet(tmp_path / "study.xlsx")


def test_every_problem_is_reported_together_by_row(tmp_path):
    rows = ["a,1,", "A,2,", "a,3,", "../b,4,", "CON,5,", "c,6,wide", ",7,", "d,8,1,5"]
    text = "\n".join(["case,gas,settings.erosion_mm", *rows])
    with pytest.raises(pa.InputError) as refusal:
        read(tmp_path, text)
    causes = ["letter case", "already used", "not safe", "not safe", "erosion_mm", "no name", "more cells"]
    for number, (line, cause) in enumerate(zip(str(refusal.value).splitlines()[1:], causes, strict=True), 3):
        assert f"row {number}:" in line
        assert cause in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,gas\na,b", "no header row"),
        ("case,scan\na,b", "needs a 'gas' or an 'echoes'"),
        ("case,gas\n", "no cases"),
        ("case,gas,Gas\na,b,c", "more than one 'gas'"),
        ("case,gas,settings.erosoin_mm\na,b,3", "Did you mean 'erosion_mm'"),
        ("case,gas,maks\na,b,study.csv", "Did you mean 'mask'"),
        ("case,echoes,Liver ROI\na,b,study.csv", "Did you mean 'roi'"),
        ("case,echoes,liver_mask\na,b,liver.nii.gz", "Did you mean 'roi'"),
        ("case,gas,Lung segmentation\na,b,a.nrrd", "Did you mean 'mask'"),
        ("case,gas,1H scan\na,b,study.csv", "Did you mean 'proton'"),
        ("case,echoes,echo_times\na,b,1 2 3", "Did you mean 'echo_times_ms'"),
        ("case,echoes,TE (ms)\na,b,1 2 3", "Did you mean 'echo_times_ms'"),
        ("case,echoes,field_strength\na,b,3", "Did you mean 'field_strength_t'"),
        ("case,gas,Voxel size\na,b,3 3 9", "Did you mean 'spacing_mm'"),
        ("case,gas,erosion_m\na,b,3", "Did you mean 'erosion_mm'"),
        ("case,gas,Erosion mm\na,b,3", "Did you mean 'erosion_mm'"),
        ("case,echoes,liver.vessel_scheme\na,b,none", "Did you mean 'vessel_scheme'"),
        ("case,gas,echoes\na,b,c", "one scan"),
        ('case,gas\na,"b\nc,d\n', "quotation marks"),
        ("case,echoes,echo_times_ms\na,b,1 2 three", "plain numbers"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(pa.InputError, match=message):
        read(tmp_path, text)


def test_columns_that_only_resemble_ours_are_carried_through(tmp_path):
    ((_, columns),) = read(tmp_path, "case,gas,mask,old_mask,methods,vessel_echo\na,b,c,study.csv,x,2")
    assert list(columns) == ["old_mask", "methods", "vessel_echo"]


def test_series_is_that_of_the_rows_own_scan(tmp_path):
    (lung, _), (liver, _) = read(tmp_path, "case,gas,echoes,Series\na,b,,5\nc,,d,6")
    assert (lung.gas_series, liver.echoes_series) == ("5", "6")


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "MOST_ROWS", 2)
    with pytest.raises(pa.InputError, match="over 2 rows"):
        read(tmp_path, CLEAN)
    monkeypatch.setattr(table_file, "LARGEST_TABLE_BYTES", 10)
    with pytest.raises(pa.InputError, match="too large"):
        read(tmp_path, CLEAN)


def test_overrides_and_readers_masks(tmp_path):
    text = "case;gas;settings.erosion_mm;method;reference_one;one\na;a.nii;4,5;partial_volume;r.nii;x"
    ((case, columns),) = read(tmp_path, text)
    assert columns["one"] == "x"
    assert case.read_settings("lung") == pa.lung.Settings(erosion_mm=4.5, method="partial_volume")
    assert case.references == {"one": str(tmp_path / "r.nii")}


@pytest.mark.parametrize(
    "text", ["1.5,2,3.25", "1.5, 2, 3.25", "1,5; 2; 3,25", "[1.5 2 3.25]", "1,5 x 2 x 3,25"]
)
def test_lists_of_numbers(text):
    assert parse_numbers(text, "times") == (1.5, 2, 3.25)


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (";", ["1.234,5", "2 000", "7,25"], ["1234.5", "2000", "7.25"]),
        (";", ["1,234", "n/a"], ["1.234", "n/a"]),
        ("\t", ["1,234", "900"], ["1,234", "900"]),
    ],
)
def test_a_comma_becomes_a_point_only_where_it_must_be_one(tmp_path, delimiter, cells, expected):
    rows = [("case", "gas", "ferritin"), *((f"c{n}", "gas.nii", cell) for n, cell in enumerate(cells))]
    read_back = read(tmp_path, "\n".join(map(delimiter.join, rows)))
    assert [columns["ferritin"] for _, columns in read_back] == expected


@pytest.mark.parametrize(("name", "note"), [("c1", "LIC ≥7"), ("β1", "fine"), ("Zoë", "≥7"), ("José", "±2")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_rows_letters_do_not_change_anothers(tmp_path, name, note, encoding):
    (first, _), (_, columns) = read(tmp_path, f"case,gas,notes\n{name},a,none\nc2,b,{note}\n", encoding)
    assert (first.case, columns["notes"]) == (name, note)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('case,gas,fev1\na,g,3.125\nb,h,"2,9"', "'fev1' has '3.125'.*3,125 or 3125"),
        ("case;gas;fev1\na;g;3.1\nb;h;2,9", "'fev1' mixes decimal marks"),
        ("case;gas;fev1;ferritin\na;g;3,1;1.234\nb;h;2,9;900", "1,234 or 1234"),
        ("case;echoes;echo_times_ms\na;e;1,1 2.2 3,3", "mixes decimal marks"),
        ("case;gas;settings.erosion_mm\na;g;1,000", "Write 1.000 or 1000"),
    ],
)
def test_a_number_with_two_readings_is_refused(tmp_path, text, message):
    with pytest.raises(pa.InputError, match=message):
        read(tmp_path, text)


def test_commas_in_names_and_lists_are_not_decimal_marks(tmp_path):
    rows = read(tmp_path, "case;gas;subject;series;p_l_cutoffs_percent\na;g;1,10;3,4;4,10\nb;h;1,1;5;")
    assert [columns["subject"] for _, columns in rows] == ["1,10", "1,1"]
    assert (rows[0][0].gas_series, rows[0][0].overrides) == ("3,4", {"p_l_cutoffs_percent": (4, 10)})
    assert read(tmp_path, 'case,gas,segments\na,g,"4,5"')[0][1] == {"segments": "4,5"}


@pytest.mark.parametrize("stored", [b"<v />", b"<v>0</v>", b"<v>3</v>"])
def test_a_formula_needs_its_value(tmp_path, stored):
    book = openpyxl.Workbook()
    book.active.append(["case", "echoes", "field_strength_t"])
    book.active.append(["a", "e", "=2*1.5"])
    book.save(tmp_path / "script.xlsx")
    with zipfile.ZipFile(tmp_path / "script.xlsx") as old, zipfile.ZipFile(tmp_path / "s.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", stored, old.read(name)))
    if b"3" in stored:
        assert pa.io.read_sheet(tmp_path / "s.xlsx")[0].case.field_strength_t == 3
    else:
        with pytest.raises(pa.InputError, match="never calculated, in C2"):
            pa.io.read_sheet(tmp_path / "s.xlsx")


def test_rows_of_units_and_totals_are_not_cases(tmp_path):
    header, *rows = CLEAN.splitlines()
    edited = [header, ",,,T,ms,,,ng/mL", rows[0], header, rows[1], "Total,,,,,,,175.5"]
    assert read(tmp_path, "\n".join(edited)) == read(tmp_path, CLEAN)


def test_a_case_cannot_take_the_name_of_the_studys_record(tmp_path):
    with pytest.raises(pa.InputError, match="not safe"):
        read(tmp_path, "case,gas\nParenchyma-Study.json,a.nii")


def test_a_setting_in_two_columns_is_refused(tmp_path):
    with pytest.raises(pa.InputError, match="erosion_mm is given in more than one column"):
        read(tmp_path, "case,gas,erosion_mm,settings.erosion_mm\na,g.nii,1,5")

import os
from pathlib import Path

import openpyxl
import pytest

import parenchyma as pa
from parenchyma.io.study.results_table import write_table

ROWS = [
    {"case": "007", "remark": "=1+1", "change": "-2.5", "vdp_percent": 1 / 3, "is_lower_bound": True},
    {"case": "@é", "remark": 'a,"b"\nc', "change": "", "vdp_percent": None},
]


def test_text_stays_text_and_numbers_stay_exact(tmp_path):
    text = write_table(ROWS, tmp_path / "results.csv").read_text(encoding="utf-8-sig")
    assert "007,'=1+1,-2.5," in text
    assert "'@é" in text
    table = pa.io.read_results_table(tmp_path)
    assert table["case"].tolist() == ["007", "@é"]
    assert table["remark"].tolist() == ["=1+1", 'a,"b"\nc']
    assert table.loc[0, ["change", "vdp_percent", "is_lower_bound"]].tolist() == [-2.5, 1 / 3, True]
    assert table.loc[1, ["change", "vdp_percent", "is_lower_bound"]].isna().all()

    sheet = openpyxl.load_workbook(write_table(ROWS, tmp_path / "results.xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet[2][:3]] == [
        ("007", "s"),
        ("=1+1", "s"),
        (-2.5, "n"),
    ]


def test_a_table_that_someone_edited_is_kept(tmp_path):
    path = write_table(ROWS, tmp_path / "results.csv")
    write_table(ROWS[:1], path)
    assert [file.name for file in tmp_path.glob("*.csv")] == ["results.csv"]
    path.write_text("my notes", encoding="utf-8")
    write_table(ROWS, path)
    assert (tmp_path / "results.edited-1.csv").read_text(encoding="utf-8") == "my notes"


def test_a_table_held_open_by_excel_loses_nothing(tmp_path, monkeypatch):
    path = write_table(ROWS[:1], tmp_path / "results.csv")
    replace = Path.replace

    def as_on_windows(source, target):
        if target == path:
            raise PermissionError(13, "in use by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    assert write_table(ROWS, path) == tmp_path / "results.new.csv"
    assert [len(pa.io.read_results_table(file)) for file in (path, tmp_path / "results.new.csv")] == [1, 2]
    os.utime(path, (0, 0))
    assert len(pa.io.read_results_table(tmp_path)) == 2

    monkeypatch.undo()
    write_table(ROWS, path)
    assert [file.name for file in tmp_path.glob("*.csv")] == ["results.csv"]


def test_needs_review_is_boolean_and_is_filled_in_where_a_table_lacks_it(tmp_path):
    rows = [
        {"case": "good", "status": "ok", "flags": ""},
        {"case": "noted", "status": "ok", "flags": "no_lic review_outdated"},
        {"case": "doubted", "status": "ok", "flags": "no_lic input_used_twice"},
        {"case": "refused", "status": "failed", "flags": ""},
    ]
    with_column = [row | {"needs_review": row["case"] in ("doubted", "refused")} for row in rows]
    for name, written in (("old.csv", rows), ("new.csv", with_column), ("new.xlsx", with_column)):
        table = pa.io.read_results_table(write_table(written, str(tmp_path / name)))
        assert table["needs_review"].dtype == "boolean"
        assert table[table["needs_review"]]["case"].tolist() == ["doubted", "refused"]


CLEAN = "case,status,lic_mg_per_g,is_lower_bound,model,FEV1\na,ok,4.9,False,fat,3\nd,ok,19.125,True,fat,4\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, text):
    (tmp_path / "results.csv").write_text(text, encoding="utf-8")
    return pa.io.read_results_table(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        GERMAN.replace("True", "WAHR").replace("False", "FALSCH"),
        GERMAN.replace("True", "VRAI").replace("False", "FAUX"),
        CLEAN + "Total,,24.025,,,7\n,,12,,,3.5\n",
        CLEAN.replace("\na,", "\n,,mg/g,,,L\na,"),
        CLEAN.replace("lic_mg_per_g,is_lower_bound,model", "LIC_mg_per_g,Is lower bound,MODEL"),
    ],
)
def test_a_table_reads_the_same_after_a_spreadsheet(tmp_path, text):
    assert read(tmp_path, text).equals(read(tmp_path, CLEAN))


def test_an_added_row_that_may_not_be_a_case_is_refused(tmp_path):
    with pytest.raises(pa.InputError, match=r"Row 4 .* no status"):
        read(tmp_path, CLEAN + "Mittelwert,,12,,,3.5\n")
    with pytest.raises(pa.InputError, match=r"Row 3 .* no status"):
        read(tmp_path, "case,vdp_percent\na,3\nMean,3\n")
    assert read(tmp_path, CLEAN + "Max,ok,12,,,3.5\n")["case"].tolist() == ["a", "d", "Max"]


def test_two_spellings_of_an_accent_are_one_subject(tmp_path):
    assert read(tmp_path, "case,subject\na,Zo\u00e9\nb,Zoe\u0301\n")["subject"].nunique() == 1


def test_a_workbook_is_known_in_capitals_and_a_data_frame_is_not_taken_for_rows(tmp_path):
    table = pa.io.read_results_table(write_table(ROWS, tmp_path / "RESULTS.XLSX"))
    assert table["case"].tolist() == ["007", "@é"]
    with pytest.raises(pa.InputError, match="to_dict"):
        write_table(table, tmp_path / "again.csv")

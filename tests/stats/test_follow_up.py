import numpy as np
import pandas as pd
import pytest

from parenchyma import InputError, stats
from parenchyma.stats.liver_follow_up import _parse_dates


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "case": list("dcbae"),
            "subject": "007",
            "date": ["2024-01-01", "2023-01-01", "2022-01-01", "2021-01-01", "2025-01-01"],
            "lic_mg_per_g": [12.0, 20, 38, 40, 39],
            "is_lower_bound": [False, False, True, True, True],
            "model": "corrected",
            "calibration": "hernando",
            "field_strength_t": [2.89, 1.49, 1.5, 1.5, 2.89],
            "echo_times_ms": ["1 2 3", "1.001 2 3", "1 2 3", "1 2 3", "1 2 3 4"],
        }
    )


def test_scans_are_in_date_order_and_a_bound_makes_only_a_bounded_change(table):
    found = stats.follow_up(table)
    assert found.table["case"].tolist() == list("abcde")
    assert found.table["change_is"].tolist() == ["", "unknown", "at most", "measured", "at least"]
    np.testing.assert_array_equal(found.table["change_mg_per_g"], [np.nan, np.nan, -18, -8, 27])
    assert found.rounded()["lic_mg_per_g"].str.startswith("at least").tolist() == [
        True,
        True,
        False,
        False,
        True,
    ]
    assert "lower bound in 3 cases" in found.notes[0]


@pytest.mark.parametrize("times", [("T14:30:00", "T09:05:00"), (" 2:30 PM", " 9:05 AM")])
def test_scans_of_one_day_are_in_the_order_of_their_times(table, times):
    dates = [f"2024-01-01{time}" for time in times] + ["2023-12-31 23:00"]
    found = stats.follow_up(table[:3].assign(date=dates)).table
    assert found["case"].tolist() == list("bcd")
    assert found["days"].tolist()[1:] == [1, 0]
    assert found["change_mg_per_g"].iloc[-1] == -8


def test_a_new_protocol_is_flagged_and_rounding_is_not(table):
    changes = stats.follow_up(table).table["protocol_change"].tolist()
    assert changes == ["", "", "", "field strength 1.49 to 2.89 T", "echo times"]


def test_mixed_models_are_refused_until_one_is_chosen(table):
    table = table.assign(model=["offset"] + ["corrected"] * 4)
    table["models.offset.lic_mg_per_g"], table["models.offset.calibration"] = [1, 2, 3, 4, 5], "wood"
    with pytest.raises(InputError, match="different model: offset in d"):
        stats.follow_up(table)
    found = stats.follow_up(table, model="offset")
    assert (found.model, found.calibration) == ("offset", "wood")
    assert found.table["lic_mg_per_g"].tolist() == [4, 3, 2, 1, 5]


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-13",
        "2024/2/13",
        "20240213",
        "13.02.2024",
        "2/13/2024",
        "13 Feb 2024",
        "February 13, 2024",
        "2024-02-13T09:30:00",
    ],
)
def test_a_date_with_one_reading_is_read(text):
    assert _parse_dates(pd.Series({"c": text}))["c"] == pd.Timestamp(2024, 2, 13)


@pytest.mark.parametrize("text", ["01/02/2024", "1.2.2024", "13/02/24", "13-Feb-24"])
def test_an_ambiguous_date_is_never_guessed_even_from_its_neighbours(table, text):
    table.loc[:1, "date"] = [text, "25/12/2023"]
    with pytest.raises(InputError, match=f"more than one way: d has '{text}'"):
        stats.follow_up(table)
    assert stats.follow_up(table, date_order="dmy").table["date"][3][:7] == "2024-02"


@pytest.mark.parametrize(
    ("text", "order", "message"),
    [
        ("45321", None, "not dates: c has '45321'"),
        ("31/02/2024", None, "not dates"),
        ("March 2024", None, "not dates"),
        ("02/13/2024", "dmy", "not dates in the order dmy"),
        ("2024-02-13", "day", "Unknown date order"),
    ],
)
def test_refusals(text, order, message):
    with pytest.raises(InputError, match=message):
        _parse_dates(pd.Series({"c": text}), order=order)

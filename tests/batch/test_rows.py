import pytest

import parenchyma as pa
from parenchyma.batch.rows import measured_row
from parenchyma.batch.summary import Summary


@pytest.mark.parametrize(
    ("own", "of_the_study", "expected"),
    [
        ([], [], False),
        (["lung_cut_off"], ["review_outdated"], False),
        (["lung_cut_off", "low_snr"], [], True),
        ([], ["input_used_twice"], True),
    ],
)
def test_a_row_needs_review_when_any_of_its_flags_is_a_doubt(own, of_the_study, expected):
    row = measured_row("a", {"flags": own, "needs_review": False}, of_the_study)
    (row,) = Summary().spread([row | {"sheet": {"needs_review": "ask"}}])
    assert row["needs_review"] is expected
    assert row["sheet.needs_review"] == "ask"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pa.batch.run_case("gas.nii.gz"), "must be of type Case"),
        (lambda: pa.batch.analyze_simulated(["gas.nii.gz"]), "must be of type SimulatedCase"),
        (lambda: pa.batch.analyze_simulated([pa.phantoms.SimulatedCase("a", "lugn", {}, {})]), "'lung'"),
        (
            lambda: pa.batch.analyze_simulated(
                [pa.phantoms.SimulatedCase("a", "liver", {}, {})], pa.lung.Settings()
            ),
            "must be of type liver.Settings",
        ),
        (lambda: pa.report.build_report("result.json"), "must be of type Result"),
    ],
)
def test_a_wrong_argument_is_refused(call, message):
    with pytest.raises(pa.InputError, match=message):
        call()

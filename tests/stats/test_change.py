import numpy as np
import pandas as pd
import pytest
from pytest import approx

from parenchyma import InputError, stats


def trial(visits=("baseline", "week 4", "week 12")):
    """Four on placebo, and four whose VDP falls by 3 at each visit. Later visits come first."""
    rows = [
        {
            "case": f"s{subject}-{step}",
            "subject": f"s{subject}",
            "group": "placebo" if subject < 4 else "drug",
            "visit": visit,
            "vdp_percent": 20 + subject - 3 * step * (subject >= 4) + 0.5 * step * (-1) ** subject,
        }
        for step, visit in reversed(list(enumerate(visits)))
        for subject in range(8)
    ]
    return pd.DataFrame(rows).set_index("case", drop=False)


@pytest.mark.parametrize(
    "visits",
    [("baseline", "week 4", "week 12"), ("1", "2", "10"), ("V0", "V3", "V12"), ("Pre", "1 h", "24 h")],
)
def test_times_are_put_in_order_and_changes_start_at_the_baseline(visits):
    found = stats.change_from_baseline(trial(visits)).table
    assert found["visit"].tolist() == [visits[1]] * 2 + [visits[2]] * 2
    assert found["change"].tolist() == approx([0, -3, 0, -6])
    assert stats.treatment_effect(trial(visits)).effects["drug", "placebo", visits[2]].value == approx(-6)


def test_an_unclear_baseline_must_be_named():
    table = trial(("screening", "dosed", "washout"))
    with pytest.raises(stats.NotEnoughData, match="not clear which visit is the baseline"):
        stats.change_from_baseline(table)
    assert stats.change_from_baseline(table, baseline="screening").by_subject.table["change"].min() == -7


def test_a_scan_without_a_partner_is_counted_and_still_serves_the_model():
    table = trial().assign(status="ok").drop(["s5-1", "s5-2"])
    table.loc["s0-0", "status"] = "failed"
    assert stats.change_from_baseline(table).cases.left_out == {
        "failed": ("s0-0",),
        "without a usable baseline scan": ("s0-2", "s0-1"),
        "without a usable later scan": ("s5-0",),
    }
    assert stats.treatment_effect(table).cases.left_out == {"failed": ("s0-0",)}


def test_one_subject_is_not_a_group():
    found = stats.treatment_effect(trial().drop(["s4-2", "s5-2", "s6-2"]))
    assert list(found.effects) == [("drug", "placebo", "week 4")]
    assert found.cases.left_out == {"alone in their group at that visit": ("s7-2",)}


def test_a_change_of_option_is_flagged_and_shown_without_it():
    table = trial().assign(option="B", method="adaptive_kmeans")
    table["options.B.vdp_percent"] = table["vdp_percent"]
    table["options.C.vdp_percent"] = 2 * table["vdp_percent"]
    table["methods.partial_volume.vdp_percent"] = table["vdp_percent"] + 1
    table.loc["s0-2", ["option", "vdp_percent"]] = "C", 42
    found = stats.change_from_baseline(table)
    (row,) = found.by_subject.table.query("option_changed").to_dict("records")
    assert (row["options"], row["change"], row["change_option_B"], row["change_partial_volume"]) == (
        "B to C",
        22,
        1,
        1,
    )
    assert "s0-2" in found.notes[-1]
    assert "change_option_C" in stats.change_from_baseline(table, fixed_option="C").by_subject.table
    effects = stats.treatment_effect(table).table.query("visit == 'week 12' and effect != 'change'")
    assert dict(zip(effects["reading"], effects["change"], strict=True)) == approx(
        {"as measured": -11.25, "option B": -6, "partial volume": -6}
    )
    assert "s0" in stats.repeatability(table).notes[-1]
    assert not stats.change_from_baseline(table.assign(method="partial_volume")).notes


def test_a_crossover_compares_each_subject_with_themselves():
    periods = trial(("pre", "post")).rename(columns={"visit": "timepoint"})
    table = periods.assign(
        subject=[f"s{int(name[1]) % 4}" for name in periods["subject"]], visit=periods["group"]
    )
    assert stats.treatment_effect(table).effects["drug", "placebo", "post"].value == approx(-3)
    with pytest.raises(stats.NotEnoughData, match="not repeats"):
        stats.change_repeatability(stats.change_from_baseline(table))


def test_the_other_organs_visits_do_not_confuse_the_schedule():
    livers = pd.DataFrame({"case": ["a", "b"], "organ": "liver", "subject": "p", "visit": ["0", "1"]})
    found = stats.change_from_baseline(pd.concat([livers, trial(("1", "2")).assign(organ="lung")]))
    assert found.table["change"].tolist() == approx([0, -3])
    assert found.cases.left_out == {"of another organ": ("a", "b")}


def test_the_smallest_detectable_change_never_includes_a_treatment():
    table = trial()
    assert stats.repeatability(table).within_sd.value == approx(0.5)
    with pytest.raises(stats.NotEnoughData, match="neither repeated baselines nor a control group"):
        stats.repeatability(table.query("group == 'drug'"))


def test_a_treatment_model_that_does_not_converge_says_so():
    found = stats.treatment_effect(trial(), most_iterations=1)
    assert not found.converged
    assert np.isnan(found.effects["drug", "placebo", "week 4"].p_value)
    assert "did not converge" in found.notes[-1]


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (lambda table: stats.change_from_baseline(table, baseline="week 0"), "No usable case has the visit"),
        (lambda table: stats.change_from_baseline(table, fixed_option="D"), "Unknown option"),
        (lambda table: stats.change_from_baseline(table[:8]), "two values of visit"),
        (lambda table: stats.change_from_baseline(table.replace({"subject": {"s1": "s0"}})), "s0-2, s1-2"),
        (
            lambda table: stats.treatment_effect(table.assign(group=list("ab" * 11 + "ba"))),
            "more than one group",
        ),
        (lambda table: stats.treatment_effect(table, control="sham"), "Choose from: placebo, drug"),
        (lambda table: stats.treatment_effect(table[:17]), "No group has two subjects at baseline"),
        (lambda table: stats.change_repeatability(stats.change_from_baseline(table)), "at two visits"),
    ],
)
def test_refusals(statistic, message):
    with pytest.raises(InputError, match=message):
        statistic(trial())


def test_repeated_baselines_are_the_control_groups_where_there_is_one():
    before = trial().assign(timepoint="pre")
    table = pd.concat([before, before.assign(timepoint="post", vdp_percent=0)]).drop(columns="case")
    found = stats.repeatability(table)
    assert found.within_sd.value == approx(0.5)
    assert "timepoint pre, group placebo" in found.method


@pytest.mark.parametrize("visits", [("baseline", "week 4", "week 12"), ("1", "2", "3")])
@pytest.mark.parametrize("held", [{"needs_review": True}, {"status": "failed"}])
def test_no_later_visit_stands_in_for_a_baseline_that_is_unusable(visits, held):
    table = pd.DataFrame(
        {"subject": f"S{n}", "visit": visit, "vdp_percent": 20 + n**2 - (n + 1) * step}
        | ({} if step else held)
        for n in range(4)
        for step, visit in enumerate(visits)
    )
    for statistic in (stats.change_from_baseline, stats.treatment_effect):
        with pytest.raises(stats.NotEnoughData, match=r"Left out: 4 (doubted|failed)"):
            statistic(table)
    for chosen in (
        stats.change_from_baseline(table, baseline=visits[1]),
        stats.change_from_baseline(stats.where(table, visit=visits[1:])),
    ):
        assert chosen.table["change"].tolist() == [-2.5]

"""From simulated images to exported tables and figures."""

from dataclasses import replace
from itertools import islice

import pandas as pd
import papermill
import pytest
from pytest import approx

import parenchyma as pa
from parenchyma.io.study.results_table import write_table
from parenchyma.resources import shipped


@pytest.fixture(scope="module")
def livers():
    return pa.batch.analyze_simulated(pa.phantoms.liver_cohort(1, per_grade=1, matrix=96))


@pytest.fixture(scope="module")
def lungs():
    cases = pa.phantoms.repeatability_study(1, subjects=3)
    return pa.batch.analyze_simulated(
        case for case in cases if case.name.endswith(("v1-baseline", "v1-post-challenge"))
    )


def test_the_simulated_table_is_the_one_that_batch_writes(tmp_path):
    cases = [
        next(pa.phantoms.repeatability_study()),
        *islice(pa.phantoms.liver_cohort(matrix=96), 1, 2),
    ]
    sheet = pa.batch.write_simulated(cases, tmp_path / "scans")
    real = pa.batch.run_study(sheet, tmp_path / "out", jobs=1, progress=False).table
    assert real["status"].tolist() == ["ok", "ok"]
    assert 0 < real["references.simulated_1.readers.simulated_2.defect_dice"][0] < 1
    assert real["references.truth.schemes.op_mix.d_tsa_percent"][1] > 0
    # A sheet of both organs has empty cells for the other organ's readers, which are carried through.
    real = real.drop(columns=real.filter(regex="^reference_").columns)
    pd.testing.assert_frame_equal(pa.batch.analyze_simulated(cases), real, check_like=True, rtol=1e-3)
    with pytest.raises(pa.InputError, match="holds other files"):
        pa.batch.write_simulated(cases, tmp_path / "scans")


def test_a_simulated_case_fails_alone():
    case = next(pa.phantoms.liver_cohort(matrix=96))
    broken = replace(case, name="broken", references={"a": case.images["roi"]})
    assert pa.batch.analyze_simulated([broken, case])["status"].tolist() == ["failed", "ok"]


def test_the_lung_tables_hold_the_figures_of_their_columns(lungs):
    reader = lungs["references.simulated_1.vdp_percent"]
    agreement = pa.stats.reader_agreement(lungs)
    assert len(agreement.parts) == 1 + 2 * 6
    without = lungs["vdp_without_vessel_exclusion_percent"]
    assert agreement.parts["no vessel exclusion", "simulated 1"].bias.value == approx(
        (without - reader).mean()
    )
    dice = lungs["references.simulated_1.methods.adaptive_kmeans.defect_dice"]
    assert pa.stats.dice_summary(lungs).parts["defect", "adaptive K-means – simulated 1"].table["sd"][
        0
    ] == approx(dice.std())
    bins = pa.stats.dice_by_vdp(lungs, edges_percent=[5])
    assert bins.table["mean"].tolist() == approx([dice[reader < 5].mean(), dice[reader >= 5].mean()])
    assert not bins.cases.left_out
    after, prefix = lungs[lungs["timepoint"] == "post-challenge"], "references.simulated_2.regions"
    regions = pa.stats.regional_comparison(lungs, reader="simulated_2").parts[
        "post-challenge", "apical / mid / basal"
    ]
    assert regions.differences["apical", "basal"].value == approx(
        (after[f"{prefix}.apical.vdp_percent"] - after[f"{prefix}.basal.vdp_percent"]).mean()
    )
    with pytest.raises(pa.InputError, match="ascend"):
        pa.stats.dice_by_vdp(lungs, edges_percent=[5, 2])


def test_the_liver_tables_leave_out_normal_livers_and_bounds(livers):
    normal, bound = livers["grade"].isin(["normal", "borderline"]), livers["is_lower_bound"]
    assert normal.sum() == 2
    assert bound.sum() == 1
    column = "references.truth.schemes.op_mix.{}_percent".format
    errors, spreads = (pa.stats.schemes_by_grade(livers, f"{name}_percent") for name in ("d_tsa", "niqr"))
    assert errors.parts["OP-MIX", "all"].table["mean"][0] == approx(livers[column("d_tsa")][~normal].mean())
    assert spreads.parts["OP-MIX", "all"].table["mean"][0] == approx(
        livers[column("niqr")][~normal & ~bound].mean()
    )
    assert {reason: len(names) for reason, names in spreads.cases.left_out.items()} == {
        "with normal iron": 2,
        "with only a lower bound": 1,
    }
    assert pa.stats.niqr_agreement(livers).parts["OP-MIX", "all"].cv_percent > 0


def test_the_error_at_the_largest_rnr_is_the_semi_automatic_schemes(livers):
    curves = pa.stats.d_tsa_by_echo(livers, against="rnr_rank")
    assert curves.cases.left_out["with other echoes than most"] == ("P04-v3",)
    first = curves.table.query("grade == 'all' and rnr_rank == 1")
    assert first["d_tsa_1d_mean"].item() == approx(
        curves.cases.rows["references.truth.schemes.sa_1d.d_tsa_percent"].mean()
    )


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (lambda table: pa.stats.schemes_by_grade(table, "dtsa"), "Unknown measure"),
        (lambda table: pa.stats.schemes_by_grade(table, reader="x"), "Unknown reader"),
        (lambda table: pa.stats.scheme_tests(table, pairs=[("op", "sa_1d")]), "Unknown scheme"),
        (lambda table: pa.stats.d_tsa_by_echo(table, against="rnr"), "Unknown axis"),
        (lambda table: pa.plots.stats_liver.follow_up(pa.stats.follow_up(table), ["x"]), "Unknown subject"),
    ],
)
def test_misspelt_names(livers, statistic, message):
    with pytest.raises(pa.InputError, match=message):
        statistic(livers)


def test_findings_export_text_as_text_and_list_what_was_not_done(livers, tmp_path):
    table = livers.replace({"subject": {"P01": r"=1+$\nosuchsymbol$"}})
    findings = pa.report.Findings()
    with findings.section("follow-up") as shown:
        courses = pa.stats.follow_up(table)
        shown += [courses, figure := pa.plots.stats_liver.follow_up(courses)]
    with findings.section("lungs"):
        pa.stats.reader_agreement(table)
    findings.check()
    with findings.section("dates"):
        pa.stats.follow_up(table.assign(date="01/02/2024"))
    contents = pd.read_csv(findings.write(tmp_path / "out"))
    assert contents["file"].dropna().tolist() == ["follow-up-1.csv", "follow-up-2.pdf", "follow-up-2.png"]
    assert [about[:7] for about in contents["about"][3:]] == ["Skipped", "Refused"]
    exported = pd.read_csv(tmp_path / "out" / "follow-up-1.csv")
    assert exported["subject"][0].startswith("'=1+")
    assert exported["cases_used"][0].startswith("Simulated data. 18 of 18")
    assert figure.get_supxlabel().startswith("Simulated data. 18 of 18")
    with pytest.raises(pa.InputError, match="more than one way"):
        findings.check()
    with pytest.raises(pa.InputError, match="Cannot write"):
        findings.write(tmp_path / "out" / "contents.csv")


def trial_of_visits():
    steps = {"saline": [0, 1, -1], "drug": [0, -5, -9]}
    return pd.DataFrame(
        {"subject": f"{group}{n}", "group": group, "visit": visit, "vdp_percent": 12 + n + step}
        for group, own in steps.items()
        for n in range(3)
        for visit, step in enumerate(own, 1)
    )


def test_spirometry_is_known_by_its_name():
    table = pd.DataFrame({"ppFEV1": [80], "fev1_fvc": [0.7], "Fever": ["no"]})
    assert pa.stats.spirometry_columns(table) == ["ppFEV1", "fev1_fvc"]


def test_a_named_control_group_gives_the_repeats():
    with pytest.raises(pa.stats.NotEnoughData):
        pa.stats.repeatability(trial_of_visits())
    assert pa.stats.repeatability(trial_of_visits(), control="saline").within_sd.value == approx(1)
    with pytest.raises(pa.InputError, match="Choose from: saline, drug"):
        pa.stats.repeatability(trial_of_visits(), control="salin")


def test_visits_alone_give_a_table_by_time_that_keeps_groups_apart():
    by_time = pa.stats.vdp_by_time(trial_of_visits())
    assert list(by_time.rounded()) == ["vdp", "group", "1", "2", "3"]
    assert by_time.parts["reported", "drug", "3"].values.mean() == 4


def test_a_lower_bound_is_left_out_for_being_one_even_when_too_few_cases_remain():
    table = pd.DataFrame({"case": [*"ab"], "lic_mg_per_g": [4.4, 19.2], "is_lower_bound": [False, True]})
    with pytest.raises(pa.stats.NotEnoughData, match=r"Left out: 1 with only a lower bound \(b\)"):
        pa.stats.exclusion_effect_on_lic(table.assign(**{"without_vessel_exclusion.lic_mg_per_g": 4.0}))


def test_iron_is_listed_without_subjects_or_dates():
    table = pd.DataFrame({"case": [*"ab"], "lic_mg_per_g": [4.4, 19.2], "is_lower_bound": [False, True]})
    assert pa.stats.iron_by_case(table).rounded()["lic_mg_per_g"].tolist() == ["4.40", "at least 19.20"]
    assert repr(pa.stats.iron_by_case(table.assign(simulated=True))).startswith(
        "LIC of each scan (simulated)"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("notebook", "done", "skipped"),
    [("16_lung_statistics", "agreement", "dice"), ("22_liver_statistics", "follow-up", "accuracy")],
)
def test_a_notebook_does_what_it_can_with_a_users_bare_table(tmp_path, notebook, done, skipped):
    rows = [
        {"case": f"00{n}", "subject": f"s{n // 2}", "date": f"202{n}-05-01", "lic_mg_per_g": 4 + n}
        | {"vdp_percent": n**1.5, "reference_ann": 2 * n}
        for n in range(8)
    ]
    parameters = {"results": str(write_table(rows, tmp_path / "results.csv")), "out": str(tmp_path / "out")}
    papermill.execute_notebook(
        shipped("notebooks") / f"{notebook}.ipynb", None, parameters, progress_bar=False
    )
    contents = pd.read_csv(tmp_path / "out" / "contents.csv").groupby("section").last()
    assert (tmp_path / "out" / contents["file"][done]).is_file()
    assert "reference_<reader>" in contents["about"][skipped]

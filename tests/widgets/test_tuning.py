from dataclasses import replace

import numpy as np
import pytest

import parenchyma as pa
from parenchyma.phantoms.liver.anatomy import Tissue


def move(widget, name, value):
    """As the browser does it."""
    widget.controls[name].widget.set_state({"value": value})


def pictures(widget):
    return [bytes(screen.image.value) for screen in widget.screens]


def test_a_cutoff_that_crosses_p_l_changes_the_option_the_picture_and_vdp(lung):
    low, high = (pa.lung.reanalyze(lung, lung.settings.replace(option=one)).defects.array for one in "AC")
    widget = pa.widgets.lung_cutoffs(lung).show_slice(int((low != high).sum(axis=(1, 2)).argmax()))
    move(widget, "p_l_cutoffs_percent", [0.1, 0.30000000000000004])
    severe, seen = widget.result, pictures(widget)
    move(widget, "p_l_cutoffs_percent", [28, 29])
    assert (severe.option, widget.facts["Option"]) == ("C", "A")
    assert severe.settings.p_l_cutoffs_percent == (0.1, 0.3)
    assert widget.result.vdp_percent < severe.vdp_percent
    assert f"{widget.result.vdp_percent:.1f}%" in widget.readout.value
    assert all(now != before for now, before in zip(pictures(widget), seen, strict=True))
    assert widget.reset().result.vdp_percent == lung.vdp_percent


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("lung_vessels", "vessel_sigma_mm", 8.0),
        ("lung_vessels", "vessel_threshold", 0.99),
        ("lung_vessels", "erosion_mm", 11.0),
        ("lung_vessels", "exclude_vessels", False),
        ("lung_bias", "coil_smoothness", 2.0),
    ],
)
def test_a_slider_gives_what_analyze_gives(lung, name, setting, value):
    widget = getattr(pa.widgets, name)(lung)
    before = pictures(widget)
    move(widget, setting, value)
    fresh = pa.lung.analyze(**lung.inputs, settings=pa.lung.Settings(**{setting: value}))
    assert np.array_equal(widget.result.defects.array, fresh.defects.array)
    assert pictures(widget) != before


def test_opening_a_widget_changes_no_setting_and_shows_values_beyond_a_slider(lung):
    settings = pa.lung.Settings(
        erosion_mm=14.25, p_l_cutoffs_percent=(3.33, 60), binning_preset="duke_uncorrected"
    )
    result = pa.lung.reanalyze(lung, settings)
    widgets = [pa.widgets.lung_cutoffs(result), pa.widgets.lung_binning(result), pa.widgets.lung_bias(result)]
    assert all(widget.settings == settings and widget.result is result for widget in widgets)
    assert widgets[0].controls["erosion_mm"].widget.value == 14.25
    assert widgets[0].controls["p_l_cutoffs_percent"].widget.value == (3.33, 60)


def test_binning_edges_stay_in_order_and_a_reference_replaces_them(lung):
    widget = pa.widgets.lung_binning(lung)
    move(widget, "edge_1", 0.4)
    assert widget.settings.binning_edges == (0.4, 0.41, 0.52, 0.7, 0.88)
    assert widget.controls["edge_2"].widget.value == 0.41
    assert widget.controls["binning_preset"].text == "Reference: Your own edges"
    vdp = widget.result.methods["linear_binning"].vdp_percent
    assert widget.facts["VDP, linear binning"] == f"{vdp:.1f}%" and widget.result.method == "adaptive_kmeans"
    move(widget, "method", True)
    assert widget.result.vdp_percent == vdp
    widget.controls["binning_preset"].widget.value = "collier"
    assert widget.settings.binning_edges is None and widget.controls["edge_5"].widget.value == 1.66


def test_a_bad_value_from_python_raises_and_changes_nothing(lung):
    widget = pa.widgets.lung_cutoffs(lung)
    with pytest.raises(pa.InputError, match="lower cutoff first"):
        widget.tune(p_l_cutoffs_percent=(9, 2))
    assert widget.result is lung


def test_a_gas_image_alone_shows_why_there_is_no_vdp(lung):
    alone = pa.lung.analyze(lung.inputs["gas"])
    for name in ("lung_cutoffs", "lung_vessels", "lung_bias", "lung_binning", "lung_seeds", "lung_landmarks"):
        widget = getattr(pa.widgets, name)(alone)
        assert "proton" in widget.message and not widget.facts and widget.picture()
    assert pa.widgets.lung_editor(alone).facts["VDP"] == "none"


def test_the_membership_slider_makes_the_choice_the_result(liver):
    widget = pa.widgets.liver_fcm(liver)
    assert widget.result is liver
    move(widget, "membership_threshold", 0.1)
    loose, seen = widget.result, pictures(widget)
    move(widget, "membership_threshold", 0.9)
    assert widget.result.exclusion.scheme == "semi_automatic"
    assert widget.result.vessels.array.sum() < loose.vessels.array.sum()
    assert widget.result.niqr_percent > loose.niqr_percent
    assert all(now != before for now, before in zip(pictures(widget)[:2], seen[:2], strict=True))
    move(widget, "vessel_echo", 12)
    one = pa.liver.reanalyze(liver, widget.settings.replace(fcm_type="1d"))
    assert one.exclusion.echo_index == 11
    assert widget.canvases["1d"].title == f"1D: LIC {one.lic_mg_per_g:.2f} mg/g, nIQR {one.niqr_percent:.1f}%"


def test_a_click_on_the_heat_map_goes_to_that_outcome(liver, scans):
    widget = pa.widgets.liver_fcm(liver, scans.liver.vessels)
    best = pa.liver.sweep.sweep(liver.exclusion.clusters, scans.liver.vessels).best("1d")
    widget._chose("1d", best.threshold + 0.004, best.echo_index + 1.3)
    assert widget.facts["D_TSA"] == f"{best.d_tsa_percent:.1f}%"


def test_a_reference_must_be_a_volume(liver):
    with pytest.raises(pa.InputError, match="Volume"):
        pa.widgets.liver_fcm(liver, liver.vessels.array)


def test_a_refusal_takes_the_number_off_the_screen_until_it_is_put_right(liver, tmp_path):
    widget = pa.widgets.liver_fcm(liver)
    widget.tune(vessel_scheme="semi_automatic", vessel_echo=50)
    assert "no echo 50" in widget.readout.value and "mg/g" not in widget.readout.value
    assert not any("mg/g" in screen.title or getattr(screen, "layers", ()) for screen in widget.screens)
    with pytest.raises(pa.InputError, match="no echo 50"):
        _ = widget.result
    with pytest.raises(pa.InputError, match="Nothing was saved"):
        widget.save_settings(tmp_path / "settings.yaml")
    move(widget, "vessel_echo", 5)
    assert "mg/g" in widget.readout.value


def test_a_click_shows_that_pixels_decay(liver, drag):
    widget = pa.widgets.liver_decay(liver)
    assert widget.chart.title.endswith("liver")
    before, vessel = pictures(widget), np.argwhere(liver.vessels.array)[5]
    drag(widget.canvas, vessel)
    assert widget.chart.title == "Slice {}, row {}, column {}: vessel".format(*vessel + 1)
    assert pictures(widget)[1] != before[1]
    for model, rate in widget.pixel_r2star_per_s.items():
        assert rate == pytest.approx(liver.relaxometry[model].upright.array[tuple(vessel)])
    assert len(widget.pixel_r2star_per_s) == 3
    assert not widget.show_pixel((0, 0, 0)).pixel_r2star_per_s
    with pytest.raises(pa.InputError, match="outside the scan"):
        pa.widgets.liver_decay(liver, (0, 500, 0))


def test_the_decay_follows_the_slice_fits_other_tissue_and_shows_a_bound_as_one():
    usual, heavy = (
        pa.phantoms.simulate_liver(
            1, matrix=96, slices=2, r2star_per_s=rate, echo_times_ms=pa.phantoms.TEN_ECHO_TIMES_MS
        )
        for rate in (300, 2000)
    )
    array = np.stack([usual.echoes.array[:, 0], heavy.echoes.array[:, 1]], axis=1)
    result = pa.liver.analyze(replace(usual.echoes, array=array), usual.roi)
    widget = pa.widgets.liver_decay(result, (0, *np.argwhere(result.parenchyma.array.all(axis=0))[50]))
    assert widget.pixel_r2star_per_s["corrected"] == pytest.approx(300, rel=0.3)
    widget.show_slice(1)
    assert widget.chart.title.startswith("Slice 2,") and widget.pixel_is_lower_bound
    assert set(widget.pixel_r2star_per_s.values()) == {result.slices[1].r2star_per_s}
    widget.show_pixel(np.round(np.argwhere(usual.labels.array[:1] == Tissue.AORTA).mean(axis=0)))
    assert widget.chart.title.endswith("outside the ROI") and not widget.pixel_is_lower_bound
    assert widget.pixel_r2star_per_s["corrected"] == pytest.approx(14, abs=8)


def test_an_unticked_echo_is_a_decision_that_replays(liver, tmp_path):
    widget = pa.widgets.liver_decay(pa.liver.reanalyze(liver))
    widget.echo_switches[2].value = False
    assert widget.result.excluded_echo_times_ms == [liver.echoes.echo_times_ms[2]]
    decisions = pa.io.read_decisions(widget.save_decisions(tmp_path / "decisions.json"))
    assert pa.liver.analyze(**liver.inputs, decisions=decisions).r2star_per_s == widget.result.r2star_per_s
    with pytest.raises(pa.InputError, match="Put an echo back"):
        widget.leave_out(range(2, len(widget.echo_switches)))
    assert widget.decisions.excluded_echoes == (2,)
    assert all(box.value for box in widget.undo().echo_switches)


@pytest.mark.parametrize(
    ("organ", "name", "setting", "value"),
    [("lung", "lung_cutoffs", "erosion_mm", 9.0), ("liver", "liver_fcm", "membership_threshold", 0.8)],
)
def test_a_move_runs_only_the_preview_and_the_full_result_is_made_once(request, organ, name, setting, value):
    result = request.getfixturevalue(organ)
    widget = getattr(pa.widgets, name)(result)
    move(widget, setting, value)
    assert widget.session._result is None and not isinstance(widget.session.preview, type(result))
    fresh = getattr(pa, organ).analyze(**result.inputs, settings=widget.settings)
    np.testing.assert_equal(widget.result.summary(), fresh.summary())
    assert widget.result is widget.result


def test_each_vessel_scheme_shows_its_own_echo_threshold_and_mask(liver):
    widget = pa.widgets.liver_fcm(liver)
    scheme, echo, threshold = (
        widget.controls[name].widget for name in ("vessel_scheme", "vessel_echo", "membership_threshold")
    )
    threshold.value, scheme.value = 0.8, "1d"
    scheme.value = "fixed"
    assert (echo.value, threshold.value) == (echo.max, 0.5)
    assert widget.facts["TE"] == f"{liver.echoes.echo_times_ms[-1]:.3g} ms"
    threshold.value = 0.8
    assert (scheme.value, widget.result.exclusion.echo_index) == ("1d", echo.max - 1)
    scheme.value = "automatic"
    assert widget.result.lic_mg_per_g == liver.lic_mg_per_g
    assert np.array_equal(widget.canvases["result"].layers[0].mask, liver.vessels.array)
    assert widget.reset().settings == liver.settings


def test_flags_show_and_nothing_is_saved_under_an_error(liver, lung, tmp_path):
    widget = pa.widgets.liver_fcm(liver).tune(vessel_scheme="semi_automatic", membership_threshold=0.002)
    (doubt,) = (flag for flag in widget.result.flags if flag.name == "vessels_excessive")
    assert doubt.message[:30] in widget.notices.value
    # The clusterings beside it leave no pixel at this threshold, but the result does not rest on them.
    widget.tune(vessel_scheme="none", membership_threshold=0)
    assert not widget.message and widget.canvases["1d"].title == "1D: no result here"
    with pytest.raises(pa.InputError, match="Nothing was saved"):
        pa.widgets.lung_seeds(lung).save_decisions(tmp_path / "d.json")


def test_the_growing_threshold_draws_first_and_measures_when_asked(unmasked, monkeypatch):
    monkeypatch.setattr("parenchyma.widgets.parts.workbench.at_rest", lambda action: None)
    widget = pa.widgets.lung_seeds(unmasked).tune(cavity_method="region_growing")
    area, volume = widget.proton.layers[0].mask.sum(), widget.result.lung_volume_ml
    move(widget, "growing_threshold", 0.7)
    assert widget.proton.layers[0].mask.sum() > area and set(widget.facts.values()) == {"…"}
    assert widget.result.lung_volume_ml > volume
    assert widget.facts["Lung"] == f"{widget.result.lung_volume_ml / 1000:.2f} L"

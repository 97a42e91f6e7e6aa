"""What is not liver gets no LIC or is doubted, and a liver is not."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import parenchyma as pa
from parenchyma.liver.roi.checks import check_roi
from parenchyma.liver.text import headline
from parenchyma.phantoms.liver.anatomy import Tissue

PATIENTS = [f"iron_overload/{name}/echoes" for name in ("normal", "borderline", "mild", "moderate", "severe")]
LIVERS = [*PATIENTS, "bipolar_3t", "four_echoes", "philips_nifti", "ge_three_volumes"]
TIMES_MS = pa.phantoms.TEN_ECHO_TIMES_MS


@cache
def liver(r2star_per_s=500, level_mm=0, seed=1, **options):
    return pa.phantoms.simulate_liver(
        seed, matrix=128, r2star_per_s=r2star_per_s, level_mm=level_mm, echo_times_ms=TIMES_MS, **options
    )


def disc(echoes, centre, radius_mm=10):
    slices, rows, columns = np.indices(echoes.grid.shape)
    near = np.hypot(rows - centre[1], columns - centre[2]) * echoes.spacing_mm[1] < radius_mm
    return pa.Volume(near & (slices == centre[0]), echoes.grid)


def disc_in(echoes, mask, radius_mm=10):
    depths = np.array([ndimage.distance_transform_edt(plane) for plane in mask])
    found = disc(echoes, np.unravel_index(depths.argmax(), mask.shape), radius_mm)
    return found.with_array(found.array & mask)


def doubt(result):
    return " ".join(flag.message for flag in result.flags if flag.name == "roi_doubtful")


def slices_of(echoes):
    grid = pa.Grid((1, *echoes.grid.shape[1:]), echoes.grid.affine)
    return [replace(echoes, array=echoes.array[:, [k]], grid=grid) for k in range(echoes.grid.shape[0])]


def test_a_mirrored_roi_and_a_map_of_all_organs_are_doubted():
    phantom = liver()
    assert not doubt(pa.liver.analyze(phantom.echoes, phantom.roi))
    spleen_too = phantom.roi.array + 2 * (phantom.labels.array == Tissue.SPLEEN)
    for roi in (phantom.roi.array[..., ::-1], phantom.labels.array, phantom.labels.array > 0, spleen_too):
        assert "where no liver does" in doubt(pa.liver.preview(phantom.echoes, phantom.roi.with_array(roi)))


@pytest.mark.parametrize("background", ["padded", "noise", "masked"])
@pytest.mark.parametrize("settings", [{}, {"roi_is_liver": True}, {"calibration": "none"}])
def test_an_inverted_roi_is_refused(background, settings):
    phantom = liver(background=background)
    with pytest.raises(pa.InputError, match="inverted"):
        pa.liver.preview(
            phantom.echoes, phantom.roi.with_array(~phantom.roi.array), pa.liver.Settings(**settings)
        )


def test_an_roi_that_fills_a_crop_of_the_liver_but_for_its_vessels_is_not_inverted():
    phantom = liver()
    row, column = np.argwhere(disc_in(phantom.echoes, phantom.roi.array, 1).array[0])[0]
    crop, grid = (
        np.s_[..., row - 6 : row + 6, column - 6 : column + 6],
        pa.Grid((1, 12, 12), phantom.roi.grid.affine),
    )
    roi = np.ones(grid.shape, bool)
    roi[0, 5:7, 5:7] = False
    result = pa.liver.preview(
        replace(phantom.echoes, array=phantom.echoes.array[crop], grid=grid), pa.Volume(roi, grid)
    )
    assert result.r2star_per_s == pytest.approx(500, rel=0.1)


def test_a_bound_of_zero_is_not_put_as_a_figure():
    measured = pa.liver.preview(liver().echoes, liver().roi).measurement
    nothing = replace(measured, is_lower_bound=True, r2star_per_s=0.0, lic_mg_per_g=None)
    assert headline(nothing) == "R2* not measured; no LIC"


@pytest.mark.parametrize(
    ("tissue", "seed", "r2star_per_s", "level_mm"),
    [("STOMACH", 2, 35, 0), ("STOMACH", 3, 50, -20), ("KIDNEY", 7147, 31, -57), ("KIDNEY", 7106, 870, -34)],
)
def test_a_disc_in_an_organ_that_resembles_the_liver_or_lies_in_a_hole_in_it_is_doubted(
    tissue, seed, r2star_per_s, level_mm
):
    phantom = liver(r2star_per_s, level_mm, seed)
    organ = (phantom.labels.array == Tissue[tissue]) & ((np.arange(128) < 64) == (tissue == "KIDNEY"))
    if tissue == "STOMACH":
        organ &= np.arange(128) < np.percentile(np.nonzero(organ)[2], 35)  # Short of the left flank.
    assert "another" in doubt(pa.liver.preview(phantom.echoes, disc_in(phantom.echoes, organ, 8)))


def test_a_small_disc_on_a_vessel_is_not_doubted():
    phantom = liver()
    noise, on_vessel = pa.liver.estimate_noise(phantom.echoes), np.argwhere(phantom.vessels.array)
    discs = (disc(phantom.echoes, at, 12).array & phantom.roi.array for at in on_vessel[::15])
    assert not any(check_roi(phantom.echoes, noise, roi).doubts for roi in discs)


def test_liver_labels_pick_the_liver_out_of_a_map_of_organs():
    phantom = liver()
    organs = phantom.roi.with_array(5 * phantom.roi.array + (phantom.labels.array == Tissue.SPLEEN))
    result = pa.liver.analyze(phantom.echoes, organs, pa.liver.Settings(liver_labels=5))
    assert result.lic_mg_per_g == pytest.approx(12.9, rel=0.07)
    assert not doubt(result)
    assert [region.is_liver for region in result.regions.values()] == [False, True]
    with pytest.raises(pa.InputError, match=r"the labels are \[1, 5\]"):
        pa.liver.analyze(phantom.echoes, organs, pa.liver.Settings(liver_labels=6))


@pytest.mark.parametrize(("tissue", "level_mm"), [("SPLEEN", 0), ("STOMACH", 0), ("KIDNEY", -55)])
def test_a_disc_in_another_organ_is_doubted_unless_r2star_alone_is_asked_for(tissue, level_mm):
    phantom = liver(level_mm=level_mm)
    organ = (phantom.labels.array == Tissue[tissue]) & ((np.arange(128) < 64) | (tissue != "KIDNEY"))
    roi = disc_in(phantom.echoes, organ, 15)
    assert doubt(pa.liver.preview(phantom.echoes, roi))
    alone = pa.liver.preview(phantom.echoes, roi, pa.liver.Settings(calibration="none"))
    assert (doubt(alone), alone.lic_mg_per_g) == ("", None)
    assert alone.r2star_per_s > 0


def test_an_roi_over_the_whole_right_side_holds_several_tissues():
    phantom = liver(900, -70)
    right = np.isin(phantom.labels.array, [Tissue.KIDNEY, Tissue.BOWEL, Tissue.LIVER]) & (np.arange(128) < 60)
    assert "several tissues" in doubt(pa.liver.preview(phantom.echoes, phantom.roi.with_array(right)))


def test_lung_gets_no_lic_unless_a_person_vouches_for_it():
    phantom = liver(level_mm=55)
    roi = phantom.roi.with_array(ndimage.binary_erosion(phantom.labels.array[0] == Tissue.LUNG)[None])
    result = pa.liver.analyze(phantom.echoes, roi)
    assert "lung" in doubt(result)
    assert result.lic is result.grade is result.models["offset"].lic_mg_per_g is None
    assert pa.liver.preview(phantom.echoes, roi, pa.liver.Settings(roi_is_liver=True)).lic_mg_per_g


@pytest.mark.parametrize("level_mm", [-50, 0, 30])
def test_a_black_liver_is_not_lung(level_mm):
    phantom = liver(2500, level_mm)
    for roi in (phantom.roi, disc_in(phantom.echoes, phantom.roi.array)):
        result = pa.liver.preview(phantom.echoes, roi)
        assert (doubt(result), result.grade) == ("", "severe")


def test_a_scan_cropped_through_the_body_is_not_judged_by_its_middle():
    phantom = liver()
    grid = pa.Grid((1, 128, 56), phantom.roi.grid.affine)
    echoes = replace(phantom.echoes, array=phantom.echoes.array[..., :56], grid=grid)
    assert not doubt(pa.liver.preview(echoes, pa.Volume(phantom.roi.array[..., :56], grid)))


def vials(bath):
    grid = pa.Grid.from_axes((1, 96, 96), (8, 2.5, 2.5), "SPL")
    rows, columns = np.indices(grid.shape)[1:]
    labels = sum(n * (np.hypot(rows - 48, columns - 10 - 19 * n) < 8) for n in (1, 2, 3))
    filled = (labels > 0) | (bath & (np.hypot(1.3 * (rows - 48), columns - 48) < 44))
    clean = filled * np.exp(-np.array([3, 50, 150, 400])[labels] * np.reshape(TIMES_MS, (-1, 1, 1, 1)) / 1000)
    real, imaginary = np.random.default_rng(0).normal(0, 0.01, (2, *clean.shape))
    return pa.EchoSeries(np.hypot(clean + real, imaginary), grid, TIMES_MS, 1.5), pa.Volume(labels, grid)


@pytest.mark.parametrize("role", ["roi", "regions"])
def test_each_vial_has_its_r2star_and_none_an_lic(role):
    echoes, labels = vials(bath=False)
    result = pa.liver.analyze(echoes, **{role: labels})
    measured = [region.measurement for region in result.regions.values()]
    assert [one.r2star_per_s for one in measured] == pytest.approx([50, 150, 400], rel=0.05)
    assert [one.lic_mg_per_g for one in (result.measurement, *measured)] == [None] * 4


def test_a_water_bath_is_doubted():
    echoes, _ = vials(bath=True)
    assert "hardly decays" in doubt(pa.liver.preview(echoes, disc(echoes, (0, 30, 30))))


@pytest.mark.parametrize("name", ["breast", "bottles"])
def test_nothing_in_real_breasts_or_bottles_gets_an_lic(real_data, name):
    whole = pa.read_echoes(real_data / "liver" / "not_liver" / name).upright("axial")
    for echoes in (whole, *slices_of(whole)[1:]):
        with pytest.raises(pa.InputError, match="No liver was found"):
            pa.liver.analyze(echoes)
    bright = whole.array[0] > 0.15 * whole.array[0].max()
    centres = np.argwhere(ndimage.binary_erosion(bright, np.ones((1, 9, 9))))
    discs = [disc(whole, centre) for centre in np.random.default_rng(0).choice(centres, 4)]
    for roi in (pa.Volume(bright, whole.grid), *discs):
        result = pa.liver.preview(whole, roi)
        assert result.lic_mg_per_g is None
        assert "no trunk" in doubt(result)


def test_real_lung_beside_the_dome_gets_no_lic(real_data):
    for echoes in slices_of(pa.read_echoes(real_data / "liver" / "four_echoes").upright("axial")):
        dark = echoes.array[0] < 0.1 * echoes.array[0].max()
        lung = ndimage.binary_erosion(dark[0] & ndimage.binary_fill_holes(~dark[0]))[None]
        for roi in (pa.Volume(lung, echoes.grid), disc_in(echoes, lung)):
            assert pa.liver.preview(echoes, roi).lic_mg_per_g is None


@pytest.mark.parametrize("folder", ["ge_three_volumes", "philips_nifti"])
def test_a_real_coronal_muscle_or_kidney_is_doubted_where_the_liver_is_black(real_data, folder):
    echoes = slices_of(pa.read_echoes(real_data / "liver" / folder).upright("axial"))[-1]
    organ = pa.liver.find_roi(echoes).mask.array
    organ = ndimage.binary_dilation(organ, np.ones((1, 3, 3)), int(4 / echoes.spacing_mm[1]))
    noise = np.random.default_rng(0).rayleigh(np.median(echoes.array[0][organ]) / 70, echoes.array.shape)
    with suppress(pa.InputError):
        assert pa.liver.find_roi(replace(echoes, array=np.where(organ, noise, echoes.array))).flags


def test_a_real_coronal_outline_that_leaks_into_the_kidney_is_doubted(real_data):
    echoes = slices_of(pa.read_echoes(real_data / "liver" / "philips_nifti").upright("axial"))[-1]
    early = replace(echoes, array=echoes.array[:4], echo_times_ms=echoes.echo_times_ms[:4])
    assert "ragged" in pa.liver.find_roi(early).flags[0].message


@pytest.mark.parametrize("folder", LIVERS)
def test_no_real_liver_is_doubted_on_any_slice_or_disc_and_every_mirrored_outline_is(real_data, folder):
    whole = pa.read_echoes(real_data / "liver" / folder).upright("axial")
    outline = pa.liver.find_roi(whole)
    assert not outline.flags
    with pytest.raises(pa.InputError, match="inverted"):
        pa.liver.preview(whole, outline.mask.with_array(~outline.mask.array))
    for echoes in slices_of(whole):
        noise = pa.liver.estimate_noise(echoes)
        found = pa.liver.find_roi(echoes, noise)
        assert not found.flags
        centres = np.argwhere(ndimage.binary_erosion(found.mask.array, np.ones((1, 5, 5))))
        for roi in (found.mask, *(disc(echoes, at, 8) for at in np.random.default_rng(0).choice(centres, 3))):
            assert not check_roi(echoes, noise, roi.array).doubts
        assert check_roi(echoes, noise, found.mask.array[..., ::-1]).doubts

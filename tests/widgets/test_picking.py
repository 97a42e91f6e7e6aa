import numpy as np
import pytest

import parenchyma as pa
from parenchyma.widgets.parts.editor import _sweep_brush


def deep_voxel(mask):
    from scipy import ndimage

    depth = ndimage.distance_transform_edt(mask, sampling=(1e3, 1, 1))
    return np.unravel_index(depth.argmax(), depth.shape)


def test_the_brush_is_round_in_millimetres_and_leaves_no_gaps():
    grid = pa.Grid.from_axes((5, 60, 60), (4, 2, 1), "PIL")
    disc, ball, thin = np.zeros((3, *grid.shape), bool)
    centre = np.array([2.0, 30, 30])
    _sweep_brush(disc, grid, centre, centre, radius_mm=8)
    assert np.ptp(np.argwhere(disc), axis=0).tolist() == [0, 8, 16]
    _sweep_brush(ball, grid, centre, centre, radius_mm=8, ball=True)
    assert np.ptp(np.argwhere(ball), axis=0).tolist() == [4, 8, 16]
    _sweep_brush(small := np.zeros_like(ball), grid, centre, centre, radius_mm=3, ball=True)
    assert np.ptp(np.argwhere(small), axis=0).tolist() == [2, 2, 6]
    _sweep_brush(thin, grid, np.array([2, 3.4, -9]), np.array([2, 50.2, 70]), radius_mm=0.1)
    assert thin[2].any(axis=0).all()


def test_paint_erase_undo_and_redo(lung, drag):
    editor, voxel = pa.widgets.lung_editor(lung), deep_voxel(lung.ventilated.array)
    editor.mask.value = "defect"
    drag(editor.canvas, voxel, np.add(voxel, (0, 2, 0)))
    painted = editor.result
    assert painted.defects.array[voxel] and painted.vdp_percent > lung.vdp_percent
    assert f"{painted.vdp_percent:.1f}%" in editor.readout.value
    drag(editor.beside, voxel, shift=True)
    assert not editor.result.defects.array[voxel]
    editor.undo_button.click()
    assert editor.result.vdp_percent == painted.vdp_percent
    assert editor.undo().undo().result.vdp_percent == lung.vdp_percent
    editor.redo_button.click()
    assert editor.result.vdp_percent == painted.vdp_percent
    assert editor.clear().result.vdp_percent == lung.vdp_percent


def test_each_lung_mask_takes_its_own_paint(lung):
    editor, voxel = pa.widgets.lung_editor(lung), deep_voxel(lung.defects.array)
    vessel = editor.paint(voxel, mask="vessel").result
    assert vessel.vessel_mask.array[voxel] and not vessel.defects.array[voxel]
    airway = editor.undo().paint(voxel, mask="airway").result
    assert airway.airway_mask.array[voxel] and not airway.lungs.array[voxel]
    assert editor.undo().paint(voxel, mask="lung", erase=True).result.lung_volume_ml < lung.lung_volume_ml


def test_an_erased_place_stays_erased_when_a_slider_would_make_it_defect(lung):
    mild = pa.lung.reanalyze(lung, pa.lung.Settings(method="mean_threshold", mean_threshold_fraction=0.3))
    editor, voxel = pa.widgets.lung_editor(mild), deep_voxel(mild.ventilated.array)
    editor.paint(voxel, mask="defect", radius_mm=60, erase=True)
    erased = ~editor.decisions.defect_edit.apply(np.ones(mild.gas.grid.shape, bool))
    unedited = pa.lung.reanalyze(mild, mild.settings.replace(mean_threshold_fraction=1))
    assert (unedited.defects.array & ~mild.defects.array & erased).any()
    assert not (editor.tune(mean_threshold_fraction=1).result.defects.array & erased).any()


def test_a_volume_is_painted_by_its_grid_and_not_by_its_stored_order(lung):
    editor = pa.widgets.lung_editor(lung)
    right = lung.lungs.with_array(lung.lungs.array == 1)
    expected = editor.fill(right.array, mask="defect").decisions
    assert editor.undo().fill(right.reoriented("ASR"), mask="defect").decisions == expected
    elsewhere = pa.Volume(right.array, pa.Grid.from_axes(right.grid.shape, (1, 1, 1), "PIL"))
    with pytest.raises(pa.InputError, match="same voxels"):
        editor.fill(elsewhere)


def test_one_click_removes_a_patch_from_its_slice(lung, drag):
    editor, voxel = pa.widgets.lung_editor(lung), deep_voxel(lung.defects.array)
    editor.mask.value, editor.tool.value = "defect", "patch"
    drag(editor.canvas, voxel)
    gone = lung.defects.array & ~editor.result.defects.array
    assert gone[voxel] and gone.sum() == gone[voxel[0]].sum() > 4
    drag(editor.canvas, voxel)
    assert "no Defect mask" in editor.notices.value and editor.facts


def test_a_clicked_polygon_becomes_the_roi(liver, drag):
    editor = pa.widgets.liver_editor(liver)
    _, row, column = deep_voxel(liver.roi.array)
    corners = [
        (0, row + down, column + across)
        for down, across in [(-4.5, -4.5), (-4.5, 4.5), (4.5, 4.5), (4.5, -4.5)]
    ]
    editor.tool.value = "polygon"
    for corner in [*corners[:3], (0, row + 20, column)]:
        drag(editor.canvas, corner)
    editor.undo()
    drag(editor.canvas, corners[3])
    assert editor.result.roi.array.sum() == liver.roi.array.sum()
    drag(editor.canvas, corners[0])
    assert editor.result.region.source == "polygon" and not editor.canvas.marks
    assert editor.result.roi.array[0, row - 4 : row + 5, column - 4 : column + 5].all()
    assert editor.facts["ROI"] == "81 pixels"
    assert editor.clear("roi").result.r2star_per_s == liver.r2star_per_s


def test_undo_goes_to_the_slice_and_mask_that_it_changes(lung):
    editor, voxel = pa.widgets.lung_editor(lung), deep_voxel(lung.ventilated.array)
    editor.paint(voxel, mask="defect").show_slice(0).mask.value = "lung"
    assert (editor.undo().view.index, editor.mask.value) == (voxel[0], "defect")
    assert editor.show_slice(0).redo().view.index == voxel[0]


def test_undo_brings_back_all_that_clear_dropped(liver, drag):
    editor, voxel = pa.widgets.liver_editor(liver), deep_voxel(liver.roi.array)
    painted = editor.paint(voxel, mask="roi", erase=True).decisions
    editor.tool.value = "polygon"
    for step in (0, 9):
        drag(editor.canvas, np.add(voxel, (0, step, 0)))
    assert not editor.clear().canvas.marks and editor.decisions != painted
    assert len(editor.undo().canvas.marks) == 2 and editor.decisions == painted


def test_a_polygon_says_what_it_does_to_the_other_slices():
    scan = pa.phantoms.simulate_liver(1, matrix=96, slices=2)
    editor = pa.widgets.liver_editor(pa.liver.analyze(scan.echoes, scan.roi))
    editor.tool.value = "polygon"
    assert "replaces the whole ROI, which now lies on these slices: 1, 2." in editor.notices.value
    _, row, column = deep_voxel(editor.result.roi.array[1:])
    editor.polygon([(1, row - 4, column - 4), (1, row - 4, column + 4), (1, row + 4, column)])
    assert "these alone: 2." in editor.notices.value
    assert editor.show_slice(0).undo().view.index == 1


def test_erasing_everything_is_a_message_and_can_be_undone(liver):
    editor = pa.widgets.liver_editor(liver).fill(liver.roi.array, mask="roi", erase=True)
    assert "empty" in editor.message and not editor.facts and not editor.canvas.layers[0].mask.any()
    assert editor.undo().result.lic_mg_per_g == liver.lic_mg_per_g


def test_a_scan_that_analyze_refuses_can_be_given_an_roi(liver):
    _, row, column = deep_voxel(liver.roi.array)
    array = np.zeros_like(liver.echoes.array)
    patch = np.s_[..., row - 4 : row + 5, column - 4 : column + 5]
    array[patch] = liver.echoes.array[patch]
    editor = pa.widgets.liver_editor(pa.EchoSeries(array, liver.echoes.grid, liver.echoes.echo_times_ms, 1.5))
    assert editor.message and editor.picture()
    editor.polygon([(0, row - 4, column - 4), (0, row - 4, column + 4), (0, row + 4, column)])
    assert editor.result.r2star_per_s == pytest.approx(liver.r2star_per_s, rel=0.3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda editor: editor.paint([(1, 2)]), "slice, row, column"),
        (lambda editor: editor.paint([(1, 2, 3), (2, 2, 3)]), "one slice"),
        (lambda editor: editor.paint([(1, 900, 3)]), "outside the scan"),
        (lambda editor: editor.paint([(1, 2, 3)], mask="defects"), "Did you mean 'defect'"),
        (lambda editor: editor.polygon([(1, 2, 3), (1, 5, 3)]), "3 or more"),
        (lambda editor: editor.fill(np.ones((2, 2), bool)), "has the shape"),
        (lambda editor: editor.paint([(1, 2, 3), (1, 2)]), "must be numbers"),
        (lambda editor: editor.paint([(1, 2, 3)], radius_mm=np.nan), "radius"),
    ],
)
def test_the_editor_refuses_bad_points(lung, call, message):
    with pytest.raises(pa.InputError, match=message):
        call(pa.widgets.lung_editor(lung))


def test_clicked_landmarks_register_as_preloaded_ones_do(unmasked, scans, drag):
    pairs = np.stack([scans.lung.gas_landmarks_mm, scans.lung.proton_landmarks_mm], axis=1)
    preloaded = pa.widgets.lung_landmarks(pa.lung.reanalyze(unmasked), pairs)
    assert preloaded.facts["Registration"] == "landmarks" and len(preloaded.gas.marks) == len(pairs)
    picker = pa.widgets.lung_landmarks(unmasked)
    for number, (gas, proton) in enumerate(zip(preloaded.gas.marks, preloaded.proton.marks, strict=True), 1):
        clicks = [(picker.gas, gas.voxel), (picker.proton, proton.voxel)]
        for canvas, voxel in clicks[:: (-1) ** number]:
            drag(canvas, voxel)
        assert not picker.message and (picker.facts["Registration"] == "landmarks") == (number >= 6)
        assert len(picker.decisions.landmarks) == number * (number >= 6)
    assert np.allclose(picker.decisions.landmarks, pairs, atol=0.5)
    assert picker.result.vdp_percent == pytest.approx(preloaded.result.vdp_percent, abs=0.2)
    drag(picker.proton, preloaded.proton.marks[0].voxel)
    assert np.allclose(picker.decisions.landmarks, pairs[1:], atol=0.5)


def test_seeds_grow_the_cavity_and_a_second_click_removes_one(unmasked, scans, drag):
    picker = pa.widgets.lung_seeds(unmasked)
    seeds = [deep_voxel(scans.lung.proton_lungs.array == side) for side in (1, 2)]
    for seed in seeds:
        drag(picker.proton, seed)
        assert not picker.message and picker.proton.layers[0].mask.any()
    assert picker.facts["Cavity"] == "region growing" and picker.facts["Seeds"] == "2"
    assert picker.result.lung_volume_ml == pytest.approx(unmasked.lung_volume_ml, rel=0.25)
    preloaded = pa.widgets.lung_seeds(pa.lung.reanalyze(unmasked), picker.decisions.seeds)
    assert preloaded.result.vdp_percent == picker.result.vdp_percent
    assert preloaded.proton.view.index == seeds[0][0]
    drag(picker.proton, seeds[0])
    assert len(picker.decisions.seeds) == 1


def test_seeds_say_that_a_given_mask_wins(lung):
    assert "came with a lung mask" in pa.widgets.lung_seeds(lung).message

from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageColor

import parenchyma as pa
from parenchyma.plots.layers import RED, Layer
from parenchyma.widgets.parts.chart import Axes, Chart
from parenchyma.widgets.parts.screen import Pointer


def volume(shape=(5, 20, 40), spacing_mm=(10, 4, 1), axes="PIL"):
    return pa.Volume(np.full(shape, 100.0), pa.Grid.from_axes(shape, spacing_mm, axes))


def extent(where):
    rows, columns = np.nonzero(where)
    return np.ptp(columns) + 1, np.ptp(rows) + 1


def test_a_slice_has_its_true_aspect():
    frame = np.asarray(pa.widgets.slice_viewer(volume()).canvas.frame)
    width, height = extent((frame == 255).all(axis=2) & (frame[60] == 255).all(axis=1))
    assert height / width == pytest.approx(80 / 40, rel=0.02)


@pytest.mark.parametrize("axes", ["PIL", "ASR", "LPS", "IRA"])
def test_the_patients_right_is_on_the_left_whatever_the_stored_order(axes):
    image = volume().reoriented(axes)
    patient_x = image.grid.to_patient(np.moveaxis(np.indices(image.grid.shape), 0, -1))[..., 0]
    viewer = pa.widgets.slice_viewer(image, [Layer(patient_x < -2, RED, "right")])
    viewer.view.opacity.value = 1
    columns = np.nonzero((np.asarray(viewer.canvas.frame) == ImageColor.getrgb(RED)).all(axis=2))[1]
    assert columns.size and columns.max() < viewer.canvas.size[0] / 2


@pytest.mark.parametrize(("zoom", "centre"), [(1, (10, 20)), (2.7, (3, 31)), (6, (7.4, 29))])
def test_the_mouse_finds_the_voxel_that_is_drawn_under_it(zoom, centre):
    image, mask = volume(), np.zeros((5, 20, 40), bool)
    mask[2, 7, 30] = True
    viewer = pa.widgets.slice_viewer(image, [Layer(mask, RED)])
    viewer.view.centre, viewer.view.opacity.value, viewer.view.zoom.value = np.array(centre), 1, zoom
    rows, columns = np.nonzero((np.asarray(viewer.canvas.frame) == ImageColor.getrgb(RED)).all(axis=2))
    under = [viewer.canvas.to_voxel(x + 0.5, y + 0.5).round() for x, y in zip(columns, rows, strict=True)]
    assert np.unique(under, axis=0).tolist() == [[2, 7, 30]]


def test_a_browser_event_is_scaled_when_the_picture_has_shrunk():
    viewer, seen = pa.widgets.slice_viewer(volume()), []
    viewer.canvas.on_pointer = lambda pointer, voxel: seen.append((pointer.x, pointer.y))
    box = {"boundingRectLeft": 100, "boundingRectTop": 50, "boundingRectWidth": viewer.canvas.size[0] / 2}
    keys = {"button": 0, "shiftKey": False, "altKey": False}
    event = {"type": "mousedown", "clientX": 130, "clientY": 70, **box, **keys}
    viewer.canvas.events[0]._handle_custom_msg(event, [])
    assert seen == [(60, 40)]


def test_window_level_pan_and_overlays(drag):
    viewer = pa.widgets.slice_viewer(volume(), {"all": volume().with_array(np.ones((5, 20, 40), bool))})
    view, middle = viewer.view, (280, 200)
    assert len(set(viewer.canvas.frame.getpixel(middle))) > 1
    view.overlays.value, view.level.value = False, 1
    assert viewer.canvas.frame.getpixel(middle) == (127, 127, 127)
    drag(viewer.canvas, (2, 10, 10), (2, 12, 30), button=2)
    assert view.width.value > 1 and view.level.value > 1
    view.zoom.value = 4
    before = view.centre.copy()
    drag(viewer.canvas, (2, 10, 20), (2, 12, 20), alt=True)
    assert view.centre[0] == pytest.approx(before[0] - 2, abs=0.6)


def test_planes_echoes_and_the_probe(scans):
    viewer = pa.widgets.slice_viewer(scans.lung.gas, scans.lung.lobes).show_slice(30, plane="axial")
    assert (viewer.view.grid.axes, viewer.view.index, len(viewer.canvas.layers)) == ("SPL", 30, 5)
    echoes = scans.liver.echoes
    viewer = pa.widgets.slice_viewer(echoes).show_slice(0, echo=3)
    viewer.canvas.point(Pointer("move", *viewer.canvas.to_pixel((0, 40, 30))))
    assert f"{echoes.upright('axial').array[3, 0, 40, 30]:.5g}" in viewer.probe.value


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pa.widgets.slice_viewer(np.zeros((2, 3, 4))), "not a Volume"),
        (lambda: pa.widgets.slice_viewer(volume(), [Layer(np.zeros((2, 3, 4)), RED)]), "has the shape"),
        (
            lambda: pa.widgets.slice_viewer(
                volume(), volume().with_array(np.arange(4000).reshape(5, 20, 40))
            ),
            "different values",
        ),
        (lambda: pa.widgets.slice_viewer(volume()).show_slice(5), "no slice 5"),
        (lambda: pa.widgets.slice_viewer(volume()).show_slice(0, plane="axail"), "axial"),
        (lambda: pa.widgets.view_3d(volume(), backend="vtk"), "Unknown backend"),
        (lambda: pa.widgets.lung_cutoffs(volume()), "result of lung.analyze"),
        (lambda: pa.widgets.Session(mask=volume()), "No scan"),
        (lambda: pa.widgets.Session(gas="gas.nii"), "read_volume"),
        (lambda: pa.widgets.Session(echoes=volume()), "EchoSeries"),
        (lambda: pa.widgets.Session(gas=volume(), protons=volume()), "Did you mean 'proton'"),
        (lambda: pa.widgets.Session(gas=volume(), settings=pa.liver.Settings()), "lung.Settings"),
        (lambda: pa.widgets.Session(gas=volume(), decisions="d.json"), "read_decisions"),
        (lambda: pa.widgets.review("study.csv"), "holds no study"),
        (lambda: pa.widgets.slice_viewer(volume(), {"lung": volume().array}), "Volume"),
        (lambda: pa.widgets.slice_viewer(volume(), [volume()]), "Layer"),
        (lambda: pa.widgets.slice_viewer(volume(), volume().array), "Layer"),
        (lambda: pa.widgets.slice_viewer(volume(), cmap="viridiss"), "Did you mean 'viridis'"),
        (lambda: pa.widgets.slice_viewer(volume()).show_slice("2"), "no slice '2'"),
        (lambda: pa.widgets.slice_viewer(volume()).show_slice(0, echo=2), "no echo 2"),
        (lambda: pa.plots.montage(volume().array), "Volume"),
        (lambda: pa.plots.montage(volume(), [Layer(np.ones((5, 40, 20)), RED)]), "has the shape"),
        (lambda: pa.plots.montage(volume(), [Layer(volume(), RED)]), "as an array"),
        (lambda: pa.plots.montage(volume(), around=np.ones((5, 40, 20), bool)), "has the shape"),
        (lambda: pa.plots.montage(volume(), indices=[5]), "no slice 5"),
        (lambda: pa.plots.side_by_side({"gas": volume().array}, same_window=True), "Volume"),
        (lambda: pa.plots.side_by_side({}), "no panels"),
        (lambda: pa.plots.change.visits_in_a_row({}), "no comparisons"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pa.InputError, match=message):
        call()


def test_a_chart_draws_data_where_a_click_finds_it():
    chart, clicks = Chart("", (300, 200)), []
    chart.listen = lambda handler: setattr(chart, "relay", handler)
    chart.on_click(lambda x, y: clicks.append((x, y)))
    with chart.plot(Axes((0, 10), (100, 200), "x", "y")) as plot:
        plot.rings([7, np.nan], [130, 150], RED)
    rows, columns = np.nonzero((np.asarray(chart.frame) == ImageColor.getrgb(RED)).all(axis=2))
    chart.relay(Pointer("press", columns.mean() / 2, rows.mean() / 2))
    assert clicks[0] == pytest.approx((7, 130), rel=0.01)


@pytest.mark.parametrize(
    "name",
    [
        *("lung_cutoffs", "lung_vessels", "lung_bias", "lung_binning", "lung_landmarks", "lung_seeds"),
        *("lung_editor", "liver_fcm", "liver_decay", "liver_editor", "slice_viewer", "view_3d"),
    ],
)
def test_every_widget_leaves_a_picture(name, unmasked, liver):
    source = {"lung": unmasked, "liver": liver}.get(name.split("_")[0], unmasked.gas)
    widget = getattr(pa.widgets, name)(source)
    bundle = widget._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle and not widget.message
    picture = np.asarray(Image.open(BytesIO(bundle["image/png"])).convert("L"))
    assert picture.shape[0] > 280 and len(np.unique(picture)) > 200


def test_the_3d_view_sends_the_image_and_labels_in_place(scans, tmp_path):
    lung = scans.lung
    view = pa.widgets.view_3d(lung.gas, {"lung": lung.mask, "defects": lung.defects})
    (tmp_path / "labels.nii").write_bytes(view.niivue.volumes[1].data)
    labels = pa.read_volume(tmp_path / "labels.nii")
    assert labels.grid.matches(lung.gas.grid)
    assert np.array_equal(labels.array == 2, lung.defects.array)

"""The figures of the lung's steps that no notebook draws."""

import pytest

import parenchyma as pa
from parenchyma.plots import lung_steps


@pytest.fixture(scope="module")
def result(scans):
    return pa.lung.analyze(scans.lung.gas, scans.lung.proton, scans.lung.mask)


def titles(figure):
    return [ax.get_title() for ax in figure.axes]


def test_each_step_changes_the_picture_of_its_slice(result):
    index = pa.plots.lung.telling_slice(result)
    for figure, count in (
        (lung_steps.vessel_steps(result, result.vessels, index), 4),
        (lung_steps.bias_steps(result, index), 4),
        (lung_steps.constraints(result, index), 3),
    ):
        assert len({ax.images[0].get_array().tobytes() for ax in figure.axes}) == count


def test_the_figures_quote_the_result(result):
    assert titles(lung_steps.compare_defects({"one": result})) == [f"one: VDP {result.vdp_percent:.1f}%"]
    rounds = pa.lung.cluster_with_option(result.histogram, result.option)
    assert titles(lung_steps.two_rounds(rounds))[0] == f"P_L = {result.p_l_percent:.2f}%"
    ax = pa.plots.new_figure().subplots()
    pa.plots.lung.draw_classes(ax, result.segmentation)
    assert f"defect {result.vdp_percent:.1f}%" in ax.get_legend_handles_labels()[1]


def test_every_image_gets_a_histogram(result):
    figure = lung_steps.signal_histograms(dict.fromkeys("abcd", result.gas), result.lungs)
    assert figure.axes[0].get_legend_handles_labels()[1] == list("abcd")

"""The case that each rule of the noise, fit and blood stages exists for. Each fails without its rule."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import parenchyma as pa
from parenchyma.liver.r2star.bound import find_range
from parenchyma.liver.r2star.tiles import tile_power
from parenchyma.liver.vessels.blood import late_contrast

TEN, PAPER = pa.phantoms.TEN_ECHO_TIMES_MS, pa.phantoms.PAPER_ECHO_TIMES_MS
SIX, FOUR = (1.2, 2.4, 3.6, 4.8, 6.0, 7.2), (2.3, 4.6, 6.9, 9.2)
GRID = pa.Grid.from_axes((1, 48, 48), (8, 2, 2), "SPL")
WHOLE = pa.Volume(np.ones(GRID.shape, bool), GRID)
RADIUS = np.hypot(*np.mgrid[-23.5:24, -23.5:24])[None]


@cache
def liver(seed, times_ms, r2star_per_s, *, fat_percent=0, **options):
    phantom = pa.phantoms.simulate_liver(
        seed,
        matrix=128,
        echo_times_ms=times_ms,
        r2star_per_s=r2star_per_s,
        fat_percent=fat_percent,
        **options,
    )
    return phantom, pa.liver.analyze(phantom.echoes, phantom.roi)


def black_liver_in_a_masked_scan():
    return liver(20, TEN, 3000, fat_percent=30, snr=80, coils=8, background="masked")


def scan(tissue, r2star_per_s, noise_sd=0.01):
    clean = tissue * np.exp(-r2star_per_s * np.reshape(SIX, (-1, 1, 1, 1)) / 1000) * np.ones(GRID.shape)
    real, imaginary = np.random.default_rng(0).normal(size=(2, *clean.shape)) * noise_sd
    return pa.EchoSeries(np.hypot(clean + real, imaginary), GRID, SIX, 1.5)


def test_a_black_liver_inside_the_body_is_not_air():
    assert black_liver_in_a_masked_scan()[1].region.noise.floor == 0


def test_without_air_the_noise_of_an_interpolated_image_is_measured_in_full():
    echoes = scan(1, 100)
    doubled = replace(echoes, array=echoes.array[..., :24].repeat(2, axis=-1))
    assert pa.liver.estimate_noise(doubled).sigma == pytest.approx(0.01, rel=0.1)


def test_without_air_the_noise_is_not_measured_where_the_signal_has_sunk_to_the_floor():
    rates = np.where(np.arange(48)[:, None] < 22, 1500, 50)
    assert pa.liver.estimate_noise(scan(1, rates)).sigma == pytest.approx(0.01, rel=0.1)


def test_tissue_that_hardly_decays_is_not_air():
    assert pa.liver.estimate_noise(scan(1, 20)).floor == 0


def test_a_few_pixels_of_air_give_no_floor():
    tissue = np.ones(GRID.shape)
    tissue[0, :11, :11] = 0
    assert pa.liver.estimate_noise(scan(tissue, 100)).floor == 0


def test_air_in_the_corners_where_the_noise_is_scaled_is_left_out():
    noise = pa.liver.estimate_noise(scan(RADIUS < 10, 100, np.where(RADIUS > 21, 0.012, 0.01)))
    assert noise.floor == pytest.approx(0.01 * 2**0.5, rel=0.05)


def test_a_liver_that_is_gone_by_the_first_echo_is_bounded_from_the_other_tissue():
    result = black_liver_in_a_masked_scan()[1]
    assert result.is_lower_bound
    assert 1000 < result.r2star_per_s < 3000


def test_four_echoes_give_no_fat_fraction():
    assert liver(15, FOUR, 120, fat_percent=15, snr=30, coils=8, background="noise")[1].fat_percent is None


def test_the_livers_own_floor_narrows_the_interval_where_there_is_no_air():
    low, high = liver(17, PAPER, 600, snr=30, coils=8, background="masked")[1].measurement.interval_per_s
    assert 550 < low < 600 < high < 650


def test_the_interval_allows_for_model_error_in_a_nearly_noiseless_scan():
    low, high = pa.liver.analyze(scan(1, 200, 1e-4), WHOLE).measurement.interval_per_s
    assert low < 195 < 205 < high


def test_a_small_roi_is_cut_into_enough_tiles_for_an_interval():
    roi = np.zeros(GRID.shape, bool)
    roi[0, 8:16, 8:16] = True
    result = pa.liver.analyze(scan(1, 200, 0.03), WHOLE.with_array(roi))
    low, high = result.models["offset"].interval_per_s
    assert high - low > 10


def test_two_levels_of_iron_are_not_taken_for_a_slow_component():
    result = pa.liver.analyze(scan(1, np.where(np.arange(48)[:, None] < 20, 100, 500)), WHOLE)
    assert result.relaxometry.confounders.r2star_per_s == pytest.approx(500, rel=0.04)


def test_fat_that_the_echoes_cannot_see_is_taken_to_be_little():
    result = liver(3, FOUR[:3], 400, snr=30)[1]
    assert result.r2star_per_s == pytest.approx(400, rel=0.1)
    assert result.relaxometry.confounders.fat_fraction < 0.025


def test_close_echoes_that_start_late_do_not_break_the_fit():
    times_ms = 12 + 0.2 * np.arange(8)
    signal = np.exp(-3 * (times_ms - 12)).reshape(-1, 1, 1, 1) * np.ones(GRID.shape) + 1e-4
    assert pa.liver.analyze(pa.EchoSeries(signal, GRID, times_ms, 3.0), WHOLE).r2star_per_s > 1000


def test_a_slight_error_in_a_noiseless_decay_does_not_settle_the_fat():
    echoes = scan(1, 200, 1e-5)
    low, high = pa.liver.analyze(echoes, WHOLE).fat_range_percent
    assert low == 0 and high > 0.2


def test_a_floor_that_is_fitted_a_little_high_still_gives_a_true_bound():
    shared = replace(black_liver_in_a_masked_scan()[1].relaxometry.confounders, fat_field_t=None)
    power = (50 * shared.floor * np.exp(-1.3 * np.array(TEN))) ** 2 + (0.96 * shared.floor) ** 2
    assert 1000 < find_range(power[None], np.array([10**6]), shared, 0).lower_bound_per_s < 1300


def test_a_bound_allows_for_model_error():
    shared = replace(black_liver_in_a_masked_scan()[1].relaxometry.confounders, fat_field_t=None)
    # The second echo is just under the floor, where the other margins are least.
    signal = 0.99 * shared.floor * np.exp(-2.5 * (np.array(TEN) - TEN[1]))
    power = signal**2 + (0.951 * shared.floor) ** 2
    assert find_range(power[None], np.array([10**6]), shared, 0).lower_bound_per_s < 0.985 * 2500


def test_a_tile_of_a_few_pixels_is_not_pooled():
    assert tile_power(np.ones((19, 3)), np.repeat([0, 1], [16, 3]))[1].tolist() == [16]


def test_traces_of_blood_do_not_put_a_measurable_liver_beyond_the_range():
    result = liver(18, SIX, 900, fat_percent=30, snr=80, coils=1, background="noise")[1]
    assert not result.is_lower_bound
    assert result.r2star_per_s == pytest.approx(900, rel=0.03)


@pytest.mark.parametrize(("every", "left_out"), [(12, 9 * 16), (3, 16 * 16)])
def test_the_neighbours_of_blood_are_left_out_unless_that_leaves_too_little(every, left_out):
    signals = np.ones((4, *GRID.shape))
    signals[1:, 0, 1::every, 1::every] = 2
    assert late_contrast(signals.reshape(4, -1), WHOLE).traces.sum() == left_out


def test_two_bright_pixels_are_too_few_to_show_the_decay_of_blood():
    rates = np.full(GRID.shape, 300)
    rates[0, [10, 30], 20] = 30
    assert not pa.liver.analyze(scan(1, rates), WHOLE).vessels.array.any()


def test_vessels_in_a_dark_liver_are_found_once_the_noise_floor_is_removed():
    phantom, result = liver(4, TEN, 900, fat_percent=15, snr=30, coils=8, background="padded")
    assert pa.stats.dice(result.vessels, phantom.vessels) > 0.85


def test_2d_clustering_takes_the_papers_map_under_any_model():
    result = black_liver_in_a_masked_scan()[1]
    offset = result.relaxometry["offset"].decay.r2star_per_s
    fitted = np.isfinite(offset)
    np.testing.assert_allclose(result.exclusion.clusters.r2star_per_s[fitted], offset[fitted], rtol=1e-6)

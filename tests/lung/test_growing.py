"""Region growing and spatial fuzzy c-means, given an automatic cavity that is known."""

import numpy as np
import pytest

import parenchyma as pa
from parenchyma.lung.cavity.fcm import paired_cavity
from parenchyma.lung.cavity.gas import without_dark_lining
from parenchyma.lung.cavity.growing import grow_cavity, prepare_growth
from parenchyma.stats.overlap import dice

GRID = pa.Grid.from_axes((72, 50, 86), (4, 4, 4), "SPL")
X, Y, Z = np.moveaxis(GRID.to_patient(np.moveaxis(np.indices(GRID.shape), 0, -1)), -1, 0)
LUNGS = (np.abs(np.abs(X) - 75) < 45) & (np.abs(Y) < 60) & (Z > -50) & (Z < 110)
BODY = (np.abs(X) < 150) & (np.abs(Y) < 85)
# Each is as dark as lung, and has no wall against it.
LEAKS = {
    "stomach": (np.hypot(X - 70, Y) < 35) & (Z <= -50) & (Z > -120),
    "spine": (np.abs(X) <= 31) & (np.abs(Y - 45) < 14),
    "room": (X < -118) & (np.hypot(Y, Z) < 25),
}
RIGHT, LEFT, STOMACH = (-75, 0, 30), (75, 0, 30), (70, 0, -95)


def growth_of(leak=False, *, rough=LUNGS, lung_signal=0.08):
    signal = np.where(LUNGS | leak, lung_signal, BODY) * np.exp(X / 300)
    noise = np.random.default_rng(0).normal(0, 0.03, GRID.shape)
    return prepare_growth(pa.Volume(100 * (signal + noise), GRID), pa.Volume(rough.astype(np.float32), GRID))


def grown(growth, seeds=None, threshold=0.35):
    seeds_mm = growth.seeds_mm if seeds is None else np.array(seeds, float)
    fraction, flags = grow_cavity(growth, seeds_mm, threshold=threshold)
    return fraction.on(GRID).array >= 0.5, [(flag.name, flag.message) for flag in flags]


@pytest.mark.parametrize("lung_signal", [0.08, 0.55], ids=["gradient echo", "ultrashort echo"])
@pytest.mark.parametrize("leak", LEAKS)
def test_growth_does_not_follow_a_dark_path_out_of_the_lung(leak, lung_signal):
    mask, flags = grown(growth_of(LEAKS[leak], lung_signal=lung_signal))
    assert dice(mask, LUNGS) > 0.97
    assert mask[LEAKS[leak] & ~LUNGS].mean() < 0.01
    assert not flags


def test_the_edge_is_the_images_own_where_there_is_a_wall():
    too_small = LUNGS & (np.abs(Y) < 56)
    mask, _ = grown(growth_of(rough=too_small))
    assert mask[LUNGS & ~too_small].mean() > 0.8


@pytest.mark.parametrize(
    ("seeds", "seen"), [([RIGHT, LEFT, STOMACH], "may be stomach or bowel"), ([RIGHT], "leaves out 5")]
)
def test_seeds_that_add_the_stomach_or_miss_a_lung_raise_a_doubt(seeds, seen):
    _, ((name, message),) = grown(growth_of(LEAKS["stomach"]), seeds)
    assert name == "cavity_disputed"
    assert seen in message


@pytest.mark.parametrize("rough", [LUNGS & (X < 0), LUNGS & False], ids=["one lung", "none"])
def test_seeds_rescue_lungs_that_were_not_found(rough):
    mask, ((name, _),) = grown(growth_of(rough=rough), [RIGHT, LEFT])
    assert dice(mask, LUNGS) > 0.97
    assert name == "cavity_disputed"


def test_a_seed_in_the_room_is_refused():
    with pytest.raises(pa.InputError, match="Seed 2 is not in a dark region inside the body"):
        grown(growth_of(), [RIGHT, (165, 0, 0)])


def test_fuzzy_c_means_keeps_a_dead_lung_and_leaves_out_the_stomach():
    darkness = growth_of(LEAKS["stomach"]).darkness
    gas, rough = (darkness.with_array(mask.astype(np.float32)) for mask in (LUNGS & (X < 0), LUNGS))
    mask = paired_cavity(darkness, gas, rough).array >= 0.5
    assert dice(mask, LUNGS) > 0.97
    assert mask[LEAKS["stomach"]].mean() < 0.01


def test_a_lining_is_kept_only_if_it_holds_gas_and_a_rescued_part_always():
    lining, rescued = LUNGS & (np.abs(Y) > 56) & (Z > 20), LUNGS & (Z < -10)
    masks = LUNGS, LUNGS & ~lining & ~rescued, LUNGS & ~rescued & (Y < 50)
    kept = without_dark_lining(*(pa.Volume(mask.astype(np.float32), GRID) for mask in masks)).array > 0.5
    assert not kept[lining & (Y > 0)].any()
    assert kept[lining & (Y < 0)].all()
    assert kept[rescued].mean() > 0.99

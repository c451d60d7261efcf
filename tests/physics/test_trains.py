"""Trains that are given by their shape and timing, against the same ones from a Pulseq file and a closed form."""

import numpy as np
import pytest

import cestkit as ck
from cestkit.physics.simulate import approximated
from tests import bloch
from tests.pulseq_files import Writer

PPM = np.array([-6, -3, 1.5, 3, 8])


@pytest.mark.parametrize(
    "timing", [{"pulses": 8, "duty_cycle": 0.8}, {"pulses": 8, "pulse_s": 0.02}, {"pulse_s": 0.02, "duty_cycle": 0.8}]
)
def test_any_two_of_the_timings_give_the_train_of_a_pulseq_file(tmp_path, timing):
    bell, protocol = np.hanning(20_000), Writer(offsets_ppm=PPM, FREQ=400)
    for hz in 400 * PPM:
        for number in range(8):
            protocol.wait(5000).pulse(2 * bloch.GAMMA / np.sqrt(3 / 8), bell, hz, 2 * np.pi * (hz * 0.02 * number % 1))
        protocol.spoil().read()
    expected = ck.bloch_mcconnell(bloch.two_pools(), ck.load_sequence(protocol.write(tmp_path / "p.seq")))
    found = ck.bloch_mcconnell(bloch.two_pools(), ck.block_sequence(PPM, 2, 0.195, pulse_shape="hann", **timing))
    np.testing.assert_allclose(found, expected, atol=3e-4)


def test_a_spin_lock_keeps_water_along_its_field():
    water = ck.SpinSystem(pools={"water": ck.Pool(t1=1.5, t2=0.5)}, larmor_mhz=128)
    ppm = np.array([-2, -0.7, 0, 0.4, 1, 3])
    found = ck.bloch_mcconnell(water, ck.block_sequence(ppm, 3, 0.2, pulse_shape="spin-lock", larmor_mhz=128))
    cos = abs(ppm * 128) / np.hypot(ppm * 128, 3 * bloch.GAMMA)
    r1rho = cos**2 / 1.5 + (1 - cos**2) / 0.5
    steady = cos / 1.5 / r1rho
    np.testing.assert_allclose(found, steady + (1 - steady) * np.exp(-0.2 * r1rho), atol=0.003)


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ({"pulses": 10, "duty_cycle": 0.5}, "`pulse_shape` and two of"),
        ({"pulses": 10, "pulse_shape": "gauss"}, "`pulse_shape` and two of"),
        ({"pulses": 10, "pulse_s": 0.5, "pulse_shape": "gauss"}, "last 5 s"),
        ({"pulses": 10, "duty_cycle": 50, "pulse_shape": "gauss"}, "between 0 and 1"),
        ({"pulse_shape": "spin-lock"}, "`larmor_mhz`"),
    ],
)
def test_a_train_that_is_not_fully_known_is_refused(train, message):
    with pytest.raises(ck.CestError, match=message):
        ck.block_sequence(PPM, 1, 2, **train)


def test_very_many_variants_are_approximated_within_the_tolerance():
    rng, system = np.random.default_rng(0), bloch.two_pools(128, t2=0.06)
    sequence = ck.block_sequence(np.r_[PPM, 0.2], 1.5, 0.5, pulse_shape="gauss", pulses=10, duty_cycle=0.8)
    vary = {"amine_f": rng.uniform(0, 3e-3, 3000), "b1_rel": rng.uniform(0.7, 1.3, 3000)}
    vary["b0_ppm"] = rng.uniform(-0.4, 0.4, 3000)
    missed = approximated(system, sequence, vary, 5e-4) - ck.bloch_mcconnell(system, sequence, vary=vary)
    assert 0 < np.sqrt(np.square(missed).mean(0)).max() < 5e-4

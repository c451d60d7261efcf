import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm

import cestkit as ck
from tests import bloch
from tests.pulseq_files import SPOILER_US, Writer, spectrum_protocol

PPM = np.array([-300, -20, -3.5, -1, -0.2, 0, 0.4, 2, 3, 3.5, 8])
SOLUTES = {
    "amide": ck.Pool(t1=1, t2=0.1, f=1e-3, k=50, dw=3.5),
    "amine": ck.Pool(t1=1, t2=0.02, f=5e-4, k=5000, dw=3),
    "solid": ck.Pool(t1=1.2, t2=1e-5, f=0.1, k=30, dw=-2.4),
}


def tissue(count=3, **settings):
    pools = {"water": ck.Pool(t1=1.3, t2=0.08)} | dict(list(SOLUTES.items())[3 - count :])
    return ck.SpinSystem(pools=pools, larmor_mhz=127.7292, **settings)


@pytest.fixture
def load(tmp_path):
    return lambda writer: ck.load_sequence(writer.write(tmp_path / "p.seq"))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_block_pulses_with_field_errors_equal_scipy(count):
    system, b1_ut, seconds = tissue(count, b0_ppm=0.3, b1_rel=0.8), np.linspace(0, 9, 11), np.geomspace(15, 1e-3, 11)
    found = ck.bloch_mcconnell(system, ck.block_sequence(PPM, b1_ut, seconds))
    np.testing.assert_allclose(found, bloch.block_spectrum(system, PPM, b1_ut, seconds), atol=1e-7)


def test_water_alone_has_the_steady_state_of_bloch_with_its_dip_at_b0():
    found = ck.bloch_mcconnell(tissue(0, b0_ppm=0.4), ck.block_sequence(PPM, 1.0, 60.0))
    detuned = 1 + (2 * np.pi * (PPM - 0.4) * 127.7292 * 0.08) ** 2
    np.testing.assert_allclose(found, detuned / (detuned + (2 * np.pi * bloch.GAMMA) ** 2 * 1.3 * 0.08), atol=1e-8)


def test_dephasing_leaves_the_steady_state():
    exact, dephased = (ck.bloch_mcconnell(tissue(dephased=on), ck.block_sequence(PPM, 2, 20)) for on in (False, True))
    np.testing.assert_allclose(dephased, exact, atol=1e-4)


def super_lorentzian(detuning, t2):
    def integrand(u):
        return np.exp(-2 * (detuning * t2 / (3 * u * u - 1)) ** 2) / abs(3 * u * u - 1)

    return np.sqrt(2 * np.pi) * t2 * quad(integrand, 0, 1, points=[3**-0.5], limit=200)[0]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("lorentzian", lambda detuning, t2: t2 / (1 + (detuning * t2) ** 2)),
        ("superlorentzian", super_lorentzian),
        ("none", lambda detuning, t2: 0),
    ],
)
def test_a_semisolid_pool_saturates_through_its_line(name, line):
    system = tissue(mt_line=name, b0_ppm=0.1)
    expected = bloch.block_spectrum(system, PPM, 3, 2, lambda x: line(2 * np.pi * (x + 2.3) * 127.7292, 1e-5))
    np.testing.assert_allclose(ck.bloch_mcconnell(system, ck.block_sequence(PPM, 3, 2)), expected, atol=1e-5)


def test_the_super_lorentzian_crosses_its_pole_smoothly():
    system = tissue(1, mt_line="superlorentzian").with_values(solid_dw=40)
    z = ck.bloch_mcconnell(system, ck.block_sequence(np.linspace(38, 42, 81), 1, 2))
    assert z.argmin() == 40
    assert abs(np.diff(z, 2)).max() < 0.15 * abs(np.diff(z)).max()


@pytest.mark.parametrize("version", [3, 4, 5])
def test_shapes_phases_and_delays_equal_a_play_of_every_sample(load, version):
    """A chirp, a sinc with negative lobes, and a lock between two ramps in one pulse, with no spoiler between."""
    t = np.linspace(-1, 1, 1500)
    chirp, sinc = np.exp(6j * t**2) / np.cosh(4 * t), np.sinc(3 * t)
    lock = np.r_[np.zeros(20), np.linspace(0, 1, 300), np.full(900, 1j), np.linspace(1, 0, 300), np.zeros(30)]
    pulses = [(600, chirp, 0.0, 0.3, 100), (400, sinc, 450.0, 2.0, 0), (300, lock, -250.0, 1.0, 50)]
    writer, rf = Writer(version), []
    for amplitude, shape, hz, phase, delay_us in pulses:
        writer.pulse(amplitude, shape, hz, phase, delay_us=delay_us).wait(200)
        carrier = np.exp(1j * (phase + 2 * np.pi * hz * (np.arange(len(shape)) + 0.5) * 1e-6))
        rf += [np.zeros(delay_us), amplitude * shape.conj() * carrier, np.zeros(200)]
    system, sequence = tissue(b0_ppm=0.5, b1_rel=1.1), load(writer.read())
    found = [ck.bloch_mcconnell(system, sequence, signal=signal)[0] for signal in ("longitudinal", "transverse")]
    np.testing.assert_allclose(found, bloch.water(system, bloch.played(system, np.concatenate(rf))), atol=1e-4)


@pytest.mark.parametrize("version", [3, 4, 5])
def test_a_phase_shape_that_falls_acts_at_a_positive_offset(load, version):
    """As in Pulseq-CEST and BMCTool: such a pulse inverts water that lies at +500 Hz, and a rising one does not."""
    falling = np.exp(-2j * np.pi * 500 * np.arange(10_000) * 1e-6)
    sequence = load(Writer(version).pulse(50, falling).read().pulse(50, falling.conj()).read())
    system = tissue(0, b0_ppm=500 / 127.7292).with_values(water_t1=1e3, water_t2=1e3)
    np.testing.assert_allclose(ck.bloch_mcconnell(system, sequence), [-1, 1], atol=0.01)


def test_the_steps_of_a_shaped_pulse_leave_no_sidebands_on_water(load):
    """Few steps would do for this shape, and at some of these offsets their rate would saturate water."""
    writer = Writer()
    for hz in np.arange(3000, 9000, 25.0):
        writer.pulse(400, np.hanning(20_000), hz).read()
    assert ck.bloch_mcconnell(tissue(0).with_values(water_t2=1e3), load(writer)).min() > 1 - 2e-6


def test_sample_times_are_middles_or_corners(load):
    stairs = np.array([0.2, 0.7, 1.0, 0.4])
    timed = Writer().pulse(300, stairs, 100, times=[125, 375, 625, 875]).read()
    timed.pulse(300, np.array([0, 1, 1, 0.5]), 100, times=[0, 400, 900, 1000]).read()
    corners = np.interp(np.arange(1000) + 0.5, [0, 400, 900, 1000], [0, 1, 1, 0.5])
    sampled = Writer().pulse(300, np.repeat(stairs, 250), 100).read().pulse(300, corners, 100).read()
    np.testing.assert_allclose(*(ck.bloch_mcconnell(tissue(), load(one)) for one in (timed, sampled)), atol=1e-8)


def test_ppm_in_a_file_follows_the_scanner(load):
    system = replace(tissue(), larmor_mhz=297.0)
    found = ck.bloch_mcconnell(system, load(spectrum_protocol(PPM, version=5, in_ppm=True, FREQ=127.7292)))
    expected = ck.bloch_mcconnell(system, ck.block_sequence(PPM, 2, 2, readout_delay_s=SPOILER_US / 1e6))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_spoiler_ends_the_transverse_magnetization_and_readouts_reset_or_not(load):
    writer = Writer()
    for _ in range(2):
        writer.pulse(250, 1000).spoil().pulse(250, 1000).wait(500_000).read()
    system, sequence = tissue(0).with_values(water_t1=1, water_t2=1e4), load(writer)
    np.testing.assert_allclose(ck.bloch_mcconnell(system, sequence), 1 - np.exp(-0.5), atol=1e-3)

    inversions = load(Writer().pulse(500, 1000).read().pulse(500, 1000).read())
    system = system.with_values(water_t1=1e6)
    np.testing.assert_allclose(ck.bloch_mcconnell(replace(system, scale=0.5), inversions), [-0.5, -0.5], atol=1e-5)
    np.testing.assert_allclose(ck.bloch_mcconnell(replace(system, reset=False), inversions), [-1, 1], atol=1e-5)


def test_a_block_sequence_recovers_fully_unless_told_otherwise():
    system = tissue(reset=False)
    relaxed = ck.bloch_mcconnell(system, ck.block_sequence([0, 3.5], 2, 1))
    np.testing.assert_allclose(relaxed, bloch.block_spectrum(system, [0, 3.5], 2, 1), atol=1e-7)
    state = bloch.equilibrium(system)
    for hz in (0, 3.5 * 127.7292):
        state = (
            expm(bloch.generator(system, 2 * bloch.GAMMA + 0j, hz)) @ expm(0.4 * bloch.generator(system, 0j)) @ state
        )
        state[:8] = 0
    carried = ck.bloch_mcconnell(system, ck.block_sequence([0, 3.5], 2, 1, recovery_s=0.4))
    assert carried[1] == pytest.approx(state[8], abs=1e-7)


def test_hyperpolarized_spins_decay_to_nothing():
    xenon = ck.load_spin_system("xenon-cryptophane", larmor_mhz=110.7)
    found = ck.bloch_mcconnell(xenon, ck.block_sequence([-132, -132], [0, 5], 10))
    np.testing.assert_allclose(found, [np.exp(-10 / 125), *bloch.block_spectrum(xenon, [-132], 5, 10)], atol=1e-7)


def test_variants_equal_single_runs_on_any_number_of_threads():
    sequence, rates, shifts = ck.block_sequence(PPM, 2, 2), np.geomspace(10, 1e4, 70), np.linspace(-0.5, 0.5, 70)
    results = []
    for count in (1, 3):
        with ck.threads(count):
            results.append(ck.bloch_mcconnell(tissue(), sequence, vary={"Amide_k": rates, "b0_ppm": shifts}))
    np.testing.assert_array_equal(*results)
    single = ck.bloch_mcconnell(tissue().with_values(amide_k=rates[33], b0_ppm=shifts[33]), sequence)
    np.testing.assert_array_equal(results[0][33], single)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"vary": {"amid_k": [1]}}, "no parameter amid_k.*amide, amine, solid"),
        ({"vary": {"water_k": [1]}}, "no parameter water_k"),
        ({"vary": {"amide_k": [1, 2], "b0_ppm": [0, 0, 0]}}, "equally long"),
        ({"vary": {"water_t1": [1, np.nan]}}, "water_t1 must lie between"),
        ({"vary": {"b1_rel": [100]}}, "check its unit"),
        ({"signal": "Mz"}, "'longitudinal' or 'transverse'"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(ck.CestError, match=message):
        ck.bloch_mcconnell(tissue(), ck.block_sequence(PPM, 2, 2), **keywords)


def test_what_cannot_be_played_gets_one_sentence(load):
    with pytest.raises(ck.CestError, match="one for each of the 11 frames, not 2"):
        ck.block_sequence(PPM, [1, 2], 2)
    with pytest.raises(ck.CestError, match=r"p\.seq: Its block 2 plays a gradient during a pulse"):
        load(Writer().wait(100).pulse(100, 6500, gradient=1).read())
    with pytest.raises(ck.CestError, match="no ADC block"):
        load(Writer().pulse(100, 1000))
    shimmed = Writer(5).pulse(100, 1000).read()
    shimmed.extra = "\n\n[EXTENSIONS]\n1 1 1 0\n\nextension RF_SHIMS 1\n1 2 1 0 1 0"
    with pytest.raises(ck.CestError, match="extension RF_SHIMS"):
        load(shimmed)
    with pytest.raises(ck.CestError, match=r"meant for 298 MHz, but the spins are at 127\.7"):
        ck.bloch_mcconnell(tissue(), load(spectrum_protocol(PPM, 298.0)))
    with pytest.raises(ck.CestError, match="`larmor_mhz`"):
        ck.bloch_mcconnell(ck.load_spin_system("creatine"), ck.block_sequence(PPM, 2, 2))


def test_the_eight_cases_of_the_bmsim_challenge(measured, tmp_path):
    shutil.unpack_archive(measured / "bmsim/cases.tar.xz", tmp_path, filter="data")
    with np.load(measured / "bmsim/consensus.npz") as consensus:
        assert len(consensus) == 8
        for name, table in consensus.items():
            system, sequence = (
                ck.load_spin_system(tmp_path / f"{name}.yaml"),
                ck.load_sequence(tmp_path / f"{name}.seq"),
            )
            tolerance = 1e-3 if name == "case6" else 2e-4
            np.testing.assert_allclose(ck.bloch_mcconnell(system, sequence)[1:], table[:, 1], atol=tolerance, rtol=0)


def test_the_public_saturation_recovery_protocol_recovers_with_t1(measured):
    """Its three adiabatic pulses leave nothing, whatever B1 is."""
    delays_s = np.array([10, 6, 5, 4, 3, 2.5, 2, 1.5, 1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1])
    sequence = ck.load_sequence(measured / "protocols/T1map_001_3HypSec.seq")
    found = ck.bloch_mcconnell(tissue(0), sequence, vary={"b1_rel": [0.8, 1.2]})
    np.testing.assert_allclose(found, [1 - np.exp(-(delays_s + 0.0055) / 1.3)] * 2, atol=0.005)


def test_detuning_a_train_of_pulses_is_a_change_of_b0(tmp_path):
    """With a long T2, the phase that the spins gain in the pauses matters."""
    writer, shifts = Writer(), np.array([0.07, -0.2, 0.13])
    for hz in (40, 100, -300):
        for _ in range(8):
            writer.pulse(60, 5000, hz=hz).wait(3000)
        writer.spoil().read()
    (tmp_path / "train.seq").write_text(writer.text())
    system, sequence = bloch.two_pools(128, t2=1), ck.load_sequence(tmp_path / "train.seq")
    in_field = ck.bloch_mcconnell(system, sequence, vary={"b0_ppm": shifts}).diagonal()
    np.testing.assert_allclose(ck.bloch_mcconnell(system, sequence.detuned(-shifts)), in_field, atol=1e-5)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cestkit as ck
from cestkit.io.pulseq.file import PulseqFile
from cestkit.io.pulseq.frames import parse_pulseq
from cestkit.io.pulseq.readouts import played_readouts
from cestkit.io.pulseq.shapes import parse_shapes
from tests.pulseq_files import Writer, compressed, spectrum_protocol

PPM = np.array([-300, -3.5, 0, 2, 3.5])


def loaded(tmp_path, writer, **options):
    np.save(tmp_path / "scan.npy", np.ones((4, 4, 1, len(PPM)), "f4"))
    return ck.load(tmp_path / "scan.npy", offsets=writer.write(tmp_path / "p.seq"), **options)


@pytest.mark.parametrize("version", [3, 4, 5])
@pytest.mark.parametrize("stated", [{}, {"B0": 3}, {"B0": 7}, {"FREQ": 127.7292}, {"FREQ": 123.2}])
def test_the_true_offset_is_the_played_one_over_the_scanners_frequency(tmp_path, version, stated):
    scan = loaded(tmp_path, spectrum_protocol(PPM, 127.7292, version, **stated), larmor_mhz=123.26)
    np.testing.assert_allclose(scan.offsets_ppm, PPM * 127.7292 / 123.26, rtol=1e-5)


def test_offsets_played_in_ppm_are_not_rescaled(tmp_path):
    scan = loaded(tmp_path, spectrum_protocol(PPM, version=5, in_ppm=True, FREQ=127.7292), larmor_mhz=123.26)
    assert scan.offsets_ppm.tolist() == PPM.tolist()


@pytest.mark.parametrize("m0_offset", [-100, -12_320])
def test_offsets_may_be_listed_in_hz(tmp_path, m0_offset):
    hz = np.array([-12_320, -100, 0, 400, 9000])
    writer = spectrum_protocol(hz / 123.2, 123.2, offsets_hz=hz, M0_offset=m0_offset, B0=3)
    del writer.definitions["offsets_ppm"]
    scan = loaded(tmp_path, writer, larmor_mhz=123.26)
    np.testing.assert_allclose(scan.offsets_ppm, hz / 123.26)
    assert scan.m0_frames == ck.load_sequence(tmp_path / "p.seq").m0_frames == (0,)
    with pytest.raises(ck.CestError, match="give `larmor_mhz`"):
        loaded(tmp_path, writer)
    writer.definitions |= {"FREQ": 123.2, "offsets_hz": hz[[0, 3, 2, 1, 4]]}
    np.testing.assert_allclose(loaded(tmp_path, writer).offsets_ppm, hz / 123.2)


@pytest.mark.parametrize(("m0_ppm", "reach_ppm"), [(-150, 50), (-50, 10)])
@pytest.mark.parametrize("larmor_mhz", [123.2016, 127.73])
def test_m0_is_found_after_the_offsets_were_rescaled(tmp_path, m0_ppm, reach_ppm, larmor_mhz):
    writer = spectrum_protocol([m0_ppm, -reach_ppm, 0, 0, reach_ppm], 123.2, FREQ=123.2)
    assert loaded(tmp_path, writer, larmor_mhz=larmor_mhz).m0_choice.frames == (0,)


def test_a_list_that_is_not_what_is_played_gives_way(tmp_path):
    scan = loaded(tmp_path, spectrum_protocol(PPM[[0, 4, 2, 3, 1]], offsets_ppm=PPM, FREQ=127.7292))
    np.testing.assert_allclose(scan.offsets_ppm, PPM[[0, 4, 2, 3, 1]], rtol=1e-5)
    assert any("plays other offsets" in note for note in scan.notes)


@pytest.mark.parametrize("key", ["B1cwpe", "Trec", "tp", "FREQ", "M0_offset"])
def test_a_word_costs_only_its_own_value(key):
    protocol = parse_pulseq(spectrum_protocol(PPM, B1rms=2, **{key: key}).text())
    assert protocol.offsets.tolist() == PPM.tolist()
    assert protocol.notes == (f"The protocol's {key} is {key!r}, which is not a number, so it was left out.",)
    with pytest.raises(ck.CestError, match="offsets_ppm holds 'many'"):
        parse_pulseq(spectrum_protocol(PPM, offsets_ppm="many").text())


@pytest.mark.parametrize("version", [3, 4, 5])
def test_the_saturation_is_told_from_preparation_and_excitation(version):
    writer, bell = Writer(version), np.r_[0, np.hanning(998), 0]
    for hz in (500, 0):
        writer.pulse(800, 30_000).spoil().wait(1_000_000)
        writer.pulse(100, bell, hz).wait(5000).pulse(100, bell, hz, 1.0).pulse(80, 2100).read()
    readouts = played_readouts(PulseqFile(writer.text()))
    assert readouts.hz.tolist() == [500, 0]
    np.testing.assert_allclose(readouts.nutation_hz, 100 * np.sqrt(3 / 8), rtol=1e-3)
    np.testing.assert_allclose(readouts.saturation_s, 0.007, atol=1e-5)
    np.testing.assert_allclose(readouts.recovery_s, 1.0065, atol=1e-5)


@given(st.lists(st.sampled_from([0, 0.25, 0.5, 1, 2, 3]), min_size=1, max_size=30))
def test_compressed_shapes_read_back(samples):
    text = f"shape_id 7\nnum_samples {len(samples)}\n" + "\n".join(map(str, compressed(samples)))
    assert parse_shapes(text, always_compressed=True)[7].samples().tolist() == samples


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("minor 4", "minor 2", "version is 1.2"),
        ("minor 4", "minor 5", "has 8 entries, where Pulseq 1.5 has 12"),
        ("[BLOCKS]", "", "no \\[BLOCKS\\] section"),
        ("\n2 200000 1 ", "\n2 200000 9 ", "RF event 9, which is missing"),
        ("\n2 200000 1 ", "\n2 200000 one ", "'one', which is not a number"),
        ("\n2 200000 1 ", "\n2 nan 1 ", "not finite"),
        ("shape_id 2", "shape_id 3", "shape 2, which is missing"),
        ("1999997", "5", "does not hold the 2,000,000 samples"),
        ("RadiofrequencyRasterTime", "Raster", "no RadiofrequencyRasterTime"),
        ("num_samples 2000000\n1\n0\n0\n1999997", "num_samples 9000000000\n1\n1\n8999999998", "more than 5,000,000"),
        ("num_samples 2000000\n1\n", "num_samples 1000000000000\n1\n", "the limit is"),
    ],
)
def test_a_damaged_or_boundless_file_gets_one_sentence(old, new, message):
    text = spectrum_protocol(PPM).text()
    assert old in text
    with pytest.raises(ck.CestError, match=message):
        parse_pulseq(text.replace(old, new))


@pytest.mark.parametrize("listed", [PPM, np.tile(PPM, 3)])
@pytest.mark.parametrize("stated", [{"B1rms": [0.5, 1, 2]}, {"B1cwpe": 2}, {}])
def test_several_powers_are_levels_as_they_are_played(listed, stated):
    b1_ut = np.repeat([0.5, 1, 2], len(PPM))
    text = spectrum_protocol(np.tile(PPM, 3), b1_ut=b1_ut, offsets_ppm=listed, M0_offset=-300, **stated).text()
    without_blocks = text[: text.index("[BLOCKS]")] + "[BLOCKS]\n"
    for protocol in map(parse_pulseq, [text, without_blocks] if "B1rms" in stated else [text]):
        assert (protocol.offsets.tolist(), protocol.m0_frames) == (np.tile(PPM, 3).tolist(), (0, 5, 10))
        assert protocol.b1_ut.tolist() == b1_ut.tolist()


def test_saturation_times_are_those_that_are_played():
    assert parse_pulseq(spectrum_protocol(PPM, saturation_s=1.5).text()).saturation_s == 1.5
    varied = parse_pulseq(spectrum_protocol(PPM, saturation_s=[1, 2, 3, 4, 5], Tsat=5).text())
    assert (varied.saturation_s.tolist(), varied.b1_ut) == ([1, 2, 3, 4, 5], 2)


def test_complete_definitions_serve_where_the_pulses_cannot_be_read():
    protocol = parse_pulseq(spectrum_protocol(PPM, FREQ=127.7292).text().replace("minor 4", "minor 6"))
    assert (protocol.offsets.tolist(), protocol.design_mhz) == (PPM.tolist(), 127.7292)
    assert "version is 1.6" in protocol.notes[0]


def test_the_fingerprinting_protocol_plays_what_it_lists(measured):
    file = PulseqFile((measured / "fingerprint/acq_protocol.seq").read_text())
    readouts = played_readouts(file)
    np.testing.assert_allclose(readouts.nutation_hz / 42.5764, file.numbers("B1pa"), atol=1e-4)
    assert set(readouts.saturation_s) == {0, 3}

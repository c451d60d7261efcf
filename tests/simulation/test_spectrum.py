import csv
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import cestkit as ck
from tests import bloch
from tests.builders import csv_rows
from tests.pulseq_files import spectrum_protocol


def columns():
    with Path("out/spectrum.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    return {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}


def test_block_pulses_at_two_powers(cli):
    words = "--offsets -4:0.5:4 --b1-ut 1 --b1-ut 2 --saturation-s 3 --larmor-mhz 300 --pool-values creatine_k=200"
    cli(f"simulate spectrum --pools creatine {words} -o out")
    table, system = columns(), ck.load_spin_system("creatine", larmor_mhz=300).with_values(creatine_k=200)
    assert table["b1_ut"].tolist() == [1] * 17 + [2] * 17
    np.testing.assert_allclose(
        table["z"], bloch.block_spectrum(system, table["offset_ppm"], table["b1_ut"], 3), atol=1e-6
    )
    colors = np.unique((255 * imread("out/spectrum.png")[..., :3]).round().reshape(-1, 3), axis=0).tolist()
    assert [0x00, 0x72, 0xB2] in colors
    assert [0xD5, 0x5E, 0x00] in colors

    cli("fit out/spectrum.csv --analysis asymmetry --asym-ppm 2 --no-b0-correction -o fit")
    below, above = (table["z"][table["offset_ppm"] == ppm] for ppm in (-2, 2))
    np.testing.assert_allclose(
        [float(row["mtr_asym"]) for row in csv_rows(Path("fit/fit.csv"))], below - above, atol=1e-5
    )


def test_a_pulseq_file_is_normalized_by_its_m0(cli):
    spectrum_protocol([-300, -3.5, 0, 3.5], 123.2, M0_offset=-300).write(Path("p.seq"))
    cli("simulate spectrum --pools gray-matter-3t --sequence p.seq -o out")
    table = columns()
    assert table["is_m0"].tolist() == [1, 0, 0, 0]
    np.testing.assert_allclose(table["offset_ppm"], [-300, -3.5, 0, 3.5], rtol=1e-5)
    np.testing.assert_allclose(table["z"], table["signal"] / table["signal"][0], rtol=1e-5)
    z = ck.load_tables("out/spectrum.csv")[0].spectra
    np.testing.assert_allclose(z.data.ravel(), table["z"][1:], rtol=1e-6)
    assert (z.larmor_mhz, z.b1_ut, z.saturation_s) == pytest.approx((123.2, 2, 2), rel=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sequence p.seq", "Give --pools"),
        ("--pools creatine --offsets 1,2,3", "either --sequence, or all of --offsets, --b1-ut and --saturation-s"),
        ("--pools creatine --sequence p.seq --pool-values k", "as in water_t1=2.85"),
        ("--pools gray-matter-7t --sequence p.seq", "meant for 127.7 MHz"),
    ],
)
def test_what_is_missing_is_named(cli, words, message):
    spectrum_protocol([-3.5, 2, 5]).write(Path("p.seq"))
    assert message in cli(f"simulate spectrum {words} -o out", fails=True)
    assert not Path("out").exists()

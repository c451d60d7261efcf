from pathlib import Path

import numpy as np

import cestkit as ck
from tests.pulseq_files import spectrum_protocol

PPM = np.array([-300, -20, -3.5, -1.5, 0, 1.5, 2, 3.5, 6])


def test_a_long_block_pulse_gives_the_spectra_of_the_r1rho_solution():
    head = ck.make_head((26, 32, 1), (6.8, 6.8, 3))
    played = head.play(ck.block_sequence(PPM, 0.6, 3.5, m0_frames=(0,)), noise=0, motion=0)
    difference = (played.z.data - head.z(0.6, PPM[1:]).data)[head.brain]
    assert np.percentile(abs(difference), 99) < 0.025, "that solution takes the MT pool to be small"
    np.testing.assert_allclose(ck.normalize(played.series).data[head.brain], played.z.data[head.brain], atol=1e-4)


def test_a_users_wasabi_protocol_finds_the_heads_fields(cli):
    offsets = np.r_[-300, np.linspace(-2, 2, 31)]
    spectrum_protocol(offsets, 123.2, b1_ut=3.7, saturation_s=0.005, M0_offset=-300, tp=0.005).write(Path("p.seq"))
    cli("simulate brain --sequence p.seq --motion 0 --noise 0.002 -o out")
    scan, brain = ck.load("out/cest.nii.gz", offsets="p.seq"), ck.load_map("out/truth/tissue.nii.gz").data > 1
    assert (scan.grid, round(scan.larmor_mhz, 2)) == ((104, 128, 1), 123.2)
    found = ck.fit_wasabi(ck.normalize(scan), mask=brain)
    assert np.nanmedian(abs(found.b0_ppm - ck.load_map("out/truth/b0.nii.gz").data)[brain]) < 0.003
    assert np.nanmedian(abs(found.b1_rel - ck.load_map("out/truth/b1.nii.gz").data)[brain]) < 0.02
    assert "--b1-ut does not apply" in cli("simulate brain --sequence p.seq --b1-ut 2 -o other", fails=True)

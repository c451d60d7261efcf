"""Advice names no option that was given, none that the input cannot take, and no analysis that cannot run."""

import re
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from cestkit.data.errors import options_in, with_offers
from cestkit.data.table import SpectrumTable
from cestkit.pipeline.quality.verdicts import verdicts
from tests.builders import OFFSETS, lorentzian_z, raw, save_nifti, uniform, with_rician_noise

GRID = (12, 10, 1)
APTW = np.array([-4, -3.5, -3, 3, 3.5, 4])
SPARSE = np.arange(-6, 6.1, 1.0)
LIQUID = {"water": (0.95, 0.8, 0), "agent": (0.1, 1, 2)}
RAMP = np.broadcast_to(np.linspace(-0.3, 0.3, GRID[0])[:, None, None], GRID)
PLAIN = {"motion": False, "denoiser": "none"}


@pytest.mark.parametrize(
    ("text", "fitted"),
    [
        ("B0 is unsure. Give `wasabi`, `mask` or `b0_map`.", "B0 is unsure. Give `wasabi` or `b0_map`."),
        ("To correct it, give `mask` and `b0_map`.", "To correct it, give `b0_map`."),
        ("Z is 0.5 there: give `mask`. Look at it.", "Z is 0.5 there. Look at it."),
        ("It failed. To go on, give `mask` or `rank=2`.", "It failed."),
        ("It failed; give `rank=3`.", "It failed; give `rank=3`."),
        ("The `mask` is empty.", "The `mask` is empty."),
    ],
)
def test_an_offer_keeps_only_its_open_options(text, fitted):
    assert with_offers(text, lambda name, value: name != "mask" and value != "2") == fitted


def scan_of(z, offsets=OFFSETS, **known):
    signal = raw(z if z.ndim > 1 else uniform(z, GRID))
    return ck.Series(with_rician_noise(signal, 2), np.r_[-300, offsets], **known)


def advice_in(results):
    """The advice of the verdicts, the reasons for missing maps and steps, and whatever the notes offer."""
    texts = [verdict.advice for verdict in verdicts(results)]
    texts += [reason for level in results.levels for reason in level.withheld.values()]
    texts += getattr(results, "withheld", {}).values()
    for step in results.steps.values():
        texts += [note for note in step.notes if not step.ran or "give" in note.lower().split()]
    return " ".join(texts)


def with_fat():
    z = uniform(lorentzian_z(OFFSETS), GRID)
    z[:6] = 0.4 * z[:6] + 0.6 * lorentzian_z(OFFSETS, {"fat": (0.95, 1, -3.4)})
    return scan_of(z)


SCANS = {
    "six offsets": (lambda: scan_of(lorentzian_z(APTW), APTW), {"b0_map": RAMP}),
    "one side of water": (lambda: scan_of(lorentzian_z(OFFSETS[19:]), OFFSETS[19:]), {"asym_ppm": 3}),
    "fat": (with_fat, {"mask": np.ones(GRID)}),
    "liquid": (lambda: scan_of(lorentzian_z(OFFSETS, LIQUID), larmor_mhz=298), {"sample": "liquid"}),
}


@pytest.mark.parametrize("kind", SCANS)
def test_an_option_is_offered_until_it_is_given(kind):
    make, options = SCANS[kind]
    assert set(options) <= set(options_in(advice_in(ck.run(make(), **PLAIN))))
    advice = advice_in(ck.run(make(), **PLAIN, **options))
    assert not set(options_in(advice)) & {*PLAIN, *options}
    for analysis in set(re.findall(r"`analysis='(\w+)'`", advice)):
        assert analysis in ck.run(make(), **PLAIN, **options, analysis=analysis).levels[0].outcomes


def test_an_analysis_is_offered_only_where_the_offsets_allow_it():
    def offered(offsets):
        results = ck.run(scan_of(lorentzian_z(offsets, LIQUID), offsets, larmor_mhz=298), sample="liquid", **PLAIN)
        return "analysis='plof'" in advice_in(results)

    assert offered(OFFSETS) and not offered(SPARSE)


def test_the_command_and_its_files_give_the_same_advice(cli):
    save_nifti("cest.nii", scan_of(lorentzian_z(APTW), APTW).data)
    printed = cli("run cest.nii --offsets -300,-4,-3.5,-3,3,3.5,4 --asym-ppm 2 --no-motion --no-report -o out")
    for text in (printed, Path("out/provenance.json").read_text(encoding="utf-8")):
        assert "do not sample both +2" in text and "--b0-map" in text and "--asym-ppm" not in text


def test_a_table_is_offered_no_maps():
    z = ck.ZSpectra(np.tile(lorentzian_z(APTW), (2, 1, 1)), APTW)
    advice = advice_in(ck.fit_tables(SpectrumTable(z, {}), analysis="aptw"))
    assert options_in(advice) == ("b0_correction",)

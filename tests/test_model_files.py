"""The manual's page on model files: its examples give back known peaks, and its tables have every key."""

import re
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from cestkit.contrasts.ph import Peak, PhAgent
from cestkit.fitting.lorentzian.model import LorentzianModel, Pool, SecondStage
from cestkit.fitting.plof.model import Background, PlofModel, PlofPool
from tests.builders import OFFSETS, lorentzian_z, uniform

PAGE = (Path(__file__).parents[1] / "docs/reference/models.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"```toml\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
SECTIONS = {section.split("\n")[0]: section for section in PAGE.split("\n## ")[1:]}


@pytest.fixture
def example(tmp_path):
    def write(name):
        (tmp_path / name).write_text(EXAMPLES[name], encoding="utf-8")
        return tmp_path / name

    return write


def test_every_example_is_run_here():
    source = Path(__file__).read_text(encoding="utf-8")
    assert len(EXAMPLES) == PAGE.count("```toml")
    assert [name for name in EXAMPLES if f'example("{name}")' not in source] == []


@pytest.mark.parametrize(
    ("section", "parts"),
    [
        ("Lorentzian models", (LorentzianModel, Pool, SecondStage)),
        ("PLOF models", (PlofModel, Background, PlofPool)),
        ("pH agents", (PhAgent, Peak)),
    ],
)
def test_the_tables_have_every_key_with_its_default(section, parts):
    rows = re.findall(r"^\| (`.*?`) \| ?(.*?) \|", SECTIONS[section], re.MULTILINE)
    stated = {key: default for keys, default in rows for key in re.findall(r"`\[*(\w+)", keys)}
    fields = {key: field for part in parts for key, field in part.model_fields.items() if key != "name"}
    assert set(stated) == set(fields)
    for key, field in fields.items():
        if isinstance(field.default, tuple | float | int):
            assert stated[key] == f"`{field.default}`".lower().replace("(", "[").replace(")", "]")


def test_an_agent_in_water(example):
    z = lorentzian_z(OFFSETS, {"water": (0.9, 1.1, 0), "agent": (0.12, 0.8, 4.2)})
    fit = ck.fit_lorentzian(ck.ZSpectra(uniform(z), OFFSETS), model=example("agent.toml"))
    assert ck.mtr_ld(fit, "iopamidol") == pytest.approx(0.12, rel=0.01)


def test_two_stages_and_a_flat_top(example):
    flanks = np.maximum(abs(OFFSETS) - 0.39 / 2, 0)
    pools = {"mt": (0.1, 40, -1), "amide": (0.03, 1, 3.5), "noe": (0.05, 2, -3.5)}
    z = lorentzian_z(OFFSETS, pools) - 0.8 / (1 + 4 * flanks**2 / 1.2**2)
    spectra = ck.ZSpectra(uniform(z), OFFSETS, larmor_mhz=127.7, pulse_s=0.02)
    fit = ck.fit_lorentzian(spectra, model=example("two-stages.toml"))
    assert fit.maps["water_width"] == pytest.approx(1.2, rel=0.03)
    assert ck.mtr_ld(fit, "amide") == pytest.approx(0.03, rel=0.1)
    assert ck.mtr_ld(fit, "noe") == pytest.approx(0.05, rel=0.1)


def test_a_single_peak_by_plof(example):
    def z_at(x, peak):
        rate = 1.2 - 0.03 * x + 0.8 / (x**2 + 0.04) + peak / (1 + 4 * (x - 2) ** 2 / 0.5**2)
        steady = 1 / 1.7 / rate
        return steady + (1 - steady) * np.exp(-rate)

    offsets = np.linspace(1, 3, 21)
    spectra = ck.ZSpectra(uniform(z_at(offsets, 0.08)), offsets, b0_ppm=np.zeros((6, 5, 1)))
    fit = ck.fit_plof(spectra, model=example("guanidinium.toml"))
    assert fit.effect("guan") == pytest.approx(z_at(2, 0) - z_at(2, 0.08), rel=0.02)


def test_an_agents_two_peaks_give_a_calibration(example, tmp_path):
    offsets, ph = np.arange(-12, 12.01, 0.2).round(1), np.linspace(6.2, 7.4, 7)
    lines = ["pH," + ",".join(map(str, offsets))]
    for value, share in zip(ph, np.linspace(0.3, 0.6, 7), strict=True):
        peaks = {"first": (1 - share, 0.8, 4.2), "second": (share, 1.8, 5.6)}
        inverse = 1 + 0.5 / (offsets**2 + 0.01) - 0.5 * lorentzian_z(offsets, peaks, baseline=0)
        lines.append(f"{value:.1f}," + ",".join(f"{z:.5f}" for z in 1 / inverse))
    (tmp_path / "tubes.csv").write_text("\n".join(lines))
    tables = ck.load_tables(tmp_path / "tubes.csv", normalized=True, larmor_mhz=300)
    found = ck.calibrate_ph(tables, agent=example("two-peaks.toml"), b1_ut=2).calibration
    assert found.share_range == pytest.approx((0.3, 0.6), abs=0.01) and found.left_out_rms < 0.02

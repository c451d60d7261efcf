"""The examples run as they are written, and show what their text says."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import cestkit as ck

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs an example in a scratch folder, and returns its variables."""
    savefig = Figure.savefig

    def save_small(figure, name, **options):
        assert (ROOT / "docs/pictures" / name).exists(), "run python docs/make_pictures.py"
        savefig(figure, name, dpi=20)

    monkeypatch.setattr(Figure, "savefig", save_small)
    monkeypatch.chdir(tmp_path)
    yield lambda name: runpy.run_path(str(ROOT / f"examples/{name}.py"))
    plt.close("all")


def test_every_notebook_is_run_here():
    source = Path(__file__).read_text(encoding="utf-8")
    notebooks = [path.stem for path in ROOT.glob("examples/*.py") if path.read_text("utf-8").startswith("# %%")]
    assert notebooks and [name for name in notebooks if f'example("{name}")' not in source] == []


def test_the_first_scan_shows_its_lesions(example):
    amide = example("first_scan")["amide"]
    assert amide["20 mm"]["mean"] == pytest.approx(amide["20 mm"]["measured"], rel=0.1)
    assert min(amide[size]["measured"] for size in ("20 mm", "10 mm", "6 mm")) > 1.4 * amide["white matter"]["mean"]


def test_the_plan_gives_amide_at_low_power_only(example):
    made = {row["b1_ut"]: row["default"] for row in example("plan_protocol")["rows"] if row["map"] == "mtr_ld_amide"}
    assert made[0.6] and made[1] and not made[2]


def test_the_injection_shows_in_the_lesions_alone(example):
    names = example("injection")
    fall, lesions = names["results"].maps["change_2ppm"], names["head"].lesions
    assert np.nanmean(fall[lesions == 1]) > 0.05 and abs(np.nanmedian(fall[lesions == 0])) < 0.003


def test_the_tubes_get_their_rates_back(example):
    names = example("exchange_rates")
    assert (abs(names["rates"] - names["true_rates"]) < 3 * names["errors"]).all()
    assert (names["errors"] < 0.1 * names["rates"]).all() and names["concentrations_mm"] == pytest.approx(50, rel=0.1)


def test_the_study_finds_the_effect_that_it_simulated(example):
    names = example("group_study")
    assert names["low"] > 0 and names["difference"] == pytest.approx(15, abs=6)
    overview = [row for row in ck.compare("cohort", "group").rows if row["map"].startswith("mtr_ld")]
    assert {row["map"] for row in overview if row["p_corrected"] < 0.05} == {"mtr_ld_amide"}


def images_by_title(figure):
    return {ax.get_title(): np.ma.filled(ax.images[0].get_array(), np.nan) for ax in figure.axes if ax.images}


def test_breitlings_figures_show_that_pca_is_worth_several_averages(example):
    figures = example("breitling2019")
    spectra = {ax.get_title(): np.array([line.get_ydata() for line in ax.lines]) for ax in figures["figure2"].axes}
    from_average = {title: np.std(z - spectra["six averages"]) for title, z in spectra.items()}
    assert spectra["one scan"].shape == (3, 54) and spectra["one scan"].min(1).max() < 0.2  # each has its water dip
    assert from_average["one scan, default"] < from_average["one scan"] > from_average["one scan, PCA"]
    maps = images_by_title(figures["figure3"])
    head = ck.make_head((52, 64, 1), (3.4, 3.4, 3))
    noise_free = ck.fit_lorentzian(head.z(0.75, fields=False), mask=head.brain)
    for pool in ("amide", "NOE"):
        level = np.nanmedian(ck.mtr_ld(noise_free, pool.lower()))
        own = {title.split(", ", 1)[1]: image for title, image in maps.items() if pool in title}
        speckle = {title: np.nanmedian(abs(np.diff(image))) for title, image in own.items()}
        assert [np.nanmedian(image) for image in own.values()] == pytest.approx([level] * 4, rel=0.1)
        assert max(speckle["six averages"], speckle["one scan, PCA"]) < 0.9 * speckle["one scan"]
        assert speckle["one scan, default"] < speckle["one scan, PCA"]


def test_doepferts_figures_show_less_noise_and_the_same_tubes(example):
    figures = example("doepfert2014")
    for name, size, before, after in (
        ("figure2", 32, "measured", "two components"),
        ("figure3", 64, "full", "SVT + PCA"),
    ):
        images, scan = images_by_title(figures[name]), ck.simulate_xenon(size=size, lines=size)
        noisy, clean = (images[f"{title}\n1964.4 ppm"] for title in (before, after))
        tubes, outer, background = (mask[..., 0] for mask in (scan.inner | scan.outer, scan.outer, scan.background))
        snr_before, snr_after = (image[tubes].mean() / image[background].std() for image in (noisy, clean))
        assert snr_after > 1.7 * snr_before
        on_outer_agent = next(image for title, image in images.items() if title.startswith(f"{after}\n79."))
        assert on_outer_agent[outer].mean() < 0.55 * clean[outer].mean()

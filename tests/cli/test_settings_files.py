"""A second run from the settings of the first, with some of them replaced."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from cestkit.jobs.settings import job_settings
from tests.builders import OFFSETS, csv_rows, lorentzian_z, raw, save_nifti, uniform

GRID = (6, 5, 1)
QUICK = "--no-motion --no-report --denoiser none --analysis asymmetry"


def write_scan(name, m0=1000):
    ck.write_series(name, ck.Series(raw(uniform(lorentzian_z(OFFSETS), GRID), m0), np.r_[-300, OFFSETS], np.eye(4)))


def write_drawing(**more):
    regions = [{"label": 1, "name": "mirror", "runs": [[1, 1, 3, 0]]}]
    content = {"format_version": 1, "kind": "cestkit regions", "grid": GRID, "affine": None, "regions": regions}
    Path("drawn.json").write_text(json.dumps(content | more))


def test_new_regions_do_not_get_the_old_names(cli):
    write_scan("cest.nii")
    write_drawing()
    save_nifti("lesions.nii", np.ones(GRID))
    Path("lesions.csv").write_text("1,lesion\n")
    cli(f"run cest.nii {QUICK} --rois lesions.nii --roi-names lesions.csv -o first")
    for rois, names in [("drawn.json", {"mirror"}), ("first/../lesions.nii", {"lesion"}), ("", set())]:
        cli("run --config first/settings.toml -o second --overwrite --rois", rois)
        assert {row["region"] for row in csv_rows(Path("second/rois.csv"))} == {"whole mask", *names}


@pytest.mark.parametrize(
    ("option", "companion", "value"),
    [("inputs", "m0", "m0.nii"), ("b0_map", "b0_unit", "hz"), ("t1_map", "t1_unit", "s")],
)
def test_an_option_goes_with_its_file_but_the_protocol_stays(tmp_path, option, companion, value):
    config = tmp_path / "settings.toml"
    config.write_text(f'{companion} = "{value}"\noffsets = "-5:1:5"\n')
    assert getattr(job_settings({option: "new.nii"}, config), companion) == value
    config.write_text(f'{config.read_text()}{option} = "old.nii"\n')
    settings = job_settings({option: "new.nii"}, config)
    assert (getattr(settings, companion), settings.offsets) == (None, "-5:1:5")


def test_flags_turn_the_switches_of_a_file_either_way(cli):
    write_scan("cest.nii")
    Path("own.toml").write_text('brain = true\nspecies = "rodent"\nnormalized = true\nb0_correction = false\n')
    cli(f"run cest.nii {QUICK} --config own.toml --no-brain --no-normalized --b0-correction -o out")
    used = tomllib.loads(Path("out/settings.toml").read_text())
    assert [used[name] for name in ("brain", "species", "normalized", "b0_correction")] == [False, "auto", False, True]


def test_regions_from_another_scan_are_used_with_a_note(cli):
    write_scan("cest.nii")
    write_scan("other.nii", m0=900)
    write_drawing(scan=ck.load("cest.nii").identity.series)
    assert "another scan" not in cli(f"run cest.nii {QUICK} --rois drawn.json -o same")
    assert "drawn on another scan" in cli(f"run other.nii {QUICK} --rois drawn.json -o other")

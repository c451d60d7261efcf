import json
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck


@pytest.mark.parametrize(
    ("command", "units"),
    [
        ("fit", {"b0": "ppm", "mtr_ld_amide": "fraction", "fit/amide_width_se": "ppm", "fit/status": "code"}),
        ("denoise", {"noise": "input's units", "denoised_mask": "1 yes, 0 no"}),
    ],
)
def test_every_image_has_a_sidecar_and_each_map_its_unit(command, units, small_scan, cli):
    ck.write_series("cest.nii", small_scan.series)
    cli(f"{command} cest.nii --no-report -o out")
    names = [path.relative_to("out").as_posix().removesuffix(".nii.gz") for path in Path("out").rglob("*.nii.gz")]
    sidecars = {name: json.loads(Path(f"out/{name}.json").read_text(encoding="utf-8")) for name in names}
    for content in sidecars.values():
        assert content["format_version"] == 1
        assert "offsets_ppm" in content or (content["Description"] and content["Units"])
    assert {name: sidecars[name]["Units"] for name in units} == units
    for name in units:
        assert np.isfinite(ck.load_map(f"out/{name}.nii.gz").data).any()

"""Cohort folders with region values that a test chooses, in the layout of a batch. No scan is processed for them."""

import csv
import json

import numpy as np

from tests.builders import OFFSETS, lorentzian_z, save_nifti

WHITE, AMIDE = "white matter", "mtr_ld_amide"
TEMPLATE_AFFINE = np.diag([2.0, 2, 4, 1])
_TISSUES = {"whole mask": ("mask", 1), "gray matter": ("tissue", 2), WHITE: ("tissue", 3)}


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)


def write_cohort(folder, scans):
    """Each of the `scans` has a `name`, its `labels`, and either a `cause` or the keywords of `write_scan`."""
    folder.mkdir(exist_ok=True)
    status = []
    for scan in map(dict, scans):
        name, labels, cause = scan.pop("name"), scan.pop("labels"), scan.pop("cause", "")
        own = {"scan": name, "status": "processed", "quality": "", "cause": cause, "doubts": "", "folder": name}
        status.append(own | labels)
        if not cause:
            write_scan(folder / name, **scan)
    write_csv(folder / "status.csv", status)
    return folder


def write_scan(
    folder, values, *, grade="good", motion=0.5, snr=100, header=(), settings=(), notes=(), images=None, verdicts=()
):
    """`values` is the amide of white matter, or has a value for each (region, map). `images` lie on the template."""
    folder.mkdir()
    values = values if isinstance(values, dict) else {(WHITE, AMIDE): values}
    header = {"offsets_ppm": OFFSETS.tolist(), "larmor_mhz": 298.0, "b1_ut": 0.6} | dict(header)
    (folder / "z.json").write_text(json.dumps(header))

    def named(region):
        source, label, name = region if isinstance(region, tuple) else (*_TISSUES[region], region)
        return {"source": source, "label": label, "region": name, "level": ""}

    rows = [named(region) | {"map": name, "mean": v, "median": v and v / 2} for (region, name), v in values.items()]
    write_csv(folder / "rois.csv", rows)
    offsets = np.array(header["offsets_ppm"])
    amides = {region: value for (region, name), value in values.items() if name == AMIDE and value is not None}
    spectra = [
        named(region) | {"offset_ppm": ppm, "mean": z}
        for region, amide in amides.items()
        for ppm, z in zip(offsets, lorentzian_z(offsets, {"water": (0.8, 1, 0), "amide": (amide, 1, 3.5)}), strict=True)
    ]
    if spectra:
        write_csv(folder / "roi_spectra.csv", spectra)
    quality = [("SNR", grade, f"{snr} in M0, before denoising"), *((topic, "poor", "failed") for topic in verdicts)]
    provenance = {
        "cestkit": "0.3.0",
        "settings": dict(settings),
        "inputs": [{"name": "cest.nii", "sha256": folder.name}],
        "quality": [{"topic": t, "grade": g, "severity": 1, "figure": text, "advice": ""} for t, g, text in quality],
        "steps": [{"name": "motion correction", "notes": list(notes), "facts": {"worst": motion}}],
        "files": ["z.json", "report.html", *(f"{name}.nii.gz" for _, name in values if "amplitude" not in name)],
    }
    if images is not None:
        template = provenance["settings"].setdefault("template", "/atlases/mni.nii")
        provenance["inputs"].append({"name": template.rpartition("/")[2], "sha256": f"that of {template}"})
        (folder / "template").mkdir()
        for name, image in images.items():
            save_nifti(folder / f"template/{name}.nii.gz", image, TEMPLATE_AFFINE)
    (folder / "provenance.json").write_text(json.dumps(provenance))


def scans_of(values, more=None, **columns):
    """The scans s0, s1 and so on, with a label from each of the `columns`. `more` has keywords by a scan's number."""
    return [
        {"name": f"s{n}", "values": value, "labels": {name: cells[n] for name, cells in columns.items()}}
        | (more or {}).get(n, {})
        for n, value in enumerate(values)
    ]


def with_lesion(seed, strength):
    """A noisy amide map on the template, with a cube that is brighter by `strength`. Its slab is NaN around."""
    image = np.full((20, 24, 8), np.nan)
    image[2:18, 2:22, 1:7] = np.random.default_rng(seed).normal(0.03, 0.002, (16, 20, 6))
    image[4:8, 14:18, 2:6] += strength
    return image

"""Writes study-RELEASE.zip for a release: a small simulated study, with all that this release stored for it.

Run it in an empty folder, with that release's source and this repository on PYTHONPATH. Release 0.1.0 is commit
8750495, and 0.2.0 is 0bb4b50. The regions are saved by the report's own script, which takes Node.js.
"""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
from distributed import Client

import cestkit as ck
from cestkit.cli.main import main
from cestkit.jobs.settings import FILE_OPTIONS, JobSettings
from cestkit.outputs.provenance import write_settings
from tests.builders import OFFSETS, POOLS, lorentzian_z, raw, uniform, with_rician_noise
from tests.scanner_files import write_enhanced

PACKAGE = Path(ck.__file__).parent
AMIDE = {"a1": 0.04, "a2": 0.042, "b1": 0.06, "b2": 0.062}
PH_OFFSETS = np.r_[-12, -10, -8, -6, np.arange(-3, 8.01, 0.25), 9, 10, 12]
EVERY_OPTION = (
    dict.fromkeys(FILE_OPTIONS, "a file")
    | dict.fromkeys(("model", "plof_model", "pools", "sequence", "ph_calibration"), "a file")
    | dict.fromkeys(("asym_ppm", "b0_delta_te_ms", "b1_target_ut", "band_ppm", "check_ppm", "larmor_mhz"), 1.5)
    | dict.fromkeys(("pass_s", "pulse_s", "saturation_s", "wasabi_b1_ut", "wasabi_tp_s"), 0.5)
    | dict.fromkeys(("baseline_passes", "offset_repeats", "rank", "series"), 2)
    | dict.fromkeys(("agents_ppm", "b1_ut", "change_ppm", "ld_ppm", "quesp_ppm", "three_point_ppm"), (1, 2, 3))
    | dict.fromkeys(("brain", "check", "fingerprint", "normalized"), True)
    | dict.fromkeys(("b0_check", "b0_correction", "motion", "report"), False)
    | {"analysis": ("plof", "quesp"), "b0_unit": "hz", "b1_on": "z", "b1_unit": "percent", "center": "voxel"}
    | {"denoise_on": "corrected", "denoiser": "pca", "free": ("amine_k=10:2e4",), "m0_drift": "voxel"}
    | {"m0_frames": "0", "nucleus": "129Xe", "offset_unit": "hz", "pool_values": ("water_t1=2.85",)}
    | {"preset": "doepfert2014", "recon_method": "svt", "repeats": "apart", "signal": "transverse"}
    | {"species": "rodent", "t1_unit": "ms", "table_layout": "rows", "third_axis": "kz", "z_lab": "measured"}
)


def command(line):
    assert main(line.split()) == 0


def write_scans_and_results():
    np.savetxt("offsets.txt", np.r_[-300, OFFSETS], "%g")
    for seed, (name, amide) in enumerate(AMIDE.items()):
        z = uniform(lorentzian_z(OFFSETS - 0.1, POOLS | {"amide": (amide, 1.0, 3.5)}), (8, 6, 1))
        write_enhanced(Path(name), with_rician_noise(raw(z, 4000), 2, seed))
    rows = [f"{name},{name},{name[0]}" for name in AMIDE]
    Path("cohort.csv").write_text("\n".join(["name,input,group", *rows, ""]))
    options = "--offsets offsets.txt --b1-ut 0.6 --model 5pool-7t --denoiser pca --rank 3 --no-motion"
    command(f"run a1 {options} --no-report -o results")
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        command(f"batch cohort.csv {options} --no-report -o cohort --scheduler {client.scheduler.address}")


def write_every_option():
    write_settings(Path("every_option.toml"), JobSettings(**{n: EVERY_OPTION[n] for n in JobSettings.model_fields}))


def write_drawn_regions():
    """Of two regions, one has the first two voxels and one the last."""
    command("run a1 --offsets offsets.txt --no-motion --denoiser none -o ../viewed --overwrite")
    viewer_data = re.search(r'id="viewer-data"[^>]*>(.*?)</script>', Path("../viewed/report.html").read_text(), re.S)[1]
    script = re.sub(r"(?m)^import .*|^export ", "", (PACKAGE / "report/scripts/regionfile.js").read_text())
    drawing = '{regions: [{label: 1, name: "lesion"}, {label: 5, name: "côté sain"}], planes: [plane]}'
    program = f"""const data = {viewer_data}, [nx, ny, nz] = data.grid; {script}
        const plane = new Int32Array(nx * ny); plane[0] = plane[1] = 1; plane[nx * ny - 1] = 5;
        process.stdout.write(fileText({drawing}));"""
    saved = subprocess.run(["node"], input=program.encode(), capture_output=True, check=True)
    Path("regions.json").write_bytes(saved.stdout)


def write_calibration():
    """From iopamidol whose exchange is base-catalyzed."""
    ph = np.arange(6.2, 7.45, 0.15).round(2)
    system = replace(ck.load_spin_system("iopamidol"), larmor_mhz=300.0)
    low, high = (min(system.pools, key=lambda name, x=x: abs(system.pools[name].dw - x)) for x in (4.2, 5.5))
    vary = {f"{low}_k": 600 * 10 ** (ph - 7), f"{high}_k": 2400 * 10 ** (ph - 7)}
    z = ck.bloch_mcconnell(system, ck.block_sequence(PH_OFFSETS, 2.0, 6.0), vary=vary)
    header = ",".join(["pH", *map(str, PH_OFFSETS)])
    np.savetxt("samples.csv", np.c_[ph, with_rician_noise(z, 3e-4)], "%g", ",", header=header, comments="")
    table = "samples.csv --normalized --larmor-mhz 300 --b1-ut 2 --saturation-s 6"
    command(f"calibrate {table} -o calibration")
    command(f"fit {table} --analysis ph --ph-calibration calibration/ph_calibration.json --no-report -o ph")


if __name__ == "__main__":
    Path.absolute = lambda path: path  # so that no file names a folder of this computer
    write_scans_and_results()
    write_every_option()
    if ck.__version__ == "0.2.0":
        write_drawn_regions()
        write_calibration()
        for shipped in ("gray-matter-3t.yaml", "brain.toml", "iopamidol.toml"):
            shutil.copy(next(PACKAGE.rglob(shipped)), shipped)
        Path("cohort/index.html").unlink()  # with its plotting library, it is ten times the size of all the rest
    shutil.make_archive(f"../study-{ck.__version__}", "zip")

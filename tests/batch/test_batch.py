import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import cestkit as ck
from cestkit.batch.cluster import connected
from cestkit.batch.cohort import find_members
from cestkit.batch.options import ClusterOptions
from cestkit.cli.main import main
from tests.builders import csv_rows, save_nifti

distributed = pytest.importorskip("distributed")


def write_cohort(folder, series, count):
    for number in range(count):
        path = folder / f"sub-{number}/cest/sub-{number}_cest.nii.gz"
        path.parent.mkdir(parents=True)
        ck.write_series(path, series)
    return folder


def statuses(folder):
    return {row["scan"]: row["status"] for row in csv_rows(folder / "status.csv")}


def test_a_bad_scan_fails_alone_and_a_second_call_redoes_only_what_changed(cli, small_scan, tmp_path):
    head, out = small_scan.head, tmp_path / "out"
    for name, noise in (("a", 0.01), ("b", 0.06)):
        ck.write_series(f"{name}.nii", head.scan(noise=noise, motion=0).series)
    Path("c.nii").write_bytes(Path("a.nii").read_bytes()[:9000])
    Path("scans.csv").write_text(
        "\ufeffMy study\r\nSubject;Input;Group\r\n=SUM(1);a.nii;x\r\n\r\n<script>;b.nii;y\r\nbroken;c.nii;y\r\n"
    )
    Path("settings.toml").write_text("brain = true")
    command = ["batch", "scans.csv", "-o", "out", "--config", "settings.toml"]
    assert main(command) == 1
    assert statuses(out) == {"'=SUM(1)": "processed", "<script>": "processed", "broken": "failed"}
    page = (out / "index.html").read_text()
    assert (
        page.index("truncated") < page.index("&lt;script&gt;") < page.index('"_SUM_1_/report.html"')
        and str(tmp_path) not in page
    )
    cli("run a.nii --brain -o single --no-report")
    own = [row for row in csv_rows(out / "rois.csv") if row["group"] == "x"]
    assert [{key: row[key] for key in list(row)[2:]} for row in own] == csv_rows(Path("single/rois.csv"))

    ck.write_series("c.nii", small_scan.series)
    ck.write_series("b.nii", small_scan.series)
    cli(" ".join(command))
    assert list(statuses(out).values()) == ["unchanged", "processed", "processed"]
    cli(" ".join(command), "--no-report", "--workers", 1)
    assert set(statuses(out).values()) == {"processed"} and not list(out.glob("*/report.html"))


def test_folders_and_tables_list_their_members(small_scan, tmp_path):
    write_cohort(tmp_path / "bids", small_scan.series, 2)
    write_cohort(tmp_path / "bids/derivatives", small_scan.series, 1)
    save_nifti(tmp_path / "bids/sub-0/sub-0_T1w.nii", small_scan.head.m0)
    (tmp_path / "bids/sub-0/sub-0_T1w.json").write_text('{"EchoTime": 0.003}')
    assert [member.name for member in find_members(tmp_path / "bids", tmp_path / "out")] == ["sub-0_cest", "sub-1_cest"]
    (tmp_path / "t.csv").write_text("name;input;B1-uT\np;low.nii;0,6\np;high.nii;0,9")
    assert find_members(tmp_path / "t.csv", tmp_path)[0].values == {
        "inputs": ["low.nii", "high.nii"],
        "b1_ut": ["0.6", "0.9"],
    }
    for text, message in (
        ("name\np", "named input"),
        ("input,b1_mapp\na,b", "b1_map"),
        ("name,input\na/b,1\na_b,2", "taken"),
    ):
        (tmp_path / "t.csv").write_text(text)
        with pytest.raises(ck.CestError, match=message):
            find_members(tmp_path / "t.csv", tmp_path)


def test_the_local_cluster_listens_on_loopback_only_and_shares_the_cores():
    with connected(ClusterOptions(workers=2), scans=5, threads=6) as (client, threads):
        assert (len(client.nthreads()), threads) == (2, 3)
        family = [psutil.Process(), *(psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values())]
        assert {c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"} == {
            "127.0.0.1"
        }


def wait_for(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def test_a_killed_worker_and_a_killed_command_lose_only_scans_in_flight(small_scan, tmp_path):
    cohort, out = write_cohort(tmp_path / "bids", small_scan.series, 8), tmp_path / "out"
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        address = cluster.scheduler_address
        worker = [
            "distributed.cli.dask_worker",
            address,
            *[
                "--no-nanny",
                "--no-dashboard",
                "--nthreads",
                "1",
                "--host",
                "127.0.0.1",
                "--dashboard-address",
                "127.0.0.1:0",
            ],
        ]
        batch = ["cestkit", "batch", cohort, "-o", out, "--scheduler", address]
        started = [subprocess.Popen([sys.executable, "-m", *worker], stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=60)
            started.append(subprocess.Popen([sys.executable, "-m", *batch], stdout=subprocess.DEVNULL))
            wait_for(lambda: list(out.glob("*/provenance.json")) and all(client.processing().values()))
            started[0].kill()
            assert started[2].wait(120) == 0
            assert len(statuses(out)) == 8 and "failed" not in statuses(out).values()

            def redone():
                return [
                    path.parent.name
                    for path in out.glob("*/provenance.json")
                    if json.loads(path.read_text())["settings"]["brain"]
                ]

            started.append(
                subprocess.Popen([sys.executable, "-m", *batch, "--brain"], stdout=subprocess.PIPE, text=True)
            )
            next(line for line in started[3].stdout if "processed" in line)
            started[3].kill()
            started[3].communicate()
            wait_for(lambda: not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()))
            done = redone()
            ck.run_batch(cohort, out, scheduler=address, brain=True)
            assert 0 < len(done) < 8
            assert sorted(name for name, status in statuses(out).items() if status == "unchanged") == sorted(done)
        finally:
            for process in started:
                process.kill()
                process.wait()

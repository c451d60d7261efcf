import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

import cestkit as ck
from cestkit.batch import cluster as clusters
from cestkit.batch.cluster import connected
from cestkit.batch.cohort import Member, find_members
from cestkit.batch.options import ClusterOptions
from cestkit.batch.worker import failure
from cestkit.cli.main import main
from cestkit.jobs.settings import job_settings
from tests.builders import OFFSETS, csv_rows, save_nifti, uniform

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


def write_cohort(folder, series, count):
    for number in range(count):
        path = folder / f"sub-{number}/cest/sub-{number}_cest.nii.gz"
        path.parent.mkdir(parents=True)
        ck.write_series(path, series)
    return folder


def statuses(folder):
    return {row["scan"]: row["status"] for row in csv_rows(folder / "status.csv")}


def test_a_bad_scan_fails_alone_and_a_second_call_redoes_only_what_changed(cli, small_scan, scheduler, tmp_path):
    head, out = small_scan.head, tmp_path / "out"
    for name, noise in (("a", 0.01), ("b", 0.06)):
        ck.write_series(f"{name}.nii", head.scan(noise=noise, motion=0).series)
    Path("c.nii").write_bytes(Path("a.nii").read_bytes()[:9000])
    Path("scans.csv").write_text(
        "\ufeffMy study\r\nSubject;Input;Group\r\n=SUM(1);a.nii;x\r\n\r\n<script>;b.nii;y\r\nbroken;c.nii;y\r\n"
    )
    Path("settings.toml").write_text("brain = true")
    command = ["batch", "scans.csv", "-o", "out", "--config", "settings.toml"]
    cli("run a.nii --brain -o single --no-report")  # first, or both workers would compile the same kernels
    assert main([*command, "--threads", "2"]) == 1
    assert statuses(out) == {"'=SUM(1)": "processed", "<script>": "processed", "broken": "failed"}
    page = (out / "index.html").read_text()
    assert (
        page.index("truncated") < page.index("&lt;script&gt;") < page.index('"_SUM_1_/report.html"')
        and str(tmp_path) not in page
    )
    own = [row for row in csv_rows(out / "rois.csv") if row["group"] == "x"]
    assert [{key: row[key] for key in list(row)[2:]} for row in own] == csv_rows(Path("single/rois.csv"))

    ck.write_series("c.nii", small_scan.series)
    ck.write_series("b.nii", small_scan.series)
    cli(" ".join(command), "--scheduler", scheduler)
    assert list(statuses(out).values()) == ["unchanged", "processed", "processed"]
    cli(" ".join(command), "--no-report", "--scheduler", scheduler)
    assert set(statuses(out).values()) == {"processed"} and not list(out.glob("*/report.html"))


def test_folders_and_tables_list_their_members(small_scan, tmp_path):
    write_cohort(tmp_path / "bids", small_scan.series, 2)
    write_cohort(tmp_path / "bids/derivatives", small_scan.series, 1)
    save_nifti(tmp_path / "bids/sub-0/sub-0_T1w.nii", small_scan.head.m0)
    (tmp_path / "bids/sub-0/sub-0_T1w.json").write_text('{"EchoTime": 0.003}')
    assert [member.name for member in find_members(tmp_path / "bids", tmp_path / "out")] == ["sub-0_cest", "sub-1_cest"]
    (tmp_path / "t.csv").write_text("name;input;B1-uT\np;low.nii;0,6\np;high.nii;0,9\nTotal;;1,5")
    assert len(find_members(tmp_path / "t.csv", tmp_path)) == 1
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


def test_the_local_cluster_listens_on_loopback_only_and_leaves_no_trace(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = dict(os.environ)
    with connected(ClusterOptions(workers=2), scans=5, threads=6) as cluster:
        client = cluster.client
        assert (len(client.nthreads()), cluster.threads) == (2, 3)
        family = [psutil.Process(), *(psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values())]
        assert {c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"} == {
            "127.0.0.1"
        }
    assert {name for name, _ in os.environ.items() ^ before.items()} <= {"__DASK_PARENT_PID"}  # set on import


def test_a_spreadsheets_commas_and_spaces_in_a_cohorts_table(tmp_path):
    rows = ["name;input;saturation_s;check_ppm;offsets;group", "p;a;0,8;2,5;-1,0,1;no\u00a0drug", "p;b;0.8;;;no drug"]
    (tmp_path / "t.csv").write_text("\n".join(rows), encoding="utf-8")
    (member,) = find_members(tmp_path / "t.csv", tmp_path)
    assert member.values == {"inputs": ["a", "b"], "saturation_s": "0.8", "check_ppm": "2.5", "offsets": "-1,0,1"}
    assert member.labels == {"group": "no drug"}


def test_a_cell_may_hold_several_values_as_a_flag_does(tmp_path):
    rows = ["input\tanalysis\tld_ppm", "a\tasymmetry difference\t3.5, -3.5", "b\taptw\t3,5; 2"]
    (tmp_path / "t.tsv").write_text("\n".join(rows))
    first, second = (job_settings(member.values) for member in find_members(tmp_path / "t.tsv", tmp_path))
    assert (first.analysis, first.ld_ppm) == (("asymmetry", "difference"), (3.5, -3.5))
    assert (second.analysis, second.ld_ppm) == (("aptw",), (3.5, 2))


def test_a_column_named_center_may_be_a_hospital(tmp_path):
    for column, cells, values, labels in (
        ("Center", ("Berlin", "2"), {}, {"center": "Berlin"}),
        ("centre", ("Berlin", "2"), {}, {"centre": "Berlin"}),
        ("sample", ("A1", "A2"), {}, {"sample": "A1"}),
        ("sample", ("muscle", "brain"), {"sample": "muscle"}, {}),
        ("center", ("voxel", ""), {"center": "voxel"}, {}),
    ):
        (tmp_path / "t.csv").write_text(f"input,{column}\na.nii,{cells[0]}\nb.nii,{cells[1]}")
        first = find_members(tmp_path / "t.csv", tmp_path)[0]
        assert (first.values, first.labels) == ({"inputs": ["a.nii"]} | values, labels)


def test_a_subjects_visits_are_examinations_of_their_own(tmp_path):
    (tmp_path / "t.csv").write_text("subject,Visit,input\np,pre,a\np,pre,b\np,post,c\nq,pre,d")
    members = find_members(tmp_path / "t.csv", tmp_path)
    assert [(one.name, one.values["inputs"]) for one in members] == [
        *(("p_pre", ["a", "b"]), ("p_post", ["c"]), ("q_pre", ["d"]))
    ]
    assert members[1].labels == {"subject": "p", "visit": "post"}
    (tmp_path / "t.csv").write_text("subject,visit,input\np,pre,a\np,,b\np,post,c")
    with pytest.raises(ck.CestError, match="A row of 'p' has no visit"):
        find_members(tmp_path / "t.csv", tmp_path)


@pytest.mark.parametrize("folder", ["/data/Jane Doe/", "C:\\data\\Jane Doe\\", "\\\\server\\Jane Doe\\"])
def test_a_cause_names_no_folder(folder):
    assert failure(Member("a", {}), ck.CestError(f"{folder}a.nii is lost.")).cause == "a.nii is lost."


def test_a_batch_replaces_only_what_a_batch_wrote(cli, scheduler, monkeypatch):
    for name in ("new", "drawn", "by_hand"):
        Path(name).mkdir()
        Path(name, "z.csv").write_text("ppm,z\n-3.5,0.8\n-1,0.5\n0,0.1\n1,0.5\n3.5,0.7")
    Path("scans.csv").write_text("name,input\nnew,new/z.csv\ndrawn,drawn/z.csv\nby_hand,by_hand/z.csv")
    cli("run by_hand/z.csv --normalized --no-report -o by_hand")
    batch = partial(ck.run_batch, "scans.csv", ".", scheduler=scheduler, normalized=True, report=False, asym_ppm=1)
    for own in ("drawn/fit.csv", "status.csv"):
        Path(own).write_text("mine")
    with pytest.raises(ck.CestError, match=r"status\.csv exists"):
        batch()
    assert not Path("new/fit.csv").exists()

    Path("status.csv").unlink()
    new, drawn, by_hand = batch()
    assert new.status == "processed" and "fit.csv exists" in drawn.cause and "--overwrite" in by_hand.cause
    hashed = []
    monkeypatch.setattr("cestkit.jobs.job.hashes", lambda paths: hashed.append(paths[0].parent.name) or [])
    assert batch(asym_ppm=3.5)[0].status == "processed" and hashed.count("new") == 1
    assert [outcome.status for outcome in batch(overwrite=True)] == ["processed", "failed", "processed"]
    assert Path("drawn/fit.csv").read_text() == "mine"


def test_a_batch_deletes_no_result_that_is_a_scans_input(cli, scheduler):
    cli("simulate brain --slices 1 -o sim")
    Path("scans.csv").write_text("name,input\nsim,missing.nii\nother,sim/cest.nii.gz")
    with pytest.raises(ck.CestError, match=r"cest\.nii\.gz is an input"):
        ck.run_batch("scans.csv", "sim", overwrite=True)
    first = ck.run_batch("scans.csv", ".", scheduler=scheduler, overwrite=True, offsets="1 2")[0]
    assert "cest.nii.gz is an input" in first.cause and Path("sim/cest.nii.gz").exists()


def log_and_die_on(fatal, log):
    def work(name):
        with log.open("a") as stream:
            stream.write(f"{name} ")
        if name == fatal:
            os._exit(9)
        return name

    return work


def test_a_scan_that_kills_its_worker_fails_alone_and_no_other_runs_twice(tmp_path):
    """The workers take longer to come back than Dask is set to wait."""
    config = {"distributed.deploy.lost-worker-timeout": "1ms", "distributed.scheduler.allowed-failures": 1}
    with dask.config.set(config), connected(ClusterOptions(workers=1), scans=3, threads=1) as cluster:
        results = dict(cluster.outcomes(log_and_die_on("b", tmp_path / "log"), "abc"))
    assert (tmp_path / "log").read_text().split() == ["a", "b", "b", "c"]
    assert (results["a"], type(results["b"]), results["c"]) == ("a", distributed.KilledWorker, "c")


def test_scans_fail_if_no_worker_comes_back(scheduler, monkeypatch):
    monkeypatch.setattr(clusters, "RESTART_S", 0)
    with distributed.Client(scheduler) as client:
        client.retire_workers(list(client.nthreads()))
        results = dict(clusters.Cluster(client, threads=1, workers=1).outcomes(str, "ab"))
    assert list(results) == ["a", "b"] and all("No worker came back" in str(error) for error in results.values())


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a named pipe and a process group")
def test_ctrl_c_is_quiet_and_loses_only_the_scan_in_flight(tmp_path, scheduler):
    """The second scan is a pipe, so the batch stands there until it is interrupted, however fast the machine is."""
    table = "ppm,z\n-3.5,0.8\n-1,0.5\n0,0.1\n1,0.5\n3.5,0.7"
    (tmp_path / "a.csv").write_text(table)
    os.mkfifo(tmp_path / "b.csv")
    (tmp_path / "scans.csv").write_text("name,input\na,a.csv\nb,b.csv")
    command = [sys.executable, "-m", "cestkit", *["batch", "scans.csv", "-o", "out", "--workers", "1"]]
    with subprocess.Popen(
        [*command, "--normalized", "--no-report"],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.default_int_handler),
    ) as batch:
        pipe = opened_by_a_reader(tmp_path / "b.csv", batch)
        with pytest.raises(ck.CestError, match="Another run is writing"):
            ck.run_batch(tmp_path / "scans.csv", tmp_path / "out")
        os.killpg(batch.pid, signal.SIGINT)
        assert (batch.communicate()[1], batch.returncode) == (b"", 130)
        os.close(pipe)
    (tmp_path / "b.csv").unlink()
    (tmp_path / "b.csv").write_text(table)
    ck.run_batch(tmp_path / "scans.csv", tmp_path / "out", scheduler=scheduler, normalized=True, report=False)
    assert statuses(tmp_path / "out") == {"a": "unchanged", "b": "processed"}


def opened_by_a_reader(pipe, process):
    while process.poll() is None:
        with suppress(OSError):  # nobody reads it yet
            return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        time.sleep(0.05)
    raise AssertionError(process.stderr.read())


def test_scans_of_one_protocol_get_the_same_maps(cli, scheduler):
    """B1 is not told, and the last subject's water line is so wide that alone it would pass for high power."""
    system, sequence = ck.load_spin_system("gray-matter-3t"), ck.block_sequence(OFFSETS, 1.2, 2)
    for name, t2_s in (("a", 0.1), ("b", 0.09), ("c", 0.025)):
        z = uniform(ck.bloch_mcconnell(system.with_values(water_t2=t2_s), sequence))
        ck.write_series(f"{name}.nii", ck.ZSpectra(z, OFFSETS, larmor_mhz=128))
    assert "mtr_ld_amide" in ck.run(ck.load("c.nii")).withheld
    Path("scans.csv").write_text("name,input\na,a.nii\nb,b.nii\nc,c.nii")
    for status in ("processed", "unchanged"):
        cli("batch scans.csv -o out --no-report --scheduler", scheduler)
        assert set(statuses(Path("out")).values()) == {status}
    rows = csv_rows(Path("out/rois.csv"))
    assert [row["scan"] for row in rows if row["map"] == "mtr_ld_amide"] == ["a", "b", "c"]

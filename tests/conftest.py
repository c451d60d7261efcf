import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import cestkit as ck
from cestkit.cli.main import main
from cestkit.numerics.heap import reuse_freed_memory

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_configure():
    """The tests share the cores among themselves, so one that is about threads asks for them.

    Memory is handled as in the command's own process, which saves a fifth of the time.
    """
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    reuse_freed_memory()


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def measured():
    """The folder of public measured scans."""
    folder = os.environ.get("CESTKIT_TEST_DATA")
    if not folder:
        pytest.skip("set CESTKIT_TEST_DATA to the folder of measured scans")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def siemens(measured, tmp_path_factory):
    """A folder with the DICOM folders `aptw` and `wasabi`, and their protocols."""
    folder = tmp_path_factory.mktemp("siemens")
    shutil.unpack_archive(measured / "siemens3t/dicom.tar.xz", folder, filter="data")
    for protocol in (measured / "siemens3t").glob("*.seq"):
        shutil.copyfile(protocol, folder / f"{protocol.name.split('_')[0].lower()}.seq")
    return folder


@pytest.fixture(scope="session")
def head():
    """One slice at the paper's resolution."""
    return ck.make_head((104, 128, 1))


@pytest.fixture(scope="session")
def scan(head):
    return head.scan(motion=0)


@pytest.fixture(scope="session")
def small_scan():
    return ck.make_head((52, 64, 1), (3.4, 3.4, 3)).scan(motion=0)


@pytest.fixture(scope="session")
def slab():
    return ck.make_head((70, 86, 8), (2.5, 2.5, 3), seed=1)


@pytest.fixture
def scheduler():
    """The address of a cluster in this process, which starts at once."""
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    options = {"processes": False, "protocol": "tcp://", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options, **loopback) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder. Returns its output, or with `fails` its one line of error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        status = main([*arguments[0].split(), *map(str, arguments[1:])])
        out, error = capsys.readouterr()
        assert status == (2 if fails else 0), error
        assert error.count("\n") == fails
        return error if fails else out

    return run

import os
import subprocess
import sys

PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
import numpy
from threadpoolctl import threadpool_info
from cestkit.numerics.parallel import threads

def counts():
    return {library["num_threads"] for library in threadpool_info()}

def in_a_step():
    with threads():
        return counts()

before = counts()
with ThreadPoolExecutor(1) as other:
    assert in_a_step() | other.submit(in_a_step).result() | in_a_step() <= {1}
    assert counts() == before
"""


def test_blas_has_one_thread_in_a_step_whichever_thread_calls_it():
    subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True)

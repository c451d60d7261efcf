"""A kernel that is compiled ahead comes from the cache, and is compiled there only once."""

import os
import subprocess
import sys

KERNEL = """
from numba import types
from cestkit.numerics.jit import kernel

@kernel(types.float64(types.float64))
def doubled(x):
    return 2 * x
"""
USE = """
from ahead import doubled
doubled.compile_ahead()
print(doubled(21.0), doubled._other_process is not None, len(doubled.stats.cache_misses))
"""


def test_another_process_compiles_what_the_cache_lacks(tmp_path):
    (tmp_path / "ahead.py").write_text(KERNEL)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, again = (subprocess.check_output([sys.executable, "-c", USE], env=environment, text=True) for _ in range(2))
    assert first.split() == ["42.0", "True", "0"]
    assert again.split() == ["42.0", "False", "0"]

import json

import numpy as np
import pytest

import cestkit as ck
from cestkit.io.region_names import load_region_names

FORMAT_1 = """{"format_version":1,"kind":"cestkit regions","grid":[4,5,2],
"affine":[[2,0,0,-3],[0,2,0,0],[0,0,4,1],[0,0,0,1]],
"regions":[{"label":3,"name":"Läsion","runs":[[1,2,4,0],[3,0,0,1]]},{"label":1,"name":"empty","runs":[]}]}"""


def test_a_file_of_format_1(tmp_path):
    (path := tmp_path / "regions.JSON").write_text(FORMAT_1, encoding="utf-8")
    expected = np.zeros((4, 5, 2))
    expected[1, 2:, 0] = expected[3, 0, 1] = 3
    np.testing.assert_array_equal(ck.load_map(path).data, expected)
    assert ck.load_map(path).affine[:3, 3].tolist() == [-3, 0, 1]
    assert load_region_names(path) == {3: "Läsion", 1: "empty"}


def region(label, *runs):
    return {"label": label, "name": "a", "runs": runs}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": None}, "not a file of regions"),
        ({"format_version": 2}, "upgrade cestkit"),
        ({"grid": [4, 5]}, "damaged at grid"),
        ({"grid": [10**6] * 3}, "the limit is"),
        ({"regions": [region(1, [0, -1, 2, 0])]}, "damaged at regions.0.runs.0.1"),
        ({"regions": [region(1, [0, 3, 5, 0])]}, "not within its grid"),
        ({"regions": [region(1), region(1)]}, "Two regions have the label 1"),
        ({"regions": [region(1, [0, 0, 2, 0]), region(2, [0, 2, 3, 0])]}, "overlaps"),
    ],
)
def test_a_damaged_file_names_its_fault(tmp_path, changes, message):
    (path := tmp_path / "regions.json").write_text(json.dumps(json.loads(FORMAT_1) | changes))
    with pytest.raises(ck.CestError, match=f"regions.json.*{message}"):
        ck.load_map(path)

import pytest

from cestkit.io.table_conditions import conditions_of


@pytest.mark.parametrize("name", ["0.5 uT", "0,5 µT", "B1=0.5μT", "tube 3, 0.5 UT", "Z_0p5uT"])
def test_b1_in_a_columns_name(name):
    assert conditions_of([], {"column": [name]})["b1_ut"].tolist() == [0.5]


def test_a_time_counts_only_with_its_unit():
    above = [["T1", "2500"], ["Saturation time (ms)", "3000"], ["recovery time [s]", "4"], ["T1rho (s)", "0.1"]]
    found = conditions_of(above, {"column": ["a"]})
    assert {name: values.item() for name, values in found.items()} == {"saturation_s": 3, "recovery_s": 4}

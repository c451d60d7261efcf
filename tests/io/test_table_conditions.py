import pytest

import cestkit as ck
from cestkit.io.tables.conditions import conditions_of


@pytest.mark.parametrize("name", ["0.5 uT", "0,5 µT", "B1=0.5μT", "tube 3, 0.5 UT", "Z_0p5uT"])
def test_b1_in_a_columns_name(name):
    assert conditions_of([], {"column": [name]})["b1_ut"].tolist() == [0.5]


@pytest.mark.parametrize(
    "text",
    [
        'SatTime (ms),-1,0,1\n"6,000",0.5,0.1,0.6\n"6,000",0.4,0.1,0.6',
        'SatTime (ms),"6,000"\nsample,-1,0,1\na,0.5,0.1,0.6\nb,0.4,0.1,0.6',
        "SatTime (s);-1;0;1\n6,000;0,5;0,1;0,6\n6,0;0,4;0,1;0,6",
    ],
)
def test_a_comma_in_a_condition_means_what_it_does_in_the_spectra(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    (table,) = ck.load_tables(tmp_path / "t.csv", normalized=True, table_layout="rows")
    assert table.conditions["saturation_s"].tolist() == [6, 6]


def test_a_time_counts_only_with_its_unit():
    above = [["T1", "2500"], ["Saturation time (ms)", "3000"], ["recovery time [s]", "4"], ["T1rho (s)", "0.1"]]
    found = conditions_of(above, {"column": ["a"]})
    assert {name: values.item() for name, values in found.items()} == {"saturation_s": 3, "recovery_s": 4}

"""What a table says of its rows reaches the analyses."""

from pathlib import Path

import numpy as np
import pytest

from tests.builders import OFFSETS, csv_rows, lorentzian_z


def test_each_row_has_its_own_t1_and_power_and_keeps_its_place(cli):
    settings = [("a", 1.0, 0.6), ("b", 2.0, 2), ("c", 2.0, 0.6), ("d", 1.0, 3), ("e", 1.0, 2)]
    spectrum = [f"{value:.6f}" for value in lorentzian_z(OFFSETS)]
    lines = [["name", "T1 (s)", "B1 (uT)", *OFFSETS], *([*row, *spectrum] for row in settings)]
    lines[4][10] = ""
    Path("table.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    cli("fit table.csv --normalized --larmor-mhz 128 --model 5pool-7t --no-report -o out")
    rows = csv_rows(Path("out/fit.csv"))
    assert [row["name"] for row in rows] == list("abcde")
    assert [bool(row["aptw"]) for row in rows] == [False, True, False, False, True]
    assert float(rows[0]["arex_amide"]) == pytest.approx(2 * float(rows[2]["arex_amide"]), rel=1e-4)
    assert "missing values" in rows[3]["note"]

    curve = [row for row in csv_rows(Path("out/mtr_asym_spectrum.csv")) if row["spectrum"].startswith("name c")]
    x, values = (np.array([float(row[name]) for row in curve]) for name in ("offset_ppm", "value"))
    np.testing.assert_allclose(values[x > 1.5], (lorentzian_z(-x) - lorentzian_z(x))[x > 1.5], atol=0.002)

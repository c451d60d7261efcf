import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

import cestkit as ck
from cestkit.io.protocol_files import read_protocol
from cestkit.io.region_names import load_region_names
from tests.builders import csv_rows

OFFSETS = [100, -2.5, -1, 0, 1, 2.5]
SPECTRA = [[900, 810.5, 500, 40, 480, 790], [1000, 905.25, 600, 55, 590, 880]]
BY_ROWS = [["sample", "pH", *OFFSETS], ["tube A", 6.5, *SPECTRA[0]], ["tube B", 7, *SPECTRA[1]]]
BY_COLUMNS = [["Offset (ppm)", "tube A", "tube B"], *zip(OFFSETS, *SPECTRA, strict=True)]


def as_text(rows, separator=",", newline="\n", decimal=".", quote=""):
    return newline.join(separator.join(quote + str(cell).replace(".", decimal) + quote for cell in row) for row in rows)


SPELLINGS = {
    "clean": as_text,
    "bom and crlf": lambda rows: "\ufeff" + as_text(rows, newline="\r\n") + "\r\n",
    "semicolons and decimal commas": lambda rows: as_text(rows, ";", decimal=","),
    "quoted decimal commas": lambda rows: as_text(rows, decimal=",", quote='"'),
    "tabs": lambda rows: as_text(rows, "\t"),
    "title and empty rows": lambda rows: "Phantom of 3 May,,\n,,\n" + as_text(rows, newline="\n\n") + "\nend of table",
    "empty first column": lambda rows: as_text([["", *row] for row in rows]),
    "unicode minus and padding": lambda rows: as_text(rows, " , ").replace("-", "−"),
    "excel separator line": lambda rows: "sep=;\r\n" + as_text(rows, ";"),
    "header printed again": lambda rows: as_text([*rows[:2], rows[0], *rows[2:]]),
    "row numbers": lambda rows: as_text([[n - 1 if n else "", *row] for n, row in enumerate(rows)]),
}


def check(table):
    assert table.spectra.offsets_ppm.tolist() == OFFSETS
    assert table.spectra.data[:, 0, 0].tolist() == SPECTRA
    assert ("tube A", "tube B") in table.labels.values()


@pytest.mark.parametrize("rows", [BY_ROWS, BY_COLUMNS], ids=["rows", "columns"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(tmp_path, rows, spelling):
    (tmp_path / "t.CSV").write_bytes(SPELLINGS[spelling](rows).encode())
    check(*ck.load_tables(tmp_path / "t.CSV"))


def loaded(tmp_path, rows, **options):
    (tmp_path / "t.csv").write_text(as_text(rows))
    return ck.load_tables(tmp_path / "t.csv", **options)


@pytest.mark.parametrize("names", [("tube A", "tube B"), (7, 9)])
def test_spectra_may_stand_below_each_other(tmp_path, names):
    rows = [[name, ppm, z] for name, zs in zip(names, SPECTRA, strict=True) for ppm, z in zip(OFFSETS, zs, strict=True)]
    (table,) = loaded(tmp_path, [["tube", "offset", "Z"], *rows])
    assert table.spectra.data[:, 0, 0].tolist() == SPECTRA and table.labels["tube"] == tuple(map(str, names))
    whole, shorter = loaded(tmp_path, [["tube", "offset", "Z"], *rows[:-1]])
    assert (whole.spectra.offsets_ppm.tolist(), shorter.spectra.offsets_ppm.tolist()) == (OFFSETS, OFFSETS[:-1])


def test_a_column_of_b1_is_no_spectrum_and_a_remark_no_label(tmp_path):
    rows = [[*row, b1, "M0" if row[0] == 100 else "sat"] for b1 in (0.5, 2) for row in BY_COLUMNS[1:]]
    (table,) = loaded(tmp_path, [[*BY_COLUMNS[0], "B1 (µT)", "kind"], *rows])
    assert table.labels == {"column": ("tube A", "tube B")}
    assert table.spectra.b1_ut.tolist() == [0.5] * 6 + [2] * 6


@pytest.mark.parametrize("text", ["#VALUE!", "five", "ref"])
@pytest.mark.parametrize("place", [0, -1])
def test_a_first_or_last_offset_that_is_text_is_refused(tmp_path, text, place):
    offsets = list(OFFSETS)
    offsets[place] = text
    by_rows = [["sample", *offsets], ["A", *SPECTRA[0]], ["B", *SPECTRA[1]]]
    for rows in (by_rows, zip(offsets, *SPECTRA, strict=True)):
        with pytest.raises(ck.CestError, match=text):
            loaded(tmp_path, rows, normalized=True)


def test_a_column_named_m0_is_m0_unless_the_spectra_are_on_another_scale(tmp_path):
    (table,) = loaded(tmp_path, [["M0", *OFFSETS[1:], "pH"], [*SPECTRA[0], 7], [*SPECTRA[1], 7]])
    np.testing.assert_allclose(ck.normalize(table.spectra).data[0, 0, 0], np.divide(SPECTRA[0][1:], 900), rtol=1e-6)
    (table,) = loaded(tmp_path, [["M0", -2, -1, 1, 2, "B1 rel"], [900, 0.9, 0.5, 0.5, 0.9, 0.95]], normalized=True)
    assert table.labels == {"M0": ("900",), "B1 rel": ("0.95",)}


def test_the_region_spectra_of_a_run_are_read(small_scan, tmp_path):
    levels = [small_scan.head.scan(b1_ut, motion=0).series for b1_ut in (0.6, 0.9)]
    tissue = small_scan.head.tissue
    results = ck.run(levels, tissue=tissue, analysis="asymmetry", motion=False, denoiser="none")
    ck.save(results, tmp_path / "out", report=False)
    tables = ck.load_tables(tmp_path / "out/roi_spectra.csv")
    written = [row for row in csv_rows(tmp_path / "out/roi_spectra.csv") if row["region"] == "white matter"]
    for b1_ut in (0.6, 0.9):
        (z,) = (
            table.spectra.data[row, 0, 0]
            for table in tables
            for row, region in enumerate(table.labels["region"])
            if region == "white matter" and table.conditions["b1_ut"][row] == b1_ut
        )
        np.testing.assert_allclose(z, [float(row["mean"]) for row in written if row["level"] == f"b1-{b1_ut}uT"], 1e-6)
    assert all(isinstance(table.spectra, ck.ZSpectra) for table in tables)


def test_a_row_of_units_belongs_to_the_header(tmp_path):
    (tmp_path / "t.csv").write_text(as_text([["offset", "tube A", "tube B"], ["ppm", "-", "-"], *BY_COLUMNS[1:]]))
    check(*ck.load_tables(tmp_path / "t.csv"))


def test_each_sheet_of_a_workbook_is_a_table(tmp_path):
    book = openpyxl.Workbook()
    for name, rows in (("wide", BY_ROWS), ("long", [["Frequency [MHz]", 300], [], *BY_COLUMNS])):
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    wide, long = ck.load_tables(tmp_path / "t.xlsx")
    check(wide)
    check(long)
    assert (wide.spectra.larmor_mhz, long.spectra.larmor_mhz, long.labels["sheet"]) == (None, 300, ("long", "long"))
    assert len(ck.load_tables(f"{tmp_path}/t.xlsx::wide")) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_text(BY_ROWS).replace("480", "48O"), "'48O' in row 1"),
        (as_text(BY_ROWS).replace(",-1,", ",-l,"), "'-l' stands among the offsets"),
        (as_text(BY_COLUMNS).replace("\n-1,", "\n-l,"), "'-l' stands among the offsets"),
        ("5,6,7\n8,9,3\n4,2,7", "`table_layout`"),
        ('name,-1,-2,1\na,"1,200","1,300","2,400"', "decimals or thousands"),
        (as_text(BY_COLUMNS).replace("\n100,", "\nn/a,"), "'n/a' stands among the offsets"),
        ("name,(4.5),(3.5),0,1,3.5,4.5\na,.9,.8,.1,.6,.8,.9", r"'\(4.5\)' stands among"),
        ("name,4.5-,0,3.5,4.5\na,.9,.1,.8,.9", "'4.5-' stands among"),
        ("name,(4),(3),(2),(1),0,1\na,.9,.8,.7,.6,.1,.6\nb,.9,.8,.7,.5,.1,.6", "not plain numbers"),
        ("name,z_-1,z_0,z_1" + "\na,.9,.1,.8" + "\nb,.8,.2,.7" * 3, "not plain numbers"),
        ("name,shift,1,2,3\na,-.1,.5,.7,.9\nb,-.2,.5,.7,.9\nc,.1,.5,.7,.9", "`table_layout`"),
        ("name,-2,-1,1\na,0,9,0,5,0,6\nb,0,9,0,5,0,7", "no name"),
        ("ppm,z\n-1,5,0,9\n-0,5,0,4\n0,5,0,4\n-2,5,0,9", "more cells"),
        (as_text([*BY_ROWS, ["Total", "", *SPECTRA[0]]]), "no sum"),
        (as_text(BY_COLUMNS).replace("ppm", "kHz"), "kHz"),
        ("ppm,a,b\n(2),.8,.7\n(1),.5,.6\n0,.1,.2\n1,.5,.4\n2,.8,.6", r"'\(2\)' stands among"),
        ("just words", "no spectrum"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ck.CestError, match=message):
        ck.load_tables(tmp_path / "t.csv")


def test_a_missing_value_is_nan(tmp_path):
    (tmp_path / "t.csv").write_text(as_text(BY_ROWS).replace("480", "NA").replace("600", ""))
    assert np.argwhere(np.isnan(ck.load_tables(tmp_path / "t.csv")[0].spectra.data[:, 0, 0])).tolist() == [
        [0, 4],
        [1, 2],
    ]


def test_spectra_as_a_vector_or_matrix(cli, tmp_path):
    savemat("s.mat", {"w": OFFSETS, "one": SPECTRA[0], "wide": SPECTRA, "S": {"tall": np.transpose(SPECTRA)}})
    np.savez("s.npz", one=SPECTRA[0], square=SPECTRA * 3)
    for source, expected in (
        ("mat::one", SPECTRA[:1]),
        ("mat::wide", SPECTRA),
        ("mat::S.tall", SPECTRA),
        ("npz::one", SPECTRA[:1]),
    ):
        (table,) = ck.load_tables(f"s.{source}", offsets="s.mat::w")
        assert table.spectra.data[:, 0, 0].tolist() == expected
    cli("fit s.mat::S.tall --offsets s.mat::w -o out --no-report")
    assert [row["column"] for row in csv_rows(tmp_path / "out/fit.csv")] == ["1", "2"]
    assert "--table-layout" in cli("info s.npz::square --offsets s.mat::w", fails=True)
    assert "5 offsets" in cli("info s.mat::wide --offsets 1:5", fails=True)
    (table,) = ck.load_tables("s.npz::square", offsets=OFFSETS, table_layout="columns")
    assert table.spectra.data[:, 0, 0].T.tolist() == SPECTRA * 3


@pytest.mark.parametrize("offsets", [OFFSETS, [100, 1, 1.5, 2, 2.5, 3]], ids=["both sides", "one side"])
def test_a_column_of_b0_is_a_label(tmp_path, offsets):
    rows = [["B0 (ppm)", *offsets], *([b0, *SPECTRA[0]] for b0 in (-0.2, -0.1, 0.1, 0.3))]
    (tmp_path / "t.csv").write_text(as_text(rows))
    (table,) = ck.load_tables(tmp_path / "t.csv")
    assert table.spectra.offsets_ppm.tolist() == offsets and table.labels == {
        "B0 (ppm)": ("-0.2", "-0.1", "0.1", "0.3")
    }


TOTAL = np.sum(SPECTRA, 0).tolist()


@pytest.mark.parametrize(
    "rows",
    [
        [*BY_ROWS, ["Total", 13.5, *TOTAL]],
        [*BY_ROWS, ["", "", *TOTAL]],
        [*BY_COLUMNS, ["Total", *np.sum(SPECTRA, 1).tolist()]],
        [[*row, total] for row, total in zip(BY_COLUMNS, ["Sum", *TOTAL], strict=True)],
        [[b0, *row] for row, b0 in zip(BY_COLUMNS, ["B0 (ppm)", -0.1, -0.1, 0, 0.1, 0.1, 0.2], strict=True)],
    ],
)
def test_totals_and_b0_are_no_spectra(tmp_path, rows):
    (tmp_path / "t.csv").write_text(as_text(rows))
    check(*ck.load_tables(tmp_path / "t.csv"))


def test_a_first_row_with_a_missing_value_is_no_header(tmp_path):
    (tmp_path / "t.csv").write_text("-2,NA,.9,.8\n-1,.5,.6,.5\n0,.1,.2,.1\n1,.5,.4,.5")
    table = ck.load_tables(tmp_path / "t.csv", table_layout="columns")[0]
    assert table.spectra.offsets_ppm.tolist() == [-2, -1, 0, 1]


def test_a_hundred_thousand_spectra(tmp_path):
    offsets = np.linspace(-5, 5, 51).round(1)
    rows = [",".join(map(str, row)) for row in np.random.default_rng(0).integers(1, 9, (100, 51)).tolist()]
    (tmp_path / "t.csv").write_text("\n".join([",".join(map(str, offsets)), *rows * 1000]))
    (table,) = ck.load_tables(tmp_path / "t.csv")
    np.testing.assert_array_equal(table.spectra.data[:, 0, 0], np.tile(np.loadtxt(rows, delimiter=","), (1000, 1)))


def test_offsets_that_are_stated_as_ppm_are_believed(tmp_path):
    offsets = list(range(-500, 501, 50))
    for name, options in (("ppm", {}), ("offset", {"offset_unit": "ppm"})):
        (tmp_path / "t.csv").write_text(as_text([[name, "z"], *([offset, 0.9] for offset in offsets)]))
        assert ck.load_tables(tmp_path / "t.csv", normalized=True, **options)[0].spectra.offsets_ppm.tolist() == offsets
    with pytest.raises(ck.CestError, match="offset_unit='ppm'"):
        ck.load_tables(tmp_path / "t.csv")


def test_offsets_and_region_names_come_from_the_sheet_that_is_named(tmp_path):
    book = openpyxl.Workbook()
    sheets = {"wide": [[-9], [0], [9]], "narrow": [[-1], [0], [1]], "regions": [[2, "tumor"]]}
    for name, rows in sheets.items():
        sheet = book.create_sheet(name, 0 if name == "wide" else None)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read_protocol(f"{tmp_path}/t.xlsx").offsets.tolist() == [-9, 0, 9]
    assert read_protocol(f"{tmp_path}/t.xlsx::narrow").offsets.tolist() == [-1, 0, 1]
    assert load_region_names(f"{tmp_path}/t.xlsx::regions") == {2: "tumor"}
    with pytest.raises(ck.CestError, match="no sheet 'other', only wide"):
        read_protocol(f"{tmp_path}/t.xlsx::other")


def test_tables_as_spreadsheets_also_save_them(cli, tmp_path):
    for name, separator in (("t.csv", ","), ("t.txt", "\t")):
        (tmp_path / name).write_text(as_text(BY_COLUMNS, separator), encoding="utf-8")
    assert cli("info t.txt").replace("t.txt", "t.csv") == cli("info t.csv")
    (tmp_path / "t.xls").write_bytes(b"\xd0\xcf\x11\xe0")
    for line in ("info t.xls", "info t.csv --offsets t.xls"):
        assert "save it as .xlsx or CSV" in cli(line, fails=True)

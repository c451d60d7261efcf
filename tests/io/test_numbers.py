import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cestkit as ck
from cestkit.io.cells import read_cells
from cestkit.io.lists import parse_numbers
from cestkit.io.protocol_files import read_protocol
from cestkit.io.pulseq.frames import parse_pulseq
from cestkit.io.sidecar import read_sidecar
from cestkit.jobs.settings import job_settings

NEARLY_VALID = st.lists(
    st.sampled_from(
        [*"0123456789-+.,;:e \t\n\"'[]=#−", "ppm", "Hz", "offset", "1.5", "-3", "\r\n", "nan", "1e999", "\0"]
    ),
    max_size=40,
).map("".join)
TEXT = st.one_of(NEARLY_VALID, st.text(max_size=60))


@pytest.mark.parametrize(
    "text",
    [
        "-300\n-1.5\n0\n1.5\n3\n",
        "\ufeff-300\r\n-1.5\r\n0\r\n1.5\r\n3\r\n\r\n",
        "-300\r-1.5\r0\r1.5\r3",
        "-300,-1.5,0,1.5,3",
        "-300, -1.5, 0, 1.5, 3,",
        "-300;-1,5;0;1,5;3",
        "-300\t-1,5\t0\t1,5\t3",
        "-300,0\n-1,5\n0,0\n1,5\n3,0",
        "−300 −1.5 0 +1.5 3e0",
        "Protocol 7, made 2024\n\nOFFSETS (PPM)\n-300\n\n-1.5\n0\n1.5\n3",
        "# 5 offsets\n-300 % M0\n-1.5:1.5:3",
        "offsets = [-300, -1.5 : 1.5 : 3];",
        "offset_ppm,-300,-1.5,0,1.5,3",
        '"offset"\n"-300"\n"-1,5"\n"0"\n"1,5"\n"3"',
        "-300 ppm\n-1.5 ppm\n0 ppm\n1.5 ppm\n3 ppm",
        "frame,offset\n1,-300\n2,-1.5\n3,0\n4,1.5\n5,3",
        ",offset\n0,-300\n1,-1.5\n2,0\n3,1.5\n4,3",
        "B1;Offset [ppm]\n0,6;-300\n0,6;-1,5\n0,6;0\n0,6;1,5\n0,6;3\n;",
        "offset,remark\n-300,M0\n-1.5,ok\n0,\n1.5,ok\n3,ok",
        "-300;;\n-1.5;;\n0;;\n1.5;;\n3;;\n;;",
        "-300 -1.5 0\n1.5 3",
        "w = [\n-300, -1.5, ...\n0, 1.5, ...\n3]';",
        "3 T protocol\nExported 2024-05-03\nScan 7\n-300\n-1.5\n0\n1.5\n3",
        '-300,"-1,5",0,"1,5",3',
        "-300, -1,5, 0, 1,5, 3",
        "1 -300\n2 -1.5\n3 0\n4 1.5\n5 3",
        "B0 (ppm),offset (Hz),offset (ppm)\n0.1,-900,-300\n0,-4.5,-1.5\n0,0,0\n0,4.5,1.5\n0,9,3",
    ],
)
def test_every_spelling_gives_the_same_offsets(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert read_protocol(str(tmp_path / "list.txt")).offsets.tolist() == [-300, -1.5, 0, 1.5, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-1,500\n0\n1,500", "decimals or thousands"),
        ("-1,5\n0.5\n1", "mix decimal commas and points"),
        ("1\n2\n3x\n4", "'3x' .* not a number"),
        ("1\nnan\n3", "not a number"),
        ("5:0.25:-5", "empty or endless"),
        ("0:1e-12:5", "empty or endless"),
        ("a,b\n1.5,2\n2.5,3\n3.5,9", "columns a, b"),
        ("x\n(3.5)\n0\n3.5", "negative"),
        ("n,offset\n1,\n2,0\n3,3.5", "'' in the column offset"),
        ("Offsets, scan one\n-1,5\n0,0\n1,5", "decimals or columns"),
        ("", "no list"),
        ("frame\n1\n2\n3\n4\n5\n6\n7\n8", "only counts"),
        ("1,3\n2,4\n3,5", "decimals or separate"),
        ("-5:5,10", "decimals or separate"),
        ("-1,500.0\n0.0\n1,500.0", "decimals or thousands"),
        ("-1.500,0\n-750,0\n0,0", "may be columns"),
        ("-1 500\n0\n1 500", "may be columns"),
        ("-1 500; 0; 1 500", "not a number"),
        ("-3.5 0.6\n0 0.6\n3.5 0.6", "may be columns"),
        ("Scan, offsets\n-1,5\n0,0\n1,5", "decimals or columns"),
        ("n,offset\n1,-3\n2,0\n3,3,5", "more cells"),
        ("4.5-\n0\n4.5", "negative"),
        ("(4.5) 0 4.5", "negative"),
        ("-3OO\n0\n3", "not a number"),
        ("-300 M0\n0\n3", "not a number"),
        ("-3,,3", "missing"),
        ("-3\n0\n3\nTotal 0", "not a number"),
        ("Offset (kHz)\n-1\n0\n1", "kHz"),
        ("-300 ppm, 0 Hz, 300 Hz", "both ppm and Hz"),
    ],
)
def test_ambiguous_lists_are_refused_with_the_cause(text, message):
    with pytest.raises(ck.CestError, match=message):
        parse_numbers(text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0,5\n1,5\n2,5\n3,5", [0.5, 1.5, 2.5, 3.5]),
        ("0,5;1,5;2,5;3,5", [0.5, 1.5, 2.5, 3.5]),
        ("-1:0.5:1,300", [-1, -0.5, 0, 0.5, 1, 300]),
        ("-1:0,5:1", [-1, -0.5, 0, 0.5, 1]),
        ("-300,0,100,200", [-300, 0, 100, 200]),
        ("-3,3", [-3, 3]),
    ],
)
def test_a_comma_gets_its_one_sensible_reading(text, values):
    assert parse_numbers(text)[0].tolist() == values


def test_ranges_units_and_other_encodings(tmp_path):
    np.testing.assert_allclose(parse_numbers("-5:0.1:5")[0], np.linspace(-5, 5, 101), atol=1e-12)
    assert parse_numbers("Offset [Hz]\n-600\n0\n600")[1] == "hz"
    (tmp_path / "list.txt").write_text("1 2 3", encoding="utf-16")
    with pytest.raises(ck.CestError, match=r"list\.txt is not UTF-8"):
        read_protocol(str(tmp_path / "list.txt"))
    with pytest.raises(ck.CestError, match="does not exist"):
        read_protocol("offsets.txt")


def written(values, style):
    """The values in one of the styles that the manual promises."""
    separator, decimal, minus, frame = style
    items = [repr(value).removesuffix(".0").replace(".", decimal).replace("-", minus, 1) for value in values]
    if frame == "table":
        return "frame;Offset (ppm);remark\n" + "\n".join(f"{i};{item};ok" for i, item in enumerate(items))
    return frame.format(separator.join(items))


STYLES = st.tuples(
    st.sampled_from(["\n", "\r\n", ";", "; ", "\t", " ", ", ", ",", " ppm\n"]),
    st.sampled_from(".,"),
    st.sampled_from("-−"),
    st.sampled_from(["{}", "Scan 7\n\nOffsets\n{}\n", "# comment\n{} % comment", "offsets = [{}];", "table"]),
).filter(lambda style: style[:2] != (",", ","))
VALUES = st.lists(
    st.one_of(st.integers(-9, 9), st.integers(-4000, 4000), st.floats(-400, 400).map(lambda x: round(x, 3))).map(float),
    min_size=3,
    max_size=12,
)


def check_reads_back(values, style):
    """Only decimal commas can leave a doubt, and then the list is refused."""
    try:
        assert parse_numbers(written(values, style))[0].tolist() == values
    except ck.CestError as error:
        assert style[1] == "," and "may mark decimals" in str(error)


@settings(max_examples=500)
@given(VALUES, STYLES)
def test_a_list_in_any_style_reads_back(values, style):
    check_reads_back(values, style)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0123,,;: \n-", "1.5", "300", ",5"]), min_size=5, max_size=16).map("".join), STYLES)
def test_whatever_is_accepted_reads_back_in_any_style(text, style):
    with contextlib.suppress(ck.CestError):
        values = parse_numbers(text)[0].tolist()
        if 3 <= len(values) <= 500:
            check_reads_back(values, style)


@given(TEXT)
def test_any_text_gives_numbers_or_the_products_error(text):
    with contextlib.suppress(ck.CestError):
        assert np.isfinite(parse_numbers(text)[0]).all()
    with contextlib.suppress(ck.CestError):
        assert np.isfinite(read_protocol(text).offsets).all()
    with contextlib.suppress(ck.CestError):
        assert np.isfinite(parse_pulseq(f"[DEFINITIONS]\noffsets_ppm {text}\nTrec {text}\n[BLOCKS]").offsets).all()


@given(st.lists(TEXT, max_size=6).map("\n".join))
def test_any_text_gives_a_table_or_the_products_error(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    with contextlib.suppress(ck.CestError):
        assert len({len(row) for row in read_cells(tmp_path / "table.csv")[""]}) <= 1
        assert ck.load_tables(tmp_path / "table.csv")[0].spectra.data.size


@given(
    st.sampled_from(["offsets_ppm", "m0_frames", "larmor_mhz", "nucleus", "rank", "b1_ut", "preset", "format_version"]),
    TEXT,
    st.booleans(),
)
def test_any_value_gives_a_sidecar_and_settings_or_the_products_error(tmp_path, key, text, listed):
    value = f"[{text}]" if listed else f'"{text}"'
    (tmp_path / "a.json").write_text(f'{{"{key}": {value}}}', encoding="utf-8")
    (tmp_path / "a.toml").write_text(f"{key} = {value}", encoding="utf-8")
    with contextlib.suppress(ck.CestError):
        assert read_sidecar(tmp_path / "a.json").nucleus in (None, "1H", "129Xe")
    with contextlib.suppress(ck.CestError):
        assert all(value > 0 for value in job_settings({}, tmp_path / "a.toml").b1_ut)

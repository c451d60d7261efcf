import numpy as np
import pytest

import cestkit as ck
from cestkit.physics.pool_files import shipped_systems

FILE = """# as Pulseq-CEST has them
water_pool: {f: 1.0, t1: 1.05, t2: 62e-3}
mt_pool: {f: 11.2 / 111, r1: 2, t2: 1e-5, k: 23, dw: -2, lineshape: 'SuperLorentzian'}
cest_pool: {
  'NOE 1': &slow {f: 0.0045, t1: 1.3, t2: 0.005, k: 16, dw: -2.75},  # a comment
  amide: {<<: *slow, dw: 3.5, protons: 2},
}
b0: 7
gamma: 267.5153
b0_inhom: 0.2
rel_b1: 0.9
verbose: False
reset_init_mag: False
scale: 0.5
max_pulse_samples: 300
"""


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "pools.yaml").write_bytes(text.encode())
        return ck.load_spin_system(tmp_path / "pools.yaml")

    return from_text


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.replace("\n", "\r\n"), FILE.replace("t1:", "T1:")])
def test_a_file_of_pulseq_cest(load, text):
    system = load(text)
    assert system.pools == {
        "water": ck.Pool(t1=1.05, t2=0.062),
        "noe_1": ck.Pool(f=0.0045, t1=1.3, t2=0.005, k=16, dw=-2.75),
        "amide": ck.Pool(f=0.0045, t1=1.3, t2=0.005, k=16, dw=3.5, protons=2),
        "mt": ck.Pool(f=11.2 / 111, t1=0.5, t2=1e-5, k=23, dw=-2),
    }
    assert (system.mt_line, system.b0_ppm, system.b1_rel) == ("superlorentzian", 0.2, 0.9)
    assert (system.reset, system.scale, system.mm_per_fraction("amide")) == (False, 0.5, 55_500)
    assert system.larmor_mhz == pytest.approx(298.035, abs=1e-3)


@pytest.mark.parametrize(("text", "reset"), [("1.0", True), ("0.0", False), ("0", False), ("on", True)])
def test_a_switch_may_be_a_number(load, text, reset):
    assert load(FILE.replace("mag: False", f"mag: {text}")).reset is reset


def test_keys_that_are_not_modeled_change_nothing_and_are_named(load, cli):
    more = "description: 'Tubes: three'\ncoil_lead_time: 1e-4\ncoil_hold_time: 3e-5\n"
    plain = load(FILE)
    system = load(FILE.replace("t2: 62e-3", "t2: [62e-3], t2star: 0.05, isochromats: 40") + more)
    assert system == plain and not plain.notes
    said = cli("simulate spectrum --pools pools.yaml --offsets 1,2,3 --b1-ut 1 --saturation-s 1 -o out")
    assert "t2star and isochromats" in said and "coil_lead_time and coil_hold_time" in said


LAUGHS = "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: *a{i}, <<: *a{i}}}\n" for i in range(60))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("t2: 62e-3}", "t2: 62e-3", "line 3 is not valid YAML"),
        ("t1: 1.05, ", "", "The t1 of water_pool is missing"),
        ("t1: 1.05", "t1: 1,05", "'05' is no key of water_pool"),
        ("t1: 1.05", "t1: 1050 ms", "'1050 ms', which is not a number"),
        ("t1: 1.05", "t1: -1", "water_t1 must lie between"),
        ("t1: 1.05", "t1: 1, r1: 1", "either t1 or r1"),
        ("t1: 1.05", "t1: [1, 2]", "line 2 holds a list"),
        ("b0_inhom: 0.2", "b0_inhom: 1,500", "may mark decimals or thousands"),
        ("/ 111", "/ 0", "not a number"),
        ("amide:", "noe_1:", "'noe_1' is given twice"),
        ("amide:", "water:", "'water' is taken"),
        ("rel_b1", "b1_rel", "'b1_rel' is no key of the file"),
        ("SuperLorentzian", "Gaussian", "lineshape must be one of"),
        ("b0: 7", "b0: 300", "check its unit"),
        ("b0: 7", "format_version: 2", "upgrade cestkit"),
        ("b0: 7\n", LAUGHS, "more entries or levels"),
        ("b0: 7\n", "b0: &self {<<: *self}\n", "more entries or levels"),
        (FILE, "", "must hold keys"),
        (FILE, "{a: " * 5000, "cannot be read as YAML|not valid YAML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_file_gets_one_sentence(load, old, new, message):
    assert old in FILE
    with pytest.raises(ck.CestError, match=message) as error:
        load(FILE.replace(old, new))
    assert "pools.yaml" in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("name", shipped_systems())
def test_each_shipped_pool_shows_where_it_resonates(name):
    system = ck.load_spin_system(name, larmor_mhz=300)
    for pool_name, pool in list(system.pools.items())[1:]:
        sequence = ck.block_sequence([pool.dw or 20], 1, 3)
        without, within = ck.bloch_mcconnell(system, sequence, vary={f"{pool_name}_f": [0, pool.f]})[:, 0]
        assert 1e-4 < without - within < 0.6


def test_white_matter_has_more_mt_than_gray_matter():
    gray, white = (ck.load_spin_system(f"{kind}-matter-3t") for kind in ("gray", "white"))
    assert np.less(*(ck.bloch_mcconnell(one, ck.block_sequence([15], 2, 2)) for one in (white, gray))).all()
    with pytest.raises(ck.CestError, match="neither a file nor one of the spin systems arginine, creatine"):
        ck.load_spin_system("grey")


@pytest.mark.parametrize(("text", "value"), [("0,25", 0.25), ("1,500.5", 1500.5), ("1,5 / 3", 0.5)])
def test_a_comma_in_a_value_gets_its_one_reading(load, text, value):
    assert load(FILE.replace("b0_inhom: 0.2", f"b0_inhom: {text}")).b0_ppm == value


def test_a_pool_that_is_made_in_python_may_have_capitals():
    pools = {"water": ck.Pool(t1=2, t2=0.1), "PCr": ck.Pool(t1=1, t2=0.1, f=1e-3, k=100, dw=2.6)}
    system, sequence = ck.SpinSystem(pools=pools, larmor_mhz=300), ck.block_sequence([2.6], 1, 3)
    faster = system.with_values(pcr_k=300)
    assert faster.pools["PCr"].k == 300
    varied = ck.bloch_mcconnell(system, sequence, vary={"PCr_k": [300]})
    np.testing.assert_array_equal(varied[0], ck.bloch_mcconnell(faster, sequence))

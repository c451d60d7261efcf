"""Spin systems from Pulseq-CEST's YAML files, and the ones that come with cestkit."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.errors import CestError
from cestkit.io.spin_system import Entries, arithmetic, read_entries
from cestkit.io.text import blaming
from cestkit.physics.options import SpinOptions
from cestkit.physics.spin_system import MT, WATER, LineShape, Pool, SpinSystem

SHIPPED = Path(__file__).with_name("systems")
_NUMBERS = {"b0_inhom": "b0_ppm", "rel_b1": "b1_rel", "scale": "scale", "water_protons_mm": "water_protons_mm"}
_SWITCHES = {"reset_init_mag": "reset", "hyperpolarized": "hyperpolarized", "dephased": "dephased"}
_WITHOUT_EFFECT = (
    *("verbose", "max_pulse_samples", "par_calc"),
    *("description", "num_workers", "yaml_fn", "seq_fn", "dict_fn"),  # of open-py-cest-mrf
)
_COIL_TIMES, _ISOCHROMATS = ("coil_lead_time", "coil_hold_time"), ("t2star", "isochromats")
_OLDER_NAMES = {"cest_pools": "cest_pool", "b0_inhomogeneity": "b0_inhom"}
_KEYS = ("water_pool", "cest_pool", "mt_pool", "b0", "gamma", *_NUMBERS, *_SWITCHES, *_COIL_TIMES, *_WITHOUT_EFFECT)
_RELAXATION_KEYS = ("t1", "t2", "r1", "r2")
_SOLUTE_KEYS: tuple[str, ...] = ("f", "k", "dw", *_RELAXATION_KEYS, "protons")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def shipped_systems() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_spin_system(source: str | Path, *, larmor_mhz: float | None = None) -> SpinSystem:
    """Read a spin system.

    Parameters
    ----------
    source : a YAML file as Pulseq-CEST has them, or the name of a system that comes with cestkit, such as "creatine".
    larmor_mhz : the scanner's frequency, in place of the file's field strength.

    Examples
    --------
    >>> system = ck.load_spin_system("creatine", larmor_mhz=300)
    """
    path = Path(source).expanduser()
    if not path.is_file():
        if str(source).lower() not in shipped_systems():
            raise CestError(f"{source} is neither a file nor one of the spin systems {', '.join(shipped_systems())}.")
        path = SHIPPED / f"{str(source).lower()}.yaml"
    with blaming(path):
        system = _system(read_entries(path))
    return system if larmor_mhz is None else replace(system, larmor_mhz=larmor_mhz)


def chosen_system(options: SpinOptions) -> SpinSystem:
    """The system that a command's options name, with their `pool_values`."""
    if options.pools is None:
        raise CestError(f"Give `pools`: a YAML file, or one of {', '.join(shipped_systems())}.")
    return load_spin_system(options.pools).with_values(**typed_values(options))


def typed_values(options: SpinOptions) -> dict[str, float]:
    values = {}
    for entry in options.pool_values:
        name, _, text = entry.partition("=")
        value = arithmetic(text)
        if value is None:
            raise CestError(f"'{entry[:60]}' in `pool_values` must be a name and a number, as in water_t1=2.85.")
        values[name.strip().lower()] = value
    return values


def _system(entries: Entries) -> SpinSystem:
    entries = {_OLDER_NAMES.get(key, key): value for key, value in entries.items()}
    _check_keys(entries, _KEYS, "the file")
    settings: dict[str, Any] = {name: _number(entries, key) for key, name in _NUMBERS.items() if key in entries}
    settings |= {name: _switch(entries, key) for key, name in _SWITCHES.items() if key in entries}
    hz_per_ut = abs(_number(entries, "gamma")) / (2 * math.pi) if "gamma" in entries else PROTON_MHZ_PER_T
    if "b0" in entries:
        settings["larmor_mhz"] = _number(entries, "b0") * hz_per_ut
    if semisolid := _section(entries, "mt_pool"):
        lines = {line: line for line in get_args(LineShape)}
        settings["mt_line"] = _choice(semisolid, "lineshape", lines)
    return SpinSystem(pools=_pools(entries), hz_per_ut=hz_per_ut, notes=_not_modeled(entries), **settings)


def _not_modeled(entries: Entries) -> tuple[str, ...]:
    groups = (
        (_ISOCHROMATS, _section(entries, "water_pool"), "water is simulated at one frequency, with its T2"),
        (_COIL_TIMES, entries, "only the delays of the sequence itself are played"),
    )
    return tuple(
        f"Not modeled, though the pools give it: {' and '.join(given)}. Instead, {instead}."
        for keys, section, instead in groups
        if (given := [key for key in keys if key in section])
    )


def _pools(entries: Entries) -> dict[str, Pool]:
    water, solutes = _section(entries, "water_pool"), _section(entries, "cest_pool")
    if not water:
        raise CestError("It has no water_pool.")
    _check_keys(water, ("f", *_RELAXATION_KEYS, *_ISOCHROMATS), "water_pool")
    water_f = _number(water, "f", "water_pool") if "f" in water else 1.0
    if water_f <= 0:
        raise CestError(f"The f of water_pool must be above 0, not {water_f:g}.")
    pools = {WATER: Pool(t1=_time(water, 1, "water_pool"), t2=_time(water, 2, "water_pool"))}
    sections = [(name, _section(solutes, name), _SOLUTE_KEYS) for name in solutes]
    if semisolid := _section(entries, "mt_pool"):
        sections.append((MT, semisolid, (*_SOLUTE_KEYS, "lineshape")))
    for given_name, section, keys in sections:
        name = re.sub(r"\W", "_", given_name)  # it becomes part of file names
        if name in pools or not name:
            raise CestError(f"Each pool needs a name of its own, and '{given_name}' is taken.")
        _check_keys(section, keys, name)
        pools[name] = Pool(
            t1=_time(section, 1, name),
            t2=_time(section, 2, name),
            f=_number(section, "f", name) / water_f,
            k=_number(section, "k", name),
            dw=_number(section, "dw", name),
            protons=_number(section, "protons", name) if "protons" in section else None,
        )
    return pools


def _section(entries: Entries, key: str) -> Entries:
    section = entries.get(key) or {}
    if isinstance(section, str):
        raise CestError(f"Its {key} is '{section[:40]}', where a pool with keys such as t1 and t2 is needed.")
    return section


def _check_keys(entries: Entries, allowed: tuple[str, ...], place: str) -> None:
    for key in entries:
        if key not in allowed:
            raise CestError(f"'{key[:40]}' is no key of {place}, which may have {', '.join(allowed)}.")


def _number(entries: Entries, key: str, place: str = "the file") -> float:
    if key not in entries:
        raise CestError(f"The {key} of {place} is missing.")
    value = arithmetic(str(entries[key]))
    if value is None:
        raise CestError(f"The {key} of {place} is '{str(entries[key])[:40]}', which is not a number.")
    return value


def _time(entries: Entries, number: int, place: str) -> float:
    """T1 or T2, which a file may also give as its rate."""
    time, rate = f"t{number}", f"r{number}"
    if rate not in entries:
        return _number(entries, time, place)
    if time in entries or _number(entries, rate, place) <= 0:
        raise CestError(f"{place} needs either {time} or {rate}, above 0.")
    return 1 / _number(entries, rate, place)


def _switch(entries: Entries, key: str) -> bool:
    """A word, or a number: MATLAB writes true as 1.0."""
    number = arithmetic(str(entries[key]))
    return _choice(entries, key, _TRUTH) if number is None else number != 0


def _choice(entries: Entries, key: str, meanings: dict[str, Any]) -> Any:
    word = re.sub(r"[\s_-]", "", str(entries.get(key, "")).lower())
    if word not in meanings:
        raise CestError(f"Its {key} must be one of {', '.join(meanings)}, not '{str(entries.get(key, ''))[:40]}'.")
    return meanings[word]

"""From one level's spectra to its B0 map, fit and contrasts."""

from dataclasses import replace

import numpy as np

from cestkit.contrasts.asymmetry import mtr_asym
from cestkit.contrasts.hypercest import analyze_agents
from cestkit.contrasts.pools import arex, mtr_ld, mtr_rex
from cestkit.corrections.b0 import correct_b0, with_b0
from cestkit.data.casorati import from_casorati, some_rows, to_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.lorentzian import fit_lorentzian
from cestkit.fitting.pools import WATER, LorentzianModel, default_model, load_model
from cestkit.fitting.result import LorentzianFit
from cestkit.fitting.support import protocol_problem, unsuited_pools, water_dip_problem
from cestkit.fitting.water_line import fit_water_line
from cestkit.pipeline.log import Log, Step
from cestkit.pipeline.results import Level
from cestkit.pipeline.settings import Settings


def shifted(z: ZSpectra, mask: np.ndarray, given: np.ndarray | None, settings: Settings, log: Log) -> ZSpectra:
    """`z` with its B0 shift pending, if there is one to be had."""
    with log.step("B0 correction") as step:
        if not settings.b0_correction:
            raise UnsupportedError("It was switched off.")
        if given is None:
            if z.nucleus != "1H":
                raise UnsupportedError("Xenon has no water line to take B0 from.")
            # Until it is found, a dip that the offsets sample counts as missing.
            step.facts["dip_missing"] = water_dip_problem(z.offsets_ppm) is None
            z = with_b0(z, fit_water_line(z, mask=mask))
            step.facts["dip_missing"] = False
            step.facts["source"] = "water line"
            step.note("B0 is from the water line.")
        else:
            z = with_b0(z, given)
            step.facts["source"] = "map"
            step.note("B0 is from the given map or calibration scan.")
            z = _compared_with_water_line(z, mask, step)
    return z


def _compared_with_water_line(z: ZSpectra, mask: np.ndarray, step: Step) -> ZSpectra:
    """The scan's own water line checks a given map, and fills its gaps."""
    try:
        own = fit_water_line(z, mask=mask)
    except UnsupportedError:
        return z
    given = np.asarray(z.b0_ppm)
    both = np.isfinite(own + given)
    if both.any():
        step.facts["from_water_line_ppm"] = float(np.median(abs(own - given)[both]))
        step.facts["sign_seems_flipped"] = bool(
            np.median(abs(own + given)[both]) < step.facts["from_water_line_ppm"] / 2
        )
    if gaps := int((np.isnan(given) & np.isfinite(own)).sum()):
        step.note(f"In {gaps} voxel(s) that the map does not cover, B0 is from the water line.")
    return replace(z, b0_ppm=np.where(np.isnan(given), own, given))


def corrected(z: ZSpectra, mask: np.ndarray) -> ZSpectra:
    """Any pending shift applied, and NaN outside the mask."""
    return (
        replace(z, data=from_casorati(to_casorati(z.data, mask), mask))
        if z.b0_ppm is None
        else correct_b0(z, mask=mask)
    )


def analyzed(
    name: str, measured: ZSpectra, z: ZSpectra, mask: np.ndarray, t1_s: np.ndarray | None, settings: Settings, log: Log
) -> Level:
    """The level of the denoised spectra `z`."""
    level = Level(name, measured, corrected(z, mask), {} if measured.b0_ppm is None else {"b0": measured.b0_ppm})
    if z.nucleus != "1H":
        with log.step("agents") as step:
            found = analyze_agents(level.z, agents_ppm=settings.agents_ppm, band_ppm=settings.band_ppm, mask=mask)
            step.facts["centers_ppm"] = [agent.center_ppm for agent in found.agents]
            listed = ", ".join(f"{agent.center_ppm:.2f}" for agent in found.agents)
            step.note(f"The agents {'were given' if settings.agents_ppm else 'were found'} at {listed} ppm.")
            level = replace(level, maps=level.maps | found.maps, agents=found)
        return level
    if offsets_in_doubt(log):
        return level
    with log.step("MTRasym"):
        level.maps["mtr_asym"] = mtr_asym(z, settings.asym_ppm, mask=mask)
    with log.step("Lorentzian fit") as step:
        model = chosen_model(z, settings, step)
        fit = fit_lorentzian(z, model=model, mask=mask, progress=log.progress)
        withheld = unsuited_pools(fit_lorentzian(_mean_spectrum(level.z, mask), model=model))
        for pool, reason in withheld.items():
            where = f" at {name}" if name else ""
            step.note(f"The {pool} maps{where} are withheld: in the mean spectrum {reason}. Try another --model.")
        step.facts.setdefault("withheld", {}).update(withheld)
        level = replace(
            level, maps=level.maps | pool_maps(fit, z, withheld, t1_s, settings), fit=fit, withheld=withheld
        )
    return level


def offsets_in_doubt(log: Log) -> bool:
    """Spectra without the dip that their offsets promise are most likely mislabeled, and get no contrasts."""
    missing = bool(log.steps["B0 correction"].facts.get("dip_missing"))
    for name in ("MTRasym", "Lorentzian fit") if missing else ():
        log.leave_out(name, "Without the water dip the offsets are in doubt; --no-b0-correction goes on regardless.")
    return missing


def chosen_model(z: ZSpectra, settings: Settings, step: Step) -> LorentzianModel:
    """A model that the user names is fitted wherever that is possible; the default only where it is supported."""
    model = load_model(settings.model or default_model(z.larmor_mhz))
    problem = protocol_problem(model, z.offsets_ppm)
    if problem and (settings.model is None or (WATER in model.pools and water_dip_problem(z.offsets_ppm))):
        raise UnsupportedError(f"{problem} So there are no pool maps; --model takes a model that suits the protocol.")
    step.facts |= {"model": model.name, "pools": list(model.pools), "two_stages": model.second_stage is not None}
    if settings.model is None and z.larmor_mhz is None:
        step.note(f"The frequency is unknown, so the model is {model.name}; below 200 MHz, give --larmor-mhz.")
    else:
        step.note(f"The model is {model.name}.", *filter(None, [problem]))
    return model


def _mean_spectrum(z: ZSpectra, mask: np.ndarray) -> ZSpectra:
    rows = some_rows(z.data, mask & np.isfinite(z.data[..., 0]), 20_000)
    low, high = np.percentile(rows, [0.5, 99.5], axis=0)  # a few wild voxels must not decide for all
    return ZSpectra(rows.clip(low, high).mean(0)[None, None, None], z.offsets_ppm, **z.acquisition)


def pool_maps(
    fit: LorentzianFit, z: ZSpectra, withheld: dict[str, str], t1_s: np.ndarray | None, settings: Settings
) -> dict[str, np.ndarray]:
    measured = z if settings.z_lab == "measured" else None
    pools = [pool for pool in fit.model.solutes if pool not in withheld]
    maps = {f"mtr_ld_{pool}": mtr_ld(fit, pool, measured=measured) for pool in pools}
    maps |= {f"mtr_rex_{pool}": mtr_rex(fit, pool, measured=measured) for pool in pools}
    if t1_s is not None:
        maps |= {f"arex_{pool}": arex(fit, pool, t1_s, measured=measured) for pool in pools}
    return maps

"""Twins of a measured spectrum: simulated tissues that would give it, and whose pools are known.

Each twin is fitted to the spectrum from its own random guess at the tissue. So the twins agree on what the spectrum
shows, and differ in what it leaves open.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cestkit.data.acquisition import PROTON_MHZ_PER_T, Acquisition
from cestkit.fitting import twin_model as model
from cestkit.numerics.least_squares import Problem, evaluate

_MISFIT = 0.0015
"""How closely in Z a twin must match. Errors of this size are in any scan, and in the model."""
_BLUR_PPM = 0.03
"""An uneven B0 and interpolation move a spectrum by about this much, so its steep parts count less."""
_SAME_POOL_PPM, _SAME_POOL_WIDTHS = 0.35, 6
BROAD_PPM = 5.0
"""From this half-width on, a line is a background."""
_TYPICAL_T1_S, _MT_HALF_WIDTH_HZ = 1.5, 5500
_MOST_DEVIATIONS = 6
_MOST_CUSP = 1.1  # a super-Lorentzian line has 0.9
_ABSENT = -40.0  # as a logarithm
_AMOUNT_SPREAD, _WIDTH_SPREAD, _VARIETY = 1.2, 0.6, 0.15
"""Standard deviations of logarithms: of the guesses, and from voxel to voxel of the amounts, T1 / T2 and the power."""


@dataclass(frozen=True)
class Guess:
    """What is known of a pool beforehand.

    Attributes
    ----------
    center_ppm, leeway_ppm : where it is, and the standard deviation of that.
    half_width_ppm, amount : typical values, at low power and as f k T1.
    broadening : the least and the most of 1 + R2 / k, which is how much more than a sharp line it widens with B1.
    amount_spread : the standard deviation of the amount's logarithm.
    model_error : by how much the twins may all be wrong about its effect on Z, as they only sketch the MT line's cusp.
    """

    center_ppm: float
    half_width_ppm: float
    amount: float = 0.1
    leeway_ppm: float = 0.1
    broadening: tuple[float, float] = (1, 5)
    amount_spread: float = _AMOUNT_SPREAD
    model_error: float = 0.0

    @property
    def is_broad(self) -> bool:
        return self.half_width_ppm >= BROAD_PPM


MT = 0
"""Its index among the pools of any twin."""
_TISSUE = {
    "MT": Guess(-1.5, 25, 3, 1.0, (700, 2500), model_error=0.02),
    "amide": Guess(3.5, 0.3, 0.15, broadening=(1.5, 8)),
    "guanidinium": Guess(2.0, 0.6, 0.4, broadening=(1, 1.2)),
    "fast amine": Guess(2.8, 2.5, 0.3, 0.2, (1, 1.05)),
    "hydroxyl": Guess(1.0, 1.0, 0.1, 0.15, (1, 1.1)),
    "NOE": Guess(-3.5, 1.5, 0.4, 0.2, (15, 150), model_error=0.01),
    "NOE near water": Guess(-1.6, 0.4, 0.02, broadening=(2, 20)),
}
_IN_SOME_TISSUE = {
    "phosphocreatine": Guess(2.55, 0.2, 0.015, 0.05, (1, 1.5), amount_spread=1.8),
    "an agent beyond amide": Guess(4.8, 0.6, 0.015, 0.4, (1, 1.2), amount_spread=1.8),
}
"""From none to much, so a twin keeps as much as its spectrum shows. Their neighbors would otherwise take them up."""


@dataclass(frozen=True, eq=False, repr=False)
class Twins:
    """Simulated tissues, in sets of equally many.

    Attributes
    ----------
    parameters, known : (set, twin, ...), as `twin_model` takes them.
    guesses : their pools.
    """

    parameters: np.ndarray
    known: np.ndarray
    guesses: Sequence[Guess]

    @property
    def nutation_ppm(self) -> np.ndarray:
        """(set,): the strength of the saturation, below which no line's half-width can be."""
        return np.exp(self.parameters[..., model.LOG_POWER].mean(1) / 2)

    @cached_property
    def half_widths_ppm(self) -> np.ndarray:
        """(set, pool): the typical half-width of each line at this power."""
        own = np.exp(self.parameters[..., model.FIRST_POOL + model.LOG_SQUARED_WIDTH :: model.PER_POOL])
        by_power = self.known[..., ::2] * np.exp(self.parameters[..., [model.LOG_POWER]])
        return np.sqrt(np.median(own + by_power, 1))

    def z(self, offsets_ppm: np.ndarray) -> np.ndarray:
        """(set, twin, offset)."""
        rows, known = (values.reshape(-1, values.shape[-1]) for values in (self.parameters, self.known))
        curves = evaluate(model.with_priors, np.r_[offsets_ppm, np.zeros(rows.shape[1])], rows, known=known)
        return curves[:, : len(offsets_ppm)].reshape(*self.parameters.shape[:2], -1)

    def effect(self, pool: int, offset_ppm: float) -> np.ndarray:
        """(set, twin): by how much the pool lowers Z at this offset from water.

        A broad pool is the background by which the others are diluted, so its effect is taken without them.
        """
        at = np.array([offset_ppm])
        present = self._with([model.WATER_CENTER], 0)
        if self.guesses[pool].is_broad:
            narrow = [_amount(other) for other, guess in enumerate(self.guesses) if not guess.is_broad]
            present = present._with([*narrow, model.LOG_T1_OVER_T2], _ABSENT)
        return (present._with([_amount(pool)], _ABSENT).z(at) - present.z(at))[..., 0]

    def halved(self, pool: int) -> "Twins":
        """With half the amount of one pool."""
        return self._with([_amount(pool)], self.parameters[..., [_amount(pool)]] - np.log(2))

    def varied(self, b0_error_ppm: float = 0.0) -> "Twins":
        """With the amounts, T2, B1 and B0 of each twin changed at random, as from voxel to voxel."""
        places = [model.LOG_POWER, model.LOG_T1_OVER_T2, *map(_amount, range(len(self.guesses))), model.WATER_CENTER]
        spreads = np.r_[np.full(len(places) - 1, _VARIETY), b0_error_ppm]
        changes = spreads * deviates(self.parameters.shape[1], len(places), seed=1)
        return self._with(places, self.parameters[..., places] + changes)

    def _with(self, places: list[int], values: np.ndarray | float) -> "Twins":
        parameters = self.parameters.copy()
        parameters[..., places] = values
        return replace(self, parameters=parameters)


def twins_of(
    spectra: np.ndarray, offsets_ppm: np.ndarray, shifts_ppm: np.ndarray, guesses: Sequence[Guess], scan: Acquisition
) -> Twins:
    """Fit a twin to each spectrum.

    Parameters
    ----------
    spectra : (set, twin, offset) Z with little noise. Each set gets the same guesses, a different one for each twin.
    offsets_ppm : (offset,) distinct and ascending.
    shifts_ppm : (set, twin) where water sits on them.
    guesses : the pools, from `with_tissue`.
    scan : B1, frequency and saturation time, as far as they are known. Otherwise the water line shows the power.
    """
    sets, count, _ = spectra.shape
    guesses = list(guesses)
    if scan.larmor_mhz:
        guesses[MT] = replace(guesses[MT], half_width_ppm=max(_MT_HALF_WIDTH_HZ / scan.larmor_mhz, BROAD_PPM))
    typical, spread = _priors(guesses, scan)
    lower, upper = typical - _MOST_DEVIATIONS * spread, typical + _MOST_DEVIATIONS * spread
    lower[[model.FLUID, model.CUSP]], upper[model.CUSP] = 0, _MOST_CUSP

    guessed = np.broadcast_to(typical + spread * deviates(count, len(typical), seed=0), (sets, count, len(typical)))
    tolerance = np.hypot(_MISFIT, _BLUR_PPM * np.gradient(spectra, offsets_ppm, axis=-1))
    targets = np.concatenate([spectra + tolerance * deviates(count, len(offsets_ppm), seed=2), guessed], -1)
    weights = _MISFIT / np.concatenate([tolerance, np.broadcast_to(spread, guessed.shape)], -1)
    known = np.tile(_line_shapes(guesses, count), (sets, 1))

    points, rows = np.r_[offsets_ppm, np.zeros(len(typical))], (sets * count, -1)
    problem = Problem(
        model.with_priors, points, lower, upper, (), shifts_ppm.ravel(), weights.reshape(rows), known, rows_per_task=32
    )
    found = problem.solve(targets.reshape(rows), typical).parameters
    found[:, model.WATER_CENTER] += shifts_ppm.ravel()
    return Twins(found.reshape(sets, count, -1), known.reshape(sets, count, -1), guesses)


def deviates(twins: int, columns: int, seed: int) -> np.ndarray:
    """(twin, column): fixed normal deviates. Neighbors have opposite signs, so that few of them stand for many."""
    half = np.random.default_rng(seed).standard_normal((columns, twins // 2)).T
    half /= np.sqrt(np.square(half).mean(0))
    return np.stack([half, -half], 1).reshape(twins, columns)


def _line_shapes(guesses: Sequence[Guess], count: int) -> np.ndarray:
    """(twin, 2 pool): g and p of each pool, which one spectrum cannot show."""
    shares, pulls = np.random.default_rng(3).random((2, count, len(guesses)))
    least, most = np.log([guess.broadening for guess in guesses]).T
    return np.stack([np.exp(least + (most - least) * shares), pulls], -1).reshape(count, -1)


def with_tissue(pools: Mapping[str, Guess]) -> tuple[list[Guess], dict[str, int]]:
    """The pools of living tissue and these, and the index of each of these. One that tissue has too is that pool.

    The pools of only some tissues come last, unless they are among these, which says that they are to be expected.
    """
    guesses, places = list(_TISSUE.values()), dict[str, int]()
    for name, pool in pools.items():
        same = [index for index, own in enumerate(_TISSUE.values()) if _are_alike(pool, own)]
        if same and same[0] not in places.values():
            places[name] = same[0]
        else:
            places[name] = len(guesses)
            guesses.append(pool)
    named_ppm = np.array([pool.center_ppm for pool in guesses[len(_TISSUE) :]])
    for rare in _IN_SOME_TISSUE.values():
        if (abs(named_ppm - rare.center_ppm) > max(_SAME_POOL_PPM, 2 * rare.leeway_ppm)).all():
            guesses.append(rare)
    return guesses, places


def _are_alike(pool: Guess, own: Guess) -> bool:
    if own.is_broad or pool.is_broad:
        return own.is_broad and pool.is_broad and abs(pool.center_ppm - own.center_ppm) <= BROAD_PPM
    is_near = abs(pool.center_ppm - own.center_ppm) <= _SAME_POOL_PPM
    return is_near and own.half_width_ppm <= _SAME_POOL_WIDTHS * pool.half_width_ppm


def _priors(guesses: Sequence[Guess], scan: Acquisition) -> np.ndarray:
    """(2, parameter): the typical values, and their standard deviations."""
    priors = {
        model.BASELINE: (1, 0.015),
        model.FLOOR: (0.02, 0.06),
        model.LOG_TIME: (np.log(1.3), 0.6),
        model.WATER_CENTER: (0, 0.2),
        model.LOG_POWER: (2 * np.log(0.17), 1.5),
        model.LOG_T1_OVER_T2: (np.log(30), 0.7),
        model.FLUID: (0.05, 0.05),
        model.LOG_FLUID_RATE: (np.log(5), 0.7),
        model.CUSP: (0.45, 0.45),
    }
    if scan.saturation_s is not None:
        priors[model.LOG_TIME] = (np.log(np.mean(scan.saturation_s) / _TYPICAL_T1_S), 0.4)
    if scan.b1_ut is not None and scan.larmor_mhz:  # the power of a train of pulses may be far from its nominal B1's
        priors[model.LOG_POWER] = (2 * np.log(PROTON_MHZ_PER_T * np.mean(scan.b1_ut) / scan.larmor_mhz), 0.5)
    rows = [priors[place] for place in range(model.FIRST_POOL)]
    for guess in guesses:
        rows.append((np.log(guess.amount), guess.amount_spread))
        rows.append((2 * np.log(guess.half_width_ppm), 2 * _WIDTH_SPREAD))
        rows.append((guess.center_ppm, guess.leeway_ppm))
    return np.array(rows).T


def _amount(pool: int) -> int:
    return model.FIRST_POOL + model.PER_POOL * pool + model.LOG_AMOUNT

"""Exchange rates, concentrations and any other parameter, by fitting the Bloch-McConnell equations in every voxel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.progress import Progress, silent
from cestkit.data.series import Series, ZSpectra, as_real
from cestkit.fitting.exchange.frames import m0_readouts, readouts_in_order
from cestkit.fitting.exchange.model import UNITY, Comparison, exchange, model_constants
from cestkit.fitting.exchange.parameters import Free, FreeParameters, known_map
from cestkit.fitting.exchange.search import curves_of, solve
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels
from cestkit.numerics.least_squares import Problem
from cestkit.numerics.regrid import takes_volumes
from cestkit.physics.options import Signal
from cestkit.physics.program import compile_program
from cestkit.physics.sequence import PulseSequence
from cestkit.physics.simulate import tuned
from cestkit.physics.spin_system import SpinSystem, within_limits

FACTOR = "factor"
"""The name of the factor on the whole curve, where one is fitted."""
_FACTOR_BOUNDS = (0.5, 1.5)
_ROWS_PER_TASK = 16
_DENOISED_UNDERSHOOT = 0.03


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExchangeFit(VoxelFit):
    """A `VoxelFit` of the free parameters, in the units of the spin system.

    Attributes
    ----------
    system : the spin system, at the frequency that was used. It is `dephased` if the data do not ring as it would.
    free : the free parameters, with their bounds.
    units : (row,) the data's value for 1 in the fitted curves.
    frame_count : that of the scan. The fit has one more point if M0 was noisy.
    """

    system: SpinSystem
    free: FreeParameters
    units: np.ndarray
    frame_count: int

    def concentration_mm(self, pool: str) -> tuple[np.ndarray, np.ndarray]:
        """The concentration (x, y, z) of the molecules of a pool whose `f` was free, and its standard error."""
        own_name = self.system.named(f"{pool}_f")
        fitted = [name for name in self.free.names if self.system.named(name) == own_name]
        mm = self.system.mm_per_fraction(own_name.removesuffix("_f"))
        if mm is None or not fitted:
            raise CestError(f"A concentration needs {own_name} in `free`, and the pool's protons in the spin system.")
        return self.maps[fitted[0]] * mm, self.errors[fitted[0]] * mm

    def curves(self) -> np.ndarray:
        """(x, y, z, frame): the fitted signal, in the units of the data."""
        problem, fitted = self.stages[0].problem, self.stages[0].solution.parameters.astype(float)
        shapes = curves_of(problem, fitted, np.asarray(problem.known))[:, : self.frame_count]
        factor = fitted[:, -1] if FACTOR in self.names else 1
        return self.image((shapes * (factor * self.units)[:, None]).astype(np.float32))


@takes_volumes
def fit_exchange(
    scan: ZSpectra | Series,
    system: SpinSystem,
    sequence: PulseSequence,
    *,
    free: Free,
    known: Mapping[str, ArrayLike] | None = None,
    mask: ArrayLike | None = None,
    signal: Signal = "longitudinal",
    noisy_m0: bool = False,
    readouts: ArrayLike | None = None,
    progress: Progress = silent,
) -> ExchangeFit:
    """Fit the simulated readouts of a sequence to each voxel's frames, by bounded least squares.

    Parameters
    ----------
    scan : `ZSpectra` are matched with the signal over that of the sequence's M0 readouts, if it has any. A `Series`
        is matched up to a factor, as in fingerprinting. Data with no value below zero are taken for magnitudes.
    system : gives every value that is neither free nor known. The scan's frequency, if it has one, replaces its own.
    sequence : has a readout for each frame, in the same order. The scan may lack its M0 readouts.
    free : bounds by parameter, such as ``{"amine_k": (10, 2e4)}``. A list of names, or None for bounds, gives wide
        ones around the system's values.
    known : numbers or maps (x, y, z) by parameter, such as `water_t1`, `b0_ppm` and `b1_rel`. Voxels where one is NaN
        or impossible fail. A pending B0 shift counts as a known `b0_ppm`; a free one is added to it.
    mask : (x, y, z); by default every voxel.
    signal : "longitudinal" for Mz, or "transverse" for |Mxy|, where the sequence plays its own excitation.
    noisy_m0 : whether the M0 that `ZSpectra` were divided by is as noisy as a frame. Its true value is then fitted too.
    readouts : (frame,) the readout of each frame, if they are not in order.
    progress : called with the share that is done.

    Returns
    -------
    `maps` and `errors` (x, y, z) by the names in `free`, and the `residual` and `status`.

    Examples
    --------
    >>> system, sequence = ck.load_spin_system("creatine", larmor_mhz=300), ck.block_sequence(np.arange(-4, 5), 2, 3)
    >>> tube = ck.ZSpectra(ck.bloch_mcconnell(system, sequence).reshape(1, 1, -1), np.arange(-4, 5))
    >>> rate = ck.fit_exchange(tube, system, sequence, free={"creatine_k": (10, 2e4)}).maps["creatine_k"]
    """
    if not isinstance(scan, ZSpectra | Series):
        raise CestError(f"An exchange fit needs ZSpectra or a Series, not {type(scan).__name__}.")
    system = tuned(system, sequence, scan.larmor_mhz)
    parameters = FreeParameters.of(system, free)
    given = _known(scan, system, parameters, known or {})
    voxels = _voxels(scan, mask, given)
    data = as_real(voxels.rows(scan.data))
    comparison = _comparison(scan, system, sequence, readouts, noisy_m0, _are_magnitudes(data, scan.denoised))

    names, lower, upper = parameters.names, parameters.lower, parameters.upper
    units = np.ones(len(data), np.float32)
    if comparison.unit_rms:
        units = np.sqrt(np.square(data, dtype=float).mean(1)).astype(np.float32)
        data = data / units[:, None]
    elif noisy_m0:
        data = np.column_stack([data, units])
    if comparison.unit_rms or noisy_m0:
        names, lower, upper = [*names, FACTOR], np.r_[lower, _FACTOR_BOUNDS[0]], np.r_[upper, _FACTOR_BOUNDS[1]]
    if data.shape[1] <= len(names):
        raise UnsupportedError(f"{scan.data.shape[3]} frames are too few for the parameters in `free`.")

    places = list(zip(map(system.index, parameters.names), parameters.is_log, strict=True))
    by_row = np.column_stack([np.empty((len(data), 0)), *map(voxels.rows, given.values())])

    def problem_of(spins: SpinSystem) -> Problem:
        program, known_places = compile_program(spins, sequence, signal), list(map(spins.index, given))
        constants = model_constants(program, spins.vector, places, known_places, len(sequence), comparison)
        return Problem(
            exchange, comparison.readouts, lower, upper, constants, known=by_row, rows_per_task=_ROWS_PER_TASK
        )

    as_given, dephased = problem_of(system), replace(system, dephased=True)
    noise = None if scan.noise is None else scan.noise / voxels.image(units)
    typical_noise = 0.0 if noise is None else float(np.median(np.nan_to_num(voxels.rows(noise))))
    problem, solution = solve(as_given, problem_of(dephased), data, parameters, typical_noise, progress)
    values, slopes = parameters.values(solution.parameters)
    for column, name in enumerate(map(system.named, parameters.names)):
        if name in given:
            values[:, column] += voxels.rows(given[name])
    return ExchangeFit(
        voxels,
        [Solved(names, problem, solution, values, slopes)],
        noise=noise,
        system=system if problem.constants is as_given.constants else dephased,
        free=parameters,
        units=units,
        frame_count=len(scan.offsets_ppm),
    )


def _known(
    scan: ZSpectra | Series, system: SpinSystem, free: FreeParameters, known: Mapping[str, ArrayLike]
) -> dict[str, np.ndarray]:
    given, free_names = {system.named(name): known[name] for name in known}, set(map(system.named, free.names))
    maps = {name: known_map(name, values, scan.grid, system.hyperpolarized) for name, values in given.items()}
    if both := free_names & set(maps):
        raise CestError(f"{both.pop()} is both free and known.")
    if isinstance(scan, ZSpectra) and scan.b0_ppm is not None:
        maps.setdefault("b0_ppm", scan.b0_ppm)
    return maps


def _voxels(scan: ZSpectra | Series, mask: ArrayLike | None, known: dict[str, np.ndarray]) -> Voxels:
    voxels = Voxels.of(scan, mask)
    for name, values in known.items():
        voxels = voxels.where(within_limits(name, values))
        if not voxels.usable.any():
            raise CestError(f"No voxel to be fitted has a possible value of the known {name}.")
    return voxels


def _are_magnitudes(data: np.ndarray, denoised: bool) -> bool:
    """Denoising can take a magnitude a little below zero."""
    if not denoised:
        return bool((data >= 0).all())
    return bool(np.median(data.min(1) / abs(data).max(1)) > -_DENOISED_UNDERSHOOT)


def _comparison(
    scan: ZSpectra | Series,
    system: SpinSystem,
    sequence: PulseSequence,
    readouts: ArrayLike | None,
    noisy_m0: bool,
    magnitude: bool,
) -> Comparison:
    chosen = readouts_in_order(scan, system, sequence) if readouts is None else np.asarray(readouts)
    if chosen.shape != scan.offsets_ppm.shape or not np.isin(chosen, np.arange(len(sequence))).all():
        raise CestError(f"`readouts` must name one of the {len(sequence)} readouts for each frame, counted from 0.")
    if isinstance(scan, Series):
        return Comparison(chosen, (), magnitude, unit_rms=True)
    if noisy_m0:
        chosen = np.r_[chosen, UNITY]
    return Comparison(chosen, m0_readouts(scan, system, sequence), magnitude, unit_rms=False)

"""Exchange rates, concentrations and any other parameter, by fitting the Bloch-McConnell equations in every voxel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.progress import Progress, silent
from cestkit.data.series import Series, ZSpectra, as_real
from cestkit.fitting.exchange.frames import m0_readouts, readouts_in_order
from cestkit.fitting.exchange.model import UNITY, Comparison, Equations
from cestkit.fitting.exchange.parameters import Free, FreeParameters, known_map
from cestkit.fitting.exchange.search import solve
from cestkit.fitting.exchange.surrogate import Part, Surrogate
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels
from cestkit.numerics.least_squares import Solution, evaluate
from cestkit.numerics.regrid import takes_volumes
from cestkit.physics.options import Signal
from cestkit.physics.sequence import PulseSequence
from cestkit.physics.simulate import tuned
from cestkit.physics.spin_system import SpinSystem, within_limits

FACTOR = "factor"
"""The name of the factor on the whole curve, where one is fitted."""
_DENOISED_UNDERSHOOT = 0.03


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _SolvedInParts(Solved):
    """Each row's errors come from the model that it was fitted with."""

    parts: Sequence[Part]

    def standard_errors(self, noise: np.ndarray) -> np.ndarray:
        errors = _joined(self.parts, lambda one: one.problem.standard_errors(one.solution.parameters, noise[one.rows]))
        return errors * abs(self.slopes)

    def covariance(self, noise: np.ndarray, among: Sequence[int]) -> np.ndarray:
        fitted = _joined(
            self.parts, lambda one: one.problem.covariance(one.solution.parameters, noise[one.rows], among)
        )
        slopes = np.asarray(self.slopes)[:, among]
        return fitted * slopes[:, :, None] * slopes[:, None, :]


def _joined(parts: Sequence[Part], of_part: Callable[[Part], np.ndarray]) -> np.ndarray:
    """(row, ...) from what each part gives for its own rows."""
    return np.concatenate([of_part(part) for part in parts])[np.concatenate([part.rows for part in parts]).argsort()]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExchangeFit(VoxelFit):
    """A `VoxelFit` of the free parameters, in the units of the spin system.

    Attributes
    ----------
    system : the spin system, at the frequency that was used. It is `dephased` if the data do not ring as it would.
    free : the free parameters, with their bounds.
    units : (row,) the data's value for 1 in the fitted curves.
    parts : the rows that each of the `surrogates` served, and those that were left to the exact equations.
    frame_count : that of the scan. The fit has one more point if M0 was noisy.
    """

    system: SpinSystem
    free: FreeParameters
    units: np.ndarray
    frame_count: int
    parts: Sequence[Part]
    surrogates: Sequence[Surrogate]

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

        def of_part(part: Part) -> np.ndarray:
            problem = part.problem
            return evaluate(problem.model, problem.x, part.solution.parameters, problem.constants, problem.known)

        return self.image(_joined(self.parts, of_part)[:, : self.frame_count] * self.units[:, None])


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
    divided_by: ArrayLike | None = None,
    surrogates: Sequence[Surrogate] | None = (),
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
        ones around the system's values. The fraction of a pool named like `pcr_2` keeps its ratio to that of `pcr`.
    known : numbers or maps (x, y, z) by parameter, such as `water_t1`, `b0_ppm` and `b1_rel`. Voxels where one is NaN
        or impossible fail. A pending B0 shift counts as a known `b0_ppm`; a free one is added to it.
    mask : (x, y, z); by default every voxel.
    signal : "longitudinal" for Mz, or "transverse" for |Mxy|, where the sequence plays its own excitation.
    noisy_m0 : whether the M0 that `ZSpectra` were divided by is as noisy as a frame. Its true value is then fitted too.
    readouts : (frame,) the readout of each frame, if they are not in order.
    divided_by : (frame,) for spectra that were normalized by a saturated frame, its readout; else -1.
    surrogates : many voxels are fitted with polynomials that are made from exact spectra, and checked against them.
        Give an earlier fit's to reuse them, if only the data differ; or None for the exact equations alone.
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
    comparison = _comparison(
        scan, system, sequence, readouts, divided_by, noisy_m0, _are_magnitudes(data, scan.denoised)
    )

    units = np.ones(len(data), np.float32)
    if comparison.unit_rms:
        units = np.sqrt(np.square(data, dtype=float).mean(1)).astype(np.float32)
        data = data / units[:, None]
    elif noisy_m0:
        data = np.column_stack([data, units])
    names = [*parameters.names, FACTOR] if comparison.has_factor else parameters.names
    if data.shape[1] <= len(names):
        raise UnsupportedError(f"{scan.data.shape[3]} frames are too few for the parameters in `free`.")

    by_row = np.column_stack([np.empty((len(data), 0)), *map(voxels.rows, given.values())])
    equations = Equations(system, sequence, signal, comparison, parameters, tuple(given), by_row)
    noise = None if scan.noise is None else scan.noise / voxels.image(units)
    typical_noise = 0.0 if noise is None else float(np.median(np.nan_to_num(voxels.rows(noise))))
    found = solve(equations, data, typical_noise, surrogates, progress)
    solution = Solution(
        _joined(found.parts, lambda part: part.solution.parameters),
        _joined(found.parts, lambda part: part.solution.cost),
        _joined(found.parts, lambda part: part.solution.converged),
    )
    values, slopes = parameters.values(solution.parameters)
    for column in np.flatnonzero(equations.is_correction):
        values[:, column] += voxels.rows(given[system.named(names[column])])
    return ExchangeFit(
        voxels,
        [_SolvedInParts(names, found.exact.problem, solution, values, slopes, parts=found.parts)],
        noise=noise,
        system=found.exact.system,
        free=parameters,
        units=units,
        frame_count=len(scan.offsets_ppm),
        parts=found.parts,
        surrogates=found.surrogates,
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
    divided_by: ArrayLike | None,
    noisy_m0: bool,
    magnitude: bool,
) -> Comparison:
    chosen = readouts_in_order(scan, system, sequence) if readouts is None else np.asarray(readouts)
    if chosen.shape != scan.offsets_ppm.shape or not np.isin(chosen, np.arange(len(sequence))).all():
        raise CestError(f"`readouts` must name one of the {len(sequence)} readouts for each frame, counted from 0.")
    references = np.full(len(chosen), UNITY) if divided_by is None else np.asarray(divided_by)
    if references.shape != chosen.shape or not np.isin(references, np.arange(UNITY, len(sequence))).all():
        raise CestError(f"`divided_by` must name one of the {len(sequence)} readouts, or -1, for each frame.")
    if isinstance(scan, Series):
        return Comparison(chosen, (), references, magnitude, unit_rms=True)
    if noisy_m0:
        chosen, references = np.r_[chosen, UNITY], np.r_[references, UNITY]
    return Comparison(chosen, m0_readouts(scan, system, sequence), references, magnitude, unit_rms=False)

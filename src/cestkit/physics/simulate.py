"""The Bloch-McConnell simulator."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError
from cestkit.data.progress import Progress, silent
from cestkit.numerics.parallel import chunks, parallel_map
from cestkit.numerics.polynomial import fit_polynomial
from cestkit.numerics.simd import DOUBLE_LANES
from cestkit.physics.options import Signal
from cestkit.physics.playing import play_each
from cestkit.physics.program import compile_program
from cestkit.physics.sequence import PulseSequence
from cestkit.physics.spin_system import SpinSystem, check_values

_TASKS = 64  # enough to keep threads busy and a progress bar moving
_VARIANTS_PER_SAMPLE, _LEAST_SAMPLES, _MOST_SAMPLES = 8, 300, 4500
_OTHER_FIELD = 0.1  # scanners of one nominal field differ by 4 %


def bloch_mcconnell(
    system: SpinSystem,
    sequence: PulseSequence,
    *,
    vary: Mapping[str, ArrayLike] | None = None,
    signal: Signal = "longitudinal",
    progress: Progress = silent,
) -> np.ndarray:
    """Play a sequence on a spin system, and return water's signal at each readout, over its equilibrium.

    Parameters
    ----------
    system : from `load_spin_system`.
    sequence : from `load_sequence` or `block_sequence`.
    vary : equally long lists of values by parameter, such as ``{"amide_k": rates, "b0_ppm": shifts}``.
    signal : "longitudinal" for Mz, or "transverse" for |Mxy|, where the sequence plays its own excitation.
    progress : called with the share that is done.

    Returns
    -------
    (readout,), or with `vary` (variant, readout). M0 readouts are included.

    Examples
    --------
    >>> system, sequence = ck.load_spin_system("creatine", larmor_mhz=300), ck.block_sequence([-1.9, 1.9], 1.5, 3)
    >>> ck.bloch_mcconnell(system, sequence, vary={"creatine_k": [200, 500, 2000]}).shape
    (3, 2)
    """
    program = compile_program(tuned(system, sequence), sequence, signal)
    variants = _variants(system, vary or {})
    tasks = chunks(len(variants), len(variants) // _TASKS + 1)
    parts = parallel_map(lambda rows: play_each(program, variants[rows], len(sequence)), tasks, progress)
    signals = np.concatenate([np.empty((0, len(sequence))), *parts])
    return signals if vary else signals[0]


def approximated(
    system: SpinSystem, sequence: PulseSequence, vary: Mapping[str, np.ndarray], tolerance: float
) -> np.ndarray:
    """`bloch_mcconnell` for very many variants, by a polynomial of some of them where its RMS error is in `tolerance`.

    The system must be reset by each readout. All values but B0 must be positive.
    """
    inputs = np.column_stack([own if name == "b0_ppm" else np.log(own + own.mean()) for name, own in vary.items()])

    def exact(rows: np.ndarray, readouts: np.ndarray) -> np.ndarray:
        return bloch_mcconnell(system, sequence.only(readouts), vary={name: own[rows] for name, own in vary.items()})

    rows, readouts = np.random.default_rng(0).permutation(len(inputs)), np.arange(len(sequence))
    if len(rows) < _VARIANTS_PER_SAMPLE * _LEAST_SAMPLES or not tolerance or not sequence.shapes:
        return bloch_mcconnell(system, sequence, vary=vary)
    some = rows[: min(len(rows) // _VARIANTS_PER_SAMPLE, _MOST_SAMPLES)]
    polynomial = fit_polynomial(inputs[some], exact(some, readouts), tolerance)
    signals, is_rough = polynomial(inputs), polynomial.errors_at(inputs) > tolerance
    # Variants go together by how many readouts they need, since readouts are simulated several at a time.
    order = np.argsort(-is_rough.mean(0), kind="stable")
    needed = np.ceil((is_rough[:, order] * (readouts + 1)).max(1) / DOUBLE_LANES).astype(int) * DOUBLE_LANES
    for count in np.unique(needed[needed > 0]):
        rows, rough = np.flatnonzero(needed == count), np.sort(order[:count])
        signals[np.ix_(rows, rough)] = exact(rows, rough)
    return signals


def tuned(system: SpinSystem, sequence: PulseSequence, scanner_mhz: float | None = None) -> SpinSystem:
    """The system at the frequency of the scanner if that is known, else at its own, else at the sequence's."""
    larmor_mhz = scanner_mhz or system.larmor_mhz or sequence.design_mhz
    if larmor_mhz is None:
        raise CestError("The scanner's frequency is unknown: give `larmor_mhz`, or b0 in the file of the pools.")
    is_other_field = sequence.design_mhz and abs(np.log(np.divide(sequence.design_mhz, larmor_mhz))) > _OTHER_FIELD
    if is_other_field and sequence.events["hz"].any():
        raise CestError(
            f"The sequence plays frequencies meant for {sequence.design_mhz:.4g} MHz, but the spins are at "
            f"{larmor_mhz:.4g} MHz: give pools for its field, or `larmor_mhz`."
        )
    return replace(system, larmor_mhz=larmor_mhz)


def _variants(system: SpinSystem, vary: Mapping[str, ArrayLike]) -> np.ndarray:
    """(variant, value)."""
    columns = {system.named(name): np.atleast_1d(np.asarray(values, float)) for name, values in vary.items()}
    shapes = {column.shape for column in columns.values()}
    count = max((shape[0] for shape in shapes - {(1,)}), default=1)
    if shapes - {(1,), (count,)}:
        found = ", ".join(f"{name} has {column.shape}" for name, column in columns.items())
        raise CestError(f"The lists in `vary` must be flat and equally long, but {found}.")
    variants = np.tile(system.vector, (count, 1))
    for name, column in columns.items():
        check_values(name, column)
        variants[:, system.index(name)] = column
    return variants

"""The Bloch-McConnell simulator."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError
from cestkit.data.progress import Progress, silent
from cestkit.numerics.parallel import chunks, parallel_map
from cestkit.physics.options import Signal
from cestkit.physics.playing import play_each
from cestkit.physics.program import compile_program
from cestkit.physics.sequence import PulseSequence
from cestkit.physics.spin_system import SpinSystem, check_values

_TASKS = 64  # enough to keep threads busy and a progress bar moving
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

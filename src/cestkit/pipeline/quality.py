"""The verdicts on a run: those that its steps gave, and those on its spectra as a whole."""

from collections.abc import Iterator

import numpy as np

from cestkit.data.account import Verdict, worst_by_topic
from cestkit.data.casorati import some_rows
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import Results

_NOISE_LIMITS = (0.02, 0.05)
_FAR_PPM, _FAR_LIMITS = 75, (0.15, 0.3)


def verdicts(results: Results) -> list[Verdict]:
    """One for each topic: the worst among the levels."""
    found = [verdict for step in results.steps.values() for verdict in step.verdicts]
    for level in results.levels[:1]:
        if level.z.nucleus == "1H":
            found += [*_snr(level, results), *_m0_scale(level, results.mask)]
    return worst_by_topic(found)


def _snr(level: Level, results: Results) -> Iterator[Verdict]:
    """From the noise before denoising, or from a fit's residual where nothing has removed noise."""
    if any(found.history and not found.denoised for found in results.reconstructions):
        return  # it has removed some noise without saying how much, so what is left says nothing of the scan
    noise = level.z.noise
    if noise is None and not level.z.denoised:
        noise = next((outcome.residual.values for outcome in level.outcomes.values() if outcome.residual), None)
    if noise is not None and np.isfinite(noise[results.mask]).any():
        typical = max(float(np.nanmedian(noise[results.mask])), 1e-6)
        advice = "Effects of a few percent need more: use larger voxels or repeats, and compare regions, not voxels."
        yield Verdict.of("SNR", typical, _NOISE_LIMITS, f"{1 / typical:.0f} in M0, before denoising", advice)


def _m0_scale(level: Level, mask: np.ndarray) -> Iterator[Verdict]:
    """Far from water, saturation does next to nothing, so Z there shows whether M0 has the scan's scale."""
    far = abs(level.z.offsets_ppm) >= _FAR_PPM
    if far.any():
        typical = float(np.nanmedian(some_rows(level.z.data, mask, 2000)[:, far]))
        advice = "Unless the power is very high, M0 has another scale than the scan, and so has every contrast."
        yield Verdict.of("M0 scale", abs(1 - typical), _FAR_LIMITS, f"Z is {typical:.2f} far from water", advice)

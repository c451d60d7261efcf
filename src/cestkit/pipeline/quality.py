"""A few plain verdicts on a run, each with its figure and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cestkit.data.casorati import some_rows
from cestkit.data.geometry import voxel_size
from cestkit.pipeline.results import Results

GRADES = ("good", "check", "poor")


@dataclass(frozen=True)
class Verdict:
    """`severity` is the figure over the limit of "good", so that scans can be ranked."""

    topic: str
    grade: str
    severity: float
    figure: str
    advice: str


def verdicts(results: Results) -> list[Verdict]:
    return [v for topic in (_reconstruction, _motion, _snr, _m0, _b0, _fit, _b1) for v in topic(results)]


def _verdict(topic: str, value: float, limits: tuple[float, float], figure: str, advice: str) -> Verdict:
    grade = GRADES[int(np.searchsorted(limits, value))]
    return Verdict(topic, grade, value / limits[0], figure, "Nothing to do." if grade == "good" else advice)


def _reconstruction(results: Results) -> Iterator[Verdict]:
    for found in results.reconstructions[:1]:
        excess = found.misfit / max(found.expected_misfit or 0, 0.02)
        figure = f"{'converged' if found.converged else 'not converged'}, {found.misfit:.1%} of the data unexplained"
        figure += f", where noise alone would leave {found.expected_misfit:.1%}" if found.expected_misfit else ""
        advice = "Look for motion between the frames, and compare with --recon-method svt."
        yield _verdict("Reconstruction", max(excess, 1.5 * (not found.converged)), (1.3, 2), figure, advice)


def _motion(results: Results) -> Iterator[Verdict]:
    if results.motion:
        facts, corrupt = results.steps["motion correction"].facts, sum(int(m.corrupt.sum()) for m in results.motion)
        size = float(voxel_size(results.affine)[0])
        figure = f"up to {facts['worst']:.2f} {facts['unit']}, {'corrected' if facts['corrected'] else 'left alone'}"
        advice = "Motion also changes B0 and the coil's view. Distrust rims in the maps, and pad the subject better."
        value = max(facts["worst"] / size * (2 if facts["in_plane"] else 1), 1.5 + corrupt if corrupt else 0)
        yield _verdict("Motion", value, (1.5, 4), figure + f"; {corrupt} corrupt frame(s)" * bool(corrupt), advice)


def _snr(results: Results) -> Iterator[Verdict]:
    for level in results.levels[:1]:
        noise = level.z.noise if level.z.noise is not None else level.fit.residual if level.fit else None
        # An iterative reconstruction has already removed most noise, so what is left says nothing of the scan.
        if noise is not None and np.isfinite(noise).any() and level.z.nucleus == "1H" and not results.reconstructions:
            typical = max(float(np.nanmedian(noise[results.mask])), 1e-6)
            advice = (
                "Effects of a few percent need more: use larger voxels or repeats, and compare regions, not voxels."
            )
            yield _verdict("SNR", typical, (0.02, 0.05), f"{1 / typical:.0f} in M0, before denoising", advice)


def _m0(results: Results) -> Iterator[Verdict]:
    """Far from water, saturation does next to nothing, so Z there shows whether M0 has the scan's scale."""
    for z in (level.z for level in results.levels[:1] if level.z.nucleus == "1H"):
        if (far := abs(z.offsets_ppm) >= 75).any():
            typical = float(np.nanmedian(some_rows(z.data, np.asarray(results.mask), 2000)[:, far]))
            advice = "Unless the power is very high, M0 has another scale than the scan, and so has every contrast."
            yield _verdict("M0 scale", abs(1 - typical), (0.15, 0.3), f"Z is {typical:.2f} far from water", advice)


def _b0(results: Results) -> Iterator[Verdict]:
    if "b0" in results.maps and np.isfinite(results.maps["b0"]).any():
        low, high = np.nanpercentile(results.maps["b0"], [5, 95]).tolist()
        advice = "Large shifts move the peaks to coarsely sampled offsets. Shim again, and distrust those areas."
        yield _verdict(
            "B0 range", max(-low, high), (0.6, 1.2), f"{low:+.2f} to {high:+.2f} ppm in 90% of voxels", advice
        )
    facts = results.steps["B0 correction"].facts if "B0 correction" in results.steps else {}
    if "from_water_line_ppm" in facts:
        advice = "The field may have drifted, or the map's unit may be wrong. Compare with a run without the map."
        if facts["sign_seems_flipped"]:
            advice = "The map fits far better with the opposite sign: it must be positive where the dip is."
        figure = f"a median {facts['from_water_line_ppm']:.3f} ppm from the scan's own water line"
        yield _verdict("B0 map", facts["from_water_line_ppm"], (0.06, 0.15), figure, advice)


def _fit(results: Results) -> Iterator[Verdict]:
    if fitted := [level for level in results.levels if level.fit]:
        share = max(float(level.fit.failed.sum() / (level.fit.status >= 0).sum()) for level in fitted if level.fit)
        advice = "These voxels are NaN. They are usually fat, bone or background: give --mask or --brain."
        yield _verdict("Fit failures", share, (0.02, 0.1), f"{share:.1%} of voxels", advice)
        if withheld := sorted({pool for level in fitted for pool in level.withheld}):
            advice = "The model does not suit this scan, so the other pools are doubtful too. Give --model another."
            yield _verdict("Model", 1 + len(withheld), (1, 2), f"maps withheld for {', '.join(withheld)}", advice)


def _b1(results: Results) -> Iterator[Verdict]:
    if "b1_extrapolation" in results.maps:
        beyond = abs(results.maps["b1_extrapolation"][results.mask])
        share = float(np.mean(~(beyond <= 0.25)))
        figure = f"{np.mean(beyond != 0):.0%} of voxels, {share:.0%} by more than a quarter"
        advice = "Choose a --b1-target-ut that more voxels saw, or acquire levels that are farther apart."
        yield _verdict("B1 extrapolation", share, (0.1, 0.3), figure, advice)

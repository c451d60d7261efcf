"""Time courses, as during an infusion of glucose: the change from a baseline, and the area under it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.maps import Map, Quantity
from cestkit.data.options import Options
from cestkit.data.references import cite

if TYPE_CHECKING:
    import numpy as np

    from cestkit.analyses.spectra import Spectra
    from cestkit.data.profile import Axis
    from cestkit.data.series import ZSpectra

_signed = partial(Quantity, b1_scaling="none", place="analysis", colors="RdBu_r", scale="symmetric")
MEAN_CHANGE = _signed("dynamic_change_{pool}", "Mean fall of Z at {pool}", "fraction", rank=3, least_span=0.02)
AREA = _signed("dynamic_area_{pool}", "Area under the fall at {pool}", "s", rank=4)

_VOXELS_FOR_OFFSET = 5000
_XU = cite(
    "Xu X, Yadav NN, Knutsson L, et al. Dynamic glucose-enhanced (DGE) MRI: translation to human scanning and first "
    "results in glioma patients. Tomography 2015;1:105-114."
)


class DynamicOptions(Options):
    """Time courses"""

    baseline_passes: int | None = Field(
        None,
        ge=1,
        description="The number of baseline measurements before the infusion: passes through the offset list, or "
        "input files.",
    )
    pass_s: float | None = Field(
        None, gt=0, description="The time from one pass to the next in seconds, if no header gives it."
    )


def is_time_course(settings: Any) -> bool:
    return Dynamic.name in settings.analysis


@dataclass(frozen=True)
class Dynamic(Analysis):
    name = "dynamic"
    title = "time course"
    options = DynamicOptions
    quantities = (MEAN_CHANGE, AREA)
    across_levels = True
    caption = (
        "The curves should be flat during the baseline; a slope there is drift, which continues during the "
        "uptake. Paired red and blue rims in the maps are motion."
    )

    offsets_ppm: tuple[float, ...]
    were_given: bool
    baseline_passes: int
    pass_s: float | None
    follow_b0: bool

    @classmethod
    def check(cls, options: Any) -> None:
        if is_time_course(options) and options.baseline_passes is None:
            raise CestError("A time course needs `baseline_passes`.")

    @classmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        from cestkit.contrasts.readings import require_sampled

        z, count = spectra.z, options.baseline_passes
        if len(z.frame_table.levels()) > 1:
            raise UnsupportedError(
                "The passes differ in their saturation, so they cannot be analyzed as a time course."
            )
        passes = z.frame_table.repeat.max() + 1
        if not z.frame_table.repeat.min() < count < passes:
            raise UnsupportedError(f"The scan has {passes} pass(es), so `baseline_passes` cannot be {count}.")
        require_sampled(z.offsets_ppm, options.change_ppm)
        offsets = options.change_ppm or (_strongest(spectra, count),)
        return cls(offsets, bool(options.change_ppm), count, options.pass_s, options.b0_correction)

    def run(self, spectra: Spectra) -> Findings:
        import numpy as np

        from cestkit.analyses.time_course import TimeCourse, passes_of
        from cestkit.contrasts.readings import offset_name, signed
        from cestkit.data.casorati import from_casorati
        from cestkit.data.profile import Profile

        voxels = spectra.z.usable(spectra.mask)
        passes, follows_b0 = passes_of(spectra.z, voxels, follow_b0=self.follow_b0)
        numbers = np.unique(spectra.z.frame_table.repeat)  # a corrupt pass may be missing
        baseline, axis = numbers < self.baseline_passes, self._axis(passes, numbers)
        sums = {MEAN_CHANGE: ~baseline / np.count_nonzero(~baseline)}
        if axis.name == "time_s":
            sums[AREA] = _trapezoid_weights(axis.values, baseline)
        maps, profiles = [], []
        for offset in self.offsets_ppm:
            course, pool = TimeCourse.of(passes, offset, baseline, voxels), offset_name(offset)
            for quantity, weights in sums.items():
                values, error = (from_casorati(rows, voxels) for rows in course.weighted(weights))
                maps.append(Map(quantity, values, pool, error))
            fall = from_casorati(course.fall, voxels)
            profiles.append(Profile(f"time_course_{pool}", f"Fall of Z at {offset:g} ppm", "fraction", axis, fall))
        notes = [f"{baseline.sum()} of {len(passes)} passes are the baseline; Z is read at {signed(self.offsets_ppm)}."]
        if not self.were_given:
            notes.append("Z falls most there. For other offsets, give `change_ppm`.")
        if AREA not in sums:
            notes.append("The times are unknown, so the area under the curve cannot be calculated: give `pass_s`.")
        if not follows_b0 and spectra.z.drift_ppm is None:
            notes.append("B0 is not tracked from pass to pass, so a frequency drift would look like uptake.")
        return Findings(
            maps=maps,
            profiles=profiles,
            notes=notes,
            facts={"offsets_ppm": list(self.offsets_ppm), "passes": len(passes), "follows_b0": follows_b0},
            methods=(
                f"The fall of Z at {signed(self.offsets_ppm)} from its mean over {baseline.sum()} baseline passes "
                f"was followed over time {_XU}, and averaged over the {np.count_nonzero(~baseline)} later ones."
            ),
        )

    def _axis(self, passes: list[ZSpectra], numbers: np.ndarray) -> Axis:
        import numpy as np

        from cestkit.data.profile import Axis

        times = np.array([one.frame_table.time_s.mean() for one in passes])
        if self.pass_s is not None:
            times = numbers * self.pass_s
        if (np.diff(times) > 0).all():  # neither unknown, nor counted anew in each input
            return Axis("time_s", "Time (s)", times)
        return Axis("pass", "Pass", numbers + 1)


def _trapezoid_weights(times_s: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """(pass,) for the area from the last pass of the baseline, where the change is 0 by definition, to the end."""
    import numpy as np

    steps = np.diff(times_s)
    return np.where(baseline, 0, (np.r_[0, steps] + np.r_[steps, 0]) / 2)


def _strongest(spectra: Spectra, baseline_passes: int) -> float:
    from cestkit.analyses.change import strongest_offset
    from cestkit.data.casorati import some_rows
    from cestkit.fitting.voxels import shift_map
    from cestkit.numerics.interpolate import merge_repeats, rows_at, shared_points

    z = spectra.z
    rows, early = some_rows(z.data, spectra.mask, _VOXELS_FOR_OFFSET), z.frame_table.repeat < baseline_passes
    (offsets, first), (others, later) = (merge_repeats(z.offsets_ppm[at], rows[:, at]) for at in (early, ~early))
    in_first, in_later = shared_points(offsets, others)
    if not in_first.any():
        raise UnsupportedError("The baseline and the later passes have no offset in common.")
    offsets, shifts = offsets[in_first], some_rows(shift_map(z)[..., None], spectra.mask, _VOXELS_FOR_OFFSET)[:, 0]
    return strongest_offset(offsets, rows_at(offsets, offsets, first[:, in_first] - later[:, in_later], shifts))

"""The settings of the default denoiser. They are the same for every scan, and the provenance records them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GroupedSettings:
    """Lengths in voxels are the sigmas of Gaussians. Line widths are full widths at half the height.

    Attributes
    ----------
    rim_voxels : so many voxels around the mask are looked at too, so that its edge has neighbors on all sides.
    thermal_noise_voxels : thermal noise is mapped with this blur, as a coil's sensitivity changes slowly.
    artifact_voxels : artifacts are mapped with this blur, as vessels are small.
    rough_share : artifacts are measured in this share of the spectral directions, those least like any line.
    strong_component, component_voxels : components with less than this many times the noise's power are taken from
        the images with this slight blur, which sets smooth maps apart from noise and from the errors of resampling.
    fewest_offsets : a shorter sweep is not smoothed, as a line and an artifact look alike in it.
    roughest_mean : nor is one whose mean spectrum is typically off by this share. No subject shakes so much, so its
        offsets are mislabeled, or something else than the offset varies, as in fingerprinting.
    line_widths_ppm : the usual and the broad lines of tissue.
    narrow_line_ppm : the narrowest line that is expected.
    solutes_ppm : beyond this distance from water, only the lines of paramagnetic agents lie.
    far_line_share : their width, over their distance from water.
    shape_evidence : a kind of spectral shape stays if it explains this many times what it would by chance.
    narrow_line_errors : a narrow line stays if it is so many errors high, which is rare by chance in one sweep.
    neighborhood_voxels : the two means of neighbors that are filtered along with each voxel.
    shrinkage_groupings, wiener_groupings : the random groupings whose results are averaged. Each is the size of a
        group, over the number of its columns, and the weight of the voxels' place against their spectral shape.
    outlier_voxels : the sizes at which outlier regions are sought. Larger regions keep their mean anyway.
    outlier_line_frames : the widths of the lines that are sought there, as sigmas in neighboring offsets.
    false_outliers : so many are expected in a scan of pure noise, at each size.
    lost_line_errors : an outlier region gets back the lines that it has lost by so many errors.
    region_voxels : compact regions of this size or more keep their measured mean spectrum.
    filter_error_factor, lost_detail, hidden_artifacts : allowances in the stated error, from simulated brains. They
        are a factor on the variance that the filter's gain implies, the variance of the lines' detail that lies under
        the noise, over the noise's, and the weight of the artifacts that pass for lines.
    """

    rim_voxels: int = 2
    thermal_noise_voxels: float = 3.0
    artifact_voxels: float = 1.3
    rough_share: float = 0.4

    strong_component: float = 10.0
    component_voxels: float = 0.7

    fewest_offsets: int = 20
    roughest_mean: float = 0.02
    line_widths_ppm: tuple[float, float] = (1.0, 3.0)
    narrow_line_ppm: float = 0.3
    solutes_ppm: float = 12.0
    far_line_share: float = 0.1
    shape_evidence: float = 1.2
    narrow_line_errors: float = 3.7

    neighborhood_voxels: tuple[float, float] = (1.15, 0.5)
    shrinkage_groupings: tuple[tuple[float, float], ...] = ((5, 0.3), (12, 0.3), (3, 0.2), (6, 4), (4, 1), (8, 4))
    wiener_groupings: tuple[tuple[float, float], ...] = ((2, 0.15), (1.2, 0.15), (1, 0.3), (1.5, 1), (2, 2), (4, 1))

    outlier_voxels: tuple[float, ...] = (0.6, 1.2, 2.4)
    outlier_line_frames: tuple[float, ...] = (0.4, 0.8, 1.6)
    false_outliers: float = 0.3
    lost_line_errors: float = 4.0

    region_voxels: int = 100

    filter_error_factor: float = 2.0
    lost_detail: float = 0.05
    hidden_artifacts: float = 8.0


GROUPED = GroupedSettings()

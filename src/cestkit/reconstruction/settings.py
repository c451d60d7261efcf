"""The settings of the default reconstruction."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SubspaceSettings:
    """Every number that shapes the default method's images. A run's provenance records them.

    Signal is in units of the noise of a sample's real part, and widths are standard deviations in voxels.
    """

    # Noise and coils
    noise_lines: int = 96
    """The most lines from which the noise and a first spectral basis are estimated."""
    fewest_frames: int = 12
    """With fewer frames, comparing them overrates the noise, and the images' finest detail bounds it."""
    coils: tuple[int, int] = (8, 16)
    """The fewest and the most virtual coils that compression leaves."""
    coil_power_lost: float = 1e-3
    """The share of the power that it may lose, once as a whole and once position by position."""
    calibration_lines: tuple[int, int, int] = (4, 16, 24)
    """For ESPIRiT: the fewest central lines, enough not to borrow more from other frames, and the most."""
    espirit_kernel: tuple[int, int] = (6, 4)
    """Its samples a side, for a slice and for a volume."""
    espirit_threshold: float = 1e-4
    """Of the strongest kernel's power. Weaker kernels describe the object's errors more than the coils."""

    # Phase and spectral basis
    phase_width: tuple[float, float] = (6.0, 3.0)
    """The smoothing of the phase that all frames share: for a faint scan, and for a strong one."""
    frame_phase_width: float = 1 / 24
    """That of each frame's own phase, over the field of view: drift, breathing and eddy currents vary slowly."""
    frame_phase_rank: float = 0.75
    """A phase for each frame makes the fit several times slower, so it must cut the rank to this share."""
    basis_width: float = 2.0
    """The blur of the images that give the basis. It removes more noise than signal, and so shows weak components."""
    above_noise: float = 2.0
    """A component counts if its power is this many times the largest that noise gives. Weaker ones blur lesions."""
    most_components: int = 16
    """The limit on the rank, with whose square the memory of the fit grows."""

    # The fit
    strong_snr: float = 10.0
    """From here on a scan is denoised. Below, the fit's priors do better than the denoiser."""
    rounds: int = 8
    """How often the prior is learned, at most."""
    settled: tuple[float, float] = (0.015, 0.003)
    """The fit stops once a round changes the images by less than this share: of a faint scan, and of a strong one."""
    steps: int = 10
    """The steps of conjugate gradients in each round."""
    finer: float = 1.5
    """The fit's grid over the scan's, within the slice. On it, a sharp edge's ringing is not taken for variation."""
    finer_up_to: int = 500_000
    """Voxels times components squared. Larger scans keep their grid: the gain is least where components are many."""
    edge_width: float = 0.5
    """The window that the edges' covariance is learned in."""
    flat_variance: float = 0.02
    """That of the differences between neighbors, where the estimate shows none."""
    any_spectrum: float = 0.1
    """The share of an edge's or a patch's power that is granted to spectra that the estimate does not show there."""
    component_exponent: float = 0.4
    """Weak components are expected to vary less, by their power to this exponent."""
    edge_exponent: float = 0.05
    """The prior's weight grows with an edge's power to this exponent, so that strong edges are not quite free."""

    # The texture of faint scans
    patch: int = 6
    """Voxels a side, within the slice. Patches overlap by half."""
    patch_width: float = 0.45
    """The window that the patches' covariance is learned in, across patches and across frequencies."""
    unseen_detail: float = 0.1
    """The variance of detail that the estimate does not show, at half the highest frequency, over the local signal."""
    texture_weight: float = 2.0
    """The weight of the prior on patches, against the sampled lines."""
    step_height: float = 0.37
    """Of the signal. A larger difference between neighbors is a step, and a smaller one a slope."""
    slope_shares: tuple[float, float] = (0.04, 0.13)
    """The slopes' share of the squared differences: vessels of liquid lie below, and anatomy above."""

    # Back to the sampled lines
    most_line_weight: float = 4.0
    """Of a line that few frames have, in the denoiser's input. More adds much noise and little contrast."""
    region_width: tuple[float, float] = (4.0, 3.0)
    """The blur that makes the correction of regions smooth: for a faint scan, and for a strong one."""
    region_amplitude: float = 10.0
    """The correction's size before that blur. It is so far above the noise that the lines decide a region's mean."""
    line_width: float = 0.8
    """That of the narrowest line that is expected, in frames."""
    roughest_spectrum: float = 0.3
    """The share of the correction's size that is granted to rougher spectra, down to a single frame."""
    region_steps: int = 6
    """The steps of conjugate gradients that find the correction."""
    visible_signal: float = 2.0
    """Voxels whose mean over the frames is fainter are background in proportion, and are corrected less."""
    lesion_width: float = 1.5
    """The blur under which small lesions are looked for."""
    false_lesions: float = 1.0
    """How many are found in a scan of pure noise, at most."""
    lesion_amplitude: float = 6.0
    """The size of their own correction, before a blur by `edge_width`."""


SETTINGS = SubspaceSettings()

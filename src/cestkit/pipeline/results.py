"""What a run gives."""

from dataclasses import dataclass, field

import numpy as np

from cestkit.contrasts.hypercest import AgentAnalysis
from cestkit.corrections.motion import Motion
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.denoising.check import PlantedPeak
from cestkit.denoising.denoise import Denoised
from cestkit.fitting.result import LorentzianFit
from cestkit.pipeline.log import Step
from cestkit.pipeline.settings import Settings
from cestkit.reconstruction.reconstruct import Reconstruction

Row = dict[str, object]


@dataclass(frozen=True, eq=False)
class Level:
    """The spectra and maps of one B1 level or repeat.

    Attributes
    ----------
    name : its folder, such as "b1-0.6uT". The level that stands for the whole run has none.
    measured : before denoising, with the B0 shift pending.
    z : denoised and B0-corrected, offsets ascending, NaN outside the mask.
    withheld : the pools that have no contrast maps, and why.
    """

    name: str
    measured: ZSpectra
    z: ZSpectra
    maps: dict[str, np.ndarray]
    fit: LorentzianFit | None = None
    withheld: dict[str, str] = field(default_factory=dict)
    agents: AgentAnalysis | None = None


@dataclass(frozen=True, eq=False)
class Region:
    """`source` is "mask", "tissue" or "rois"; `voxels` are indices into a flattened map."""

    source: str
    label: int
    name: str
    voxels: np.ndarray


@dataclass(eq=False)
class Results:
    """Everything that a run found. What did not apply is None or empty.

    Attributes
    ----------
    inputs : for each scan, how it was understood.
    series : the scans as a single step leaves them. A whole run has `levels` instead.
    reference : (x, y, z) an anatomical image.
    maps : (x, y, z) maps of the whole run by name: field maps, and the contrasts, B1-corrected if they could be.
    """

    settings: Settings
    steps: dict[str, Step]
    inputs: list[dict[str, str]] = field(default_factory=list)
    affine: np.ndarray | None = None
    series: list[OffsetImages] = field(default_factory=list)
    reference: np.ndarray | None = None
    mask: np.ndarray | None = None
    tissue: np.ndarray | None = None
    maps: dict[str, np.ndarray] = field(default_factory=dict)
    levels: list[Level] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    reconstructions: list[Reconstruction] = field(default_factory=list)
    motion: list[Motion] = field(default_factory=list)
    denoising: list[Denoised] = field(default_factory=list)
    check: list[PlantedPeak] = field(default_factory=list)

    def maps_by_level(self) -> dict[str, dict[str, np.ndarray]]:
        """The run's own maps under "", then those of each named level."""
        return {"": self.maps} | {level.name: level.maps for level in self.levels if level.name}


@dataclass(eq=False)
class TableResults:
    """The results for spectrum tables: one of `rows` for each spectrum, and a `Level` for each table."""

    settings: Settings
    steps: dict[str, Step]
    inputs: list[dict[str, str]]
    rows: list[Row]
    titles: list[str]
    levels: list[Level]

"""Sub-sampled k-space as a few spectral components, each with a real image whose edges are learned from the data.

All of this is in units of the noise: a real or imaginary part of a sample has the variance 1.
"""

from dataclasses import dataclass

import numpy as np

from cestkit.data.progress import Progress
from cestkit.numerics.conjugate_gradients import solve
from cestkit.numerics.filters import along_axis
from cestkit.numerics.fourier import interpolation_matrix
from cestkit.reconstruction.basis import Basis, plain_components
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import inverted, weighted
from cestkit.reconstruction.priors import EdgePrior, TexturePrior, learned_edges, learned_texture, texture_share
from cestkit.reconstruction.settings import SETTINGS

TOLERANCE = 0.05
"""A last round that changes the images by more than this share has not converged."""


@dataclass(frozen=True, eq=False)
class _Grid:
    """The grid of the fit. `matrices` interpolate along each axis, and give `density` voxels for each of the scan's."""

    matrices: dict[int, np.ndarray]
    density: float

    @classmethod
    def for_components(cls, components: np.ndarray) -> "_Grid":
        if components.size * components.shape[2] > SETTINGS.finer_up_to:
            return _OWN_GRID
        lengths = {axis: components.shape[axis] for axis in (0, 3)}
        matrices = {
            axis: interpolation_matrix(length, round(SETTINGS.finer * length)) for axis, length in lengths.items()
        }
        return cls(matrices, float(np.prod([len(matrix) / matrix.shape[1] for matrix in matrices.values()])))

    def refined(self, images: np.ndarray) -> np.ndarray:
        for axis, matrix in self.matrices.items():
            images = along_axis(matrix, images, axis)
        return np.ascontiguousarray(images)

    def coarsened(self, images: np.ndarray) -> np.ndarray:
        """The adjoint of `refined`, over `density`."""
        for axis, matrix in self.matrices.items():
            images = along_axis(matrix.T, images, axis)
        return images / self.density


_OWN_GRID = _Grid({}, 1.0)


@dataclass(frozen=True, eq=False)
class SubspaceFit:
    """`images` (y, z, frame, x) is `spectra` (frame, component) times the components' images.

    `history` holds their relative change in each round, and `texture` the share that the prior on patches got.
    """

    images: np.ndarray
    spectra: np.ndarray
    history: tuple[float, ...]
    texture: float


def fit_subspace(
    encoding: Encoding, zero_filled: np.ndarray, basis: Basis, progress: Progress, *, strong: bool
) -> SubspaceFit:
    """Minimize ‖E B u - k‖² / 2 + Σ ∇uᵀ W ∇u / 2 over real u, learning W anew from u before each round.

    `zero_filled` is Eᴴ k. A `strong` scan is denoised afterwards. A faint one gets a last round that gives back
    slopes and faint detail, as far as the object has any.
    """
    components = plain_components(encoding, zero_filled, basis)
    grid = _Grid.for_components(components)
    fine, history = grid.refined(components), []
    for number in range(1, SETTINGS.rounds + 1):
        prior = learned_edges(fine, basis.power, rough=number == 1)
        fine = _most_probable(encoding, zero_filled, basis.spectra, prior, grid, fine)
        before, components = components, grid.coarsened(fine)
        history.append(float(np.linalg.norm(components - before) / np.linalg.norm(components)))
        progress(number / SETTINGS.rounds)
        if history[-1] < SETTINGS.settled[strong]:
            break
    share = 0.0 if strong else texture_share(fine, grid.density**-0.5)
    if share:
        texture = learned_texture(components)
        textured = _most_probable(encoding, zero_filled, basis.spectra, texture, _OWN_GRID, components)
        components = components + share * (textured - components)
    return SubspaceFit(basis.spectra @ components, basis.spectra, tuple(history), share)


def _most_probable(
    encoding: Encoding,
    zero_filled: np.ndarray,
    spectra: np.ndarray,
    prior: EdgePrior | TexturePrior,
    grid: _Grid,
    start: np.ndarray,
) -> np.ndarray:
    """Some steps toward the minimum for one prior, on the fine grid."""
    normal = encoding.normal_in(spectra)

    def curvature(fine: np.ndarray) -> np.ndarray:
        out = grid.refined(normal(grid.coarsened(fine)).real)
        prior.add_gradient(fine, out)
        return out

    share = encoding.sampled.mean((0, 1)) * encoding.readout.mean() / grid.density
    within_voxel = ((spectra.conj().T * share) @ spectra).real.astype(np.float32)
    matrices = prior.curvature()
    matrices += within_voxel[..., None]
    inverse = inverted(matrices)
    target = grid.refined((spectra.conj().T @ zero_filled).real)
    return solve(curvature, target, SETTINGS.steps, start=start, preconditioner=lambda x: weighted(inverse, x))

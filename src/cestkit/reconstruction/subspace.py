"""Sub-sampled k-space as a few spectral components, each with a real image whose edges are learned from the data.

All of this is in units of the noise: a real or imaginary part of a sample has the variance 1.
"""

from dataclasses import dataclass

import numpy as np

from cestkit.data.progress import Progress
from cestkit.numerics.conjugate_gradients import solve
from cestkit.numerics.parallel import parallel_map
from cestkit.numerics.slabs import slabs
from cestkit.reconstruction.basis import Basis, plain_components
from cestkit.reconstruction.edges import EdgePrior, learned_edges
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.fine_grid import OWN_GRID, FineGrid
from cestkit.reconstruction.texture import TexturePrior, learned_texture, texture_share
from cestkit.reconstruction.voxel_matrices import inverted, weighted

TOLERANCE = 0.05
"""A last round that changes the images by more than this share has not converged."""
_STEPS = (8, 8, 10, 12, 12)  # of each round; the early ones only have to show where the edges are
_TEXTURE_STEPS = 8
_MOST_WEIGHT = 8.0
_TRUST = 1.0  # in the earlier basis, where a component is too weak to correct it


@dataclass(frozen=True, eq=False)
class SubspaceFit:
    """`images` (y, z, frame, x) is `spectra` (frame, component) times the components' images.

    `history` holds the relative change of the images in each round.
    """

    images: np.ndarray
    spectra: np.ndarray
    history: tuple[float, ...]


def fit_subspace(
    encoding: Encoding, zero_filled: np.ndarray, basis: Basis, progress: Progress, *, texture: bool = False
) -> SubspaceFit:
    """Minimize ‖E B u - k‖² / 2 + Σ ∇uᵀ W ∇u / 2 over real u, learning W anew from u before each round.

    `zero_filled` is Eᴴ k. From the second round on B is fitted too, which gives back contrast that the prior took.
    With `texture`, a last round gives back slopes and faint detail, as far as the object has any.
    """
    spectra = basis.spectra
    components = plain_components(encoding, zero_filled, basis)
    grid = FineGrid.for_components(components)
    fine = grid.refined(components)
    # What the components lack acts as further noise, against which the prior must weigh more.
    weight = min(basis.excess, _MOST_WEIGHT)
    history = []
    for number, steps in enumerate(_STEPS):
        prior = learned_edges(fine, basis.power, weight=weight, rough=number == 0)
        fine = _most_probable(encoding, zero_filled, spectra, prior, grid, fine, steps)
        before, components = components, grid.coarsened(fine)
        history.append(float(np.linalg.norm(components - before) / np.linalg.norm(components)))
        if number > 0:
            spectra = _refitted(encoding, zero_filled, spectra, components)
        progress((number + 1) / len(_STEPS))
    images = spectra @ components
    if texture and (share := texture_share(fine, grid.density**-0.5)):
        images += share * (_with_texture(encoding, zero_filled, spectra, images) - images)
    return SubspaceFit(images, spectra, tuple(history))


def _with_texture(encoding: Encoding, zero_filled: np.ndarray, spectra: np.ndarray, images: np.ndarray) -> np.ndarray:
    """`images` fitted once more, under the prior on patches that they suggest."""
    real, imaginary = np.split(np.linalg.qr(np.concatenate([spectra.real, spectra.imag]))[0], 2)
    spectra = real + 1j * imaginary
    start = np.ascontiguousarray((spectra.conj().T @ images).real)
    prior = learned_texture(start)
    return spectra @ _most_probable(encoding, zero_filled, spectra, prior, OWN_GRID, start, _TEXTURE_STEPS)


def _most_probable(
    encoding: Encoding,
    zero_filled: np.ndarray,
    spectra: np.ndarray,
    prior: EdgePrior | TexturePrior,
    grid: FineGrid,
    start: np.ndarray,
    steps: int,
) -> np.ndarray:
    """Some steps toward the minimum for one prior, on the fine grid."""
    normal = encoding.normal_in(spectra)

    def curvature(fine: np.ndarray) -> np.ndarray:
        out = grid.refined(normal(grid.coarsened(fine)).real)
        prior.add_gradient(fine, out)
        return out

    share = encoding.sampled.mean((0, 1)) * encoding.readout.mean() / grid.density
    within_voxel = ((spectra.conj().T * share) @ spectra).real.astype(np.float32)
    inverse = inverted(prior.curvature() + within_voxel[..., None])
    target = grid.refined((spectra.conj().T @ zero_filled).real)
    return solve(curvature, target, steps, start=start, preconditioner=lambda x: weighted(inverse, x))


def _refitted(encoding: Encoding, zero_filled: np.ndarray, spectra: np.ndarray, components: np.ndarray) -> np.ndarray:
    """The spectra that best explain each frame's own lines, given the components' images.

    This is one Newton step. It is exact but for the frames' phase, which the curvature leaves out.
    """
    frames, rank = spectra.shape
    lines = encoding.coil_kspace(components)
    lines = lines.reshape(-1, rank, lines.shape[3] * lines.shape[4])

    def products(slab: slice) -> np.ndarray:
        some = lines[slab].astype(complex)
        return some.conj() @ some.swapaxes(1, 2)

    by_line = np.concatenate(parallel_map(products, slabs(lines)))
    curvature = np.tensordot(encoding.sampled.reshape(-1, frames), by_line, (0, 0))
    misfit = zero_filled - encoding.normal(spectra @ components)
    slope = (misfit @ components.swapaxes(2, 3)).sum((0, 1), dtype=complex)
    step = np.linalg.solve(curvature + _TRUST * frames * np.eye(rank), slope[..., None])[..., 0]
    return (spectra + step).astype(np.complex64)

"""Probabilistic PCA with missing entries, by expectation maximization."""

import numpy as np

LEAST_NOISE = 1e-4  # of the RMS at the center, so that noise-free data still has a scale


class Factors:
    """Groups of samples y ~ N(0, scale B Bᴴ + variance I), each group with its own scale and frames `seen`."""

    def __init__(self, scatter: np.ndarray, samples: np.ndarray, seen: np.ndarray) -> None:
        self.scatter, self.samples, self.seen = scatter, samples, seen
        self.entries = samples * seen.sum(1)
        self.energy = np.einsum("gtt->g", scatter).real
        self.scale = self.energy / self.entries
        self.least_variance = LEAST_NOISE**2 * self.scale.max()
        self.variance = float(max(self.scale.min(), self.least_variance))
        self.loadings = np.zeros((seen.shape[1], 0), complex)

    def add_factor(self) -> None:
        """Start a new column along what the present ones leave unexplained."""
        loadings, _, readers = self._posterior()
        rest = np.eye(len(self.loadings)) - loadings @ readers
        left = (rest @ self.scatter @ rest.conj().swapaxes(1, 2)).sum(0)
        values, vectors = np.linalg.eigh(left)
        strength = np.sqrt(max(values[-1], 0) / (self.samples @ (self.scale * self.seen.mean(1))))
        self.loadings = np.column_stack([self.loadings, vectors[:, -1] * strength])

    def improve(self) -> float:
        """One round of expectation maximization. Returns the negative log likelihood before it."""
        loadings, covariance, readers = self._posterior()
        cross = self.scatter @ readers.conj().swapaxes(1, 2)
        moments = readers @ cross + self.samples[:, None, None] * covariance
        explained = np.einsum("gtr,gtr->", cross, loadings.conj()).real
        spread = np.linalg.slogdet(covariance / self.scale[:, None, None])[1]
        cost = (self.energy.sum() - explained) / self.variance + self.entries.sum() * np.log(self.variance)

        cross = cross.sum(0)
        self.loadings = (cross[:, None] @ np.linalg.inv(np.tensordot(self.seen.T, moments, 1)))[:, 0]
        left = self.energy.sum() - np.vdot(self.loadings, cross).real
        self.variance = max(left / self.entries.sum(), self.least_variance)
        self.scale = np.einsum("grr->g", moments).real / (self.samples * moments.shape[1])
        # Moving the factors' common covariance into the loadings speeds the rounds up many times.
        self.loadings = self.loadings @ np.linalg.cholesky(
            (moments / self.scale[:, None, None]).sum(0) / self.samples.sum()
        )
        return float(cost - self.samples @ spread)

    def _posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each group: its rows of B, the covariance of the factors given a sample, and the map to their mean."""
        loadings = self.seen[..., None] * self.loadings
        weighted = loadings.conj().swapaxes(1, 2) / self.variance
        covariance = np.linalg.inv(weighted @ loadings + np.eye(loadings.shape[2]) / self.scale[:, None, None])
        return loadings, covariance, covariance @ weighted

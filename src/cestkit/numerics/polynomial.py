"""A polynomial of many inputs that stands for a costly smooth function, and knows where it misses that by how much.

Its terms are products of Chebyshev polynomials. They are added greedily, so each input gets the degree that it needs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial import KDTree

from cestkit.numerics.jit import kernel
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.packing import pack, unpack
from cestkit.numerics.parallel import chunks, parallel_map, threads
from cestkit.numerics.simd import as_lanes, every, lane_zeros

_SAMPLES_PER_TERM = 3
_GROWTH = 0.35
"""The share of terms that each round adds."""
_RIDGE = 1e-9
"""Keeps the coefficients small enough for single precision."""
_NEIGHBORS = 8
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False, repr=False)
class Polynomial:
    """Made by `fit_polynomial`.

    Attributes
    ----------
    samples : (sample, input) where the function was evaluated.
    misses : (sample, output) by how much each of them is missed if it is left out of the fit.
    degrees : (term, input). With any degree lowered, a term is among the earlier ones.
    coefficients : (term, output).
    """

    samples: np.ndarray
    misses: np.ndarray
    degrees: np.ndarray
    coefficients: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(row, output) for inputs (row, input)."""
        scaled = _scaled(inputs, self.samples)
        parts = chunks(len(inputs), _ROWS_AT_ONCE)
        return np.concatenate(parallel_map(lambda rows: _terms(scaled[rows], self.degrees) @ self.coefficients, parts))

    def errors_at(self, inputs: np.ndarray) -> np.ndarray:
        """(row, output): the RMS of the `misses` of the nearest samples. It is infinite where no sample is near."""
        tree, unit, reach = self._neighborhood

        def task(rows: slice) -> np.ndarray:
            distances, nearest = tree.query(np.nan_to_num(inputs[rows]) / unit, _NEIGHBORS)
            errors = np.sqrt(np.square(self.misses[nearest]).mean(1))
            return np.where(distances[:, :1] <= reach, errors, np.inf).astype(np.float32)

        return np.concatenate(parallel_map(task, chunks(len(inputs), _ROWS_AT_ONCE)))

    @cached_property
    def _neighborhood(self) -> tuple[KDTree, np.ndarray, float]:
        unit = np.maximum(self.samples.std(0), 1e-6)
        tree = KDTree(self.samples / unit)
        return tree, unit, float(tree.query(tree.data, 2)[0][:, 1].max())

    def constants(self, fitted_inputs: int) -> np.ndarray:
        """Those of the model `polynomial`, whose parameters add to so many of the first inputs."""
        places = {tuple(term): place for place, term in enumerate(self.degrees.tolist())}
        last = self.degrees.shape[1] - 1 - (self.degrees[:, ::-1] > 0).argmax(1)
        shorter = self.degrees * (np.arange(self.degrees.shape[1]) != last[:, None])
        recipe = [places[tuple(term)] for term in shorter.tolist()], last, self.degrees[np.arange(len(last)), last]
        tables = _box(self.samples), recipe, self.degrees[:, :fitted_inputs], self.coefficients
        return pack(*tables).view(np.float32)


def fit_polynomial(samples: np.ndarray, values: np.ndarray, tolerance: float) -> Polynomial:
    """Fit `values` (sample, output) at `samples` (sample, input), until they are missed by far less than `tolerance`.

    Outputs and samples that no polynomial follows are given little weight, so that they do not spoil the others.
    """
    scaled, varies = _scaled(samples, samples), np.flatnonzero(np.ptp(samples, axis=0) > 0)
    terms, weights = [(0,) * samples.shape[1]], np.ones((len(samples), 1))
    most_terms, ridge = len(samples) // _SAMPLES_PER_TERM, _RIDGE * len(samples)
    with threads():
        while True:
            basis = weights * _terms(scaled, np.array(terms))
            factor = cholesky(basis.T @ basis + ridge * np.eye(len(terms)), lower=True, check_finite=False)
            orthonormal = solve_triangular(factor, basis.T, lower=True, check_finite=False)
            projections = orthonormal @ (weights * values)
            residual = weights * values - orthonormal.T @ projections
            misses = residual / weights / (1 - np.square(orthonormal).sum(0))[:, None]
            of_outputs = np.sqrt(np.square(weights * misses).mean(0))
            candidates = _next_terms(terms, varies)
            if len(terms) >= most_terms or of_outputs.max() < tolerance / 3 or not candidates:
                coefficients = solve_triangular(factor.T, projections, check_finite=False)
                return Polynomial(samples, misses.astype(np.float32), np.array(terms), coefficients)

            units = np.hypot(of_outputs, tolerance)
            tried = weights * _terms(scaled, np.array(candidates))
            unexplained = np.square(tried).sum(0) - np.square(orthonormal @ tried).sum(0) + ridge
            gains = np.square(tried.T @ (residual / units)).sum(1) / unexplained
            count = min(int(_GROWTH * len(terms)) + len(varies), most_terms - len(terms))
            terms += [candidates[index] for index in np.argsort(-gains)[:count]]
            of_samples = np.sqrt(np.square(misses / units).mean(1, keepdims=True))
            weights = 1 / np.hypot(1, of_samples / (3 * np.median(of_samples) + 1e-12))


def _next_terms(terms: list[tuple[int, ...]], inputs: np.ndarray) -> list[tuple[int, ...]]:
    """The new terms all of whose lower ones are there."""

    def stepped(term: tuple[int, ...], index: int, step: int) -> tuple[int, ...]:
        return (*term[:index], term[index] + step, *term[index + 1 :])

    present, indices = set(terms), inputs.tolist()
    raised = {stepped(term, index, 1) for term in terms for index in indices} - present
    return sorted(term for term in raised if all(stepped(term, i, -1) in present for i in indices if term[i]))


def _box(samples: np.ndarray) -> np.ndarray:
    """(2, input): the center, and the factor that takes the samples from there to ±1."""
    low, high = samples.min(0), samples.max(0)
    return np.array([(low + high) / 2, 2 / np.where(high > low, high - low, 1)])


def _scaled(inputs: np.ndarray, samples: np.ndarray) -> np.ndarray:
    center, factor = _box(samples)
    return (inputs - center) * factor


def _terms(scaled: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """(row, term)."""
    products = np.ones((len(degrees), len(scaled)))
    for column, of_input in zip(scaled.T, degrees.T, strict=True):
        used = np.flatnonzero(of_input)
        products[used] *= np.polynomial.chebyshev.chebvander(column, of_input.max()).T[of_input[used]]
    return products.T


@kernel(MODEL)
def polynomial(
    parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray
) -> None:
    """A `Polynomial` with an output for each point. Its inputs are the known values, with the parameters added.

    The parameters may end with a factor on all outputs.
    """
    packed = constants.view(np.float64)
    box, recipe, degrees, coefficients = unpack(packed, 0), unpack(packed, 1), unpack(packed, 2), unpack(packed, 3)
    size, fitted, orders = len(parameters), degrees.shape[1], int(recipe[2].max()) + 2
    chebyshev, slopes = as_lanes(lane_zeros(len(known), orders)), as_lanes(lane_zeros(len(known), orders))
    for d in range(len(known)):
        u = ((known[d] + parameters[d] if d < fitted else known[d]) - box[0, d]) * box[1, d]
        chebyshev[d, 0], chebyshev[d, 1], slopes[d, 1] = every(1), u, every(box[1, d])
        for n in range(2, orders):
            chebyshev[d, n] = 2 * u * chebyshev[d, n - 1] - chebyshev[d, n - 2]
            slopes[d, n] = 2 * (box[1, d] * chebyshev[d, n - 1] + u * slopes[d, n - 1]) - slopes[d, n - 2]

    terms = as_lanes(lane_zeros(len(coefficients), fitted + 1))  # the derivatives of each, and then its value
    terms[0, fitted] = every(1)
    out[:] = every(0)
    for t in range(len(coefficients)):
        shorter, d, n = int(recipe[0, t]), int(recipe[1, t]), int(recipe[2, t])
        for a in range(fitted + 1):
            if a < fitted and not degrees[t, a]:
                continue
            if a == d and a < fitted:
                term = terms[shorter, fitted] * slopes[d, n]
            else:
                term = terms[shorter, a] * chebyshev[d, n]
            terms[t, a] = term
            for i in range(len(x)):
                out[a, i] += term * coefficients[t, i]
    if size > fitted:
        for i in range(len(x)):
            out[size, i] = parameters[fitted] * out[fitted, i]
            for a in range(fitted):
                out[a, i] *= parameters[fitted]

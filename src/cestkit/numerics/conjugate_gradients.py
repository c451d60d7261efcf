"""SciPy's conjugate gradients, for operators on arrays of any shape."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

Operator = Callable[[np.ndarray], np.ndarray]


def solve(
    operator: Operator,
    target: np.ndarray,
    steps: int,
    *,
    tolerance: float = 1e-6,
    start: np.ndarray | None = None,
    preconditioner: Operator | None = None,
) -> np.ndarray:
    """x such that `operator`(x) = `target`, for a Hermitian positive operator.

    Stops after `steps`, or when the root mean square of the residual is below `tolerance`.
    """

    def flat(function: Operator) -> LinearOperator:
        return LinearOperator(
            (target.size,) * 2, lambda x: function(x.reshape(target.shape)).ravel(), dtype=target.dtype
        )

    found, _ = cg(
        flat(operator),
        target.ravel(),
        None if start is None else start.ravel(),
        rtol=0,
        atol=tolerance * np.sqrt(target.size),
        maxiter=steps,
        M=None if preconditioner is None else flat(preconditioner),
    )
    return found.reshape(target.shape)

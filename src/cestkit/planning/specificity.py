"""How well each map of an analysis follows its own pool: the analysis is run on simulated tissues."""

from typing import Any

import numpy as np

from cestkit.analyses.base import Analysis, Line
from cestkit.data.maps import Specificity, pool_label
from cestkit.planning.protocol import B1, STEP, T1, Protocol, varied_spectra

_LEAST_RESPONSE = 1e-3
"""The smallest response in Z that counts, since artifacts change a region's mean by about this much."""
_SAME_LINE_PPM = 0.5


def specificities(kind: type[Analysis], protocol: Protocol, options: Any) -> dict[str, Specificity]:
    """By the name of each map that is named for a pool which the protocol's tissue has.

    Raises `UnsupportedError` if the analysis cannot run under this protocol.
    """
    spectra = varied_spectra(protocol)
    lines, found = kind.lines(spectra.z, options), {}
    for one in kind.plan(spectra, options).run(spectra).maps:
        if one.pool in lines and (own := substance_of(one.pool, lines[one.pool], protocol)):
            found[one.name] = _specificity(one.values[:, 1:, 0] - one.values[:, :1, 0], own, protocol.causes)
    return found


def substance_of(pool: str, line: Line, protocol: Protocol) -> str | None:
    """The tissue's substance that a model's pool stands for: that of its name, or else that at its place."""
    substances, tissue = protocol.substances, protocol.tissue
    if pool in substances:
        return pool
    if line.is_broad:
        return list(substances)[-1] if tissue.mt_line else None
    distances = {
        substance: min(abs(tissue.pools[name].dw - line.offset_ppm) for name in pools)
        for substance, pools in substances.items()
        if pools[0] in tissue.solutes
    }
    near = [substance for substance, distance in distances.items() if distance <= _SAME_LINE_PPM]
    return min(near, key=distances.__getitem__, default=None)


def _specificity(responses: np.ndarray, own: str, causes: list[str]) -> Specificity:
    """`responses` (tissue, cause) are by how much a map changes with each cause.

    T1 and B1 move every such map about as much as its pool does. That is known of them, and corrections exist for it,
    so they are reported and do not count.
    """
    responses = np.where(np.isfinite(responses).all(1, keepdims=True), responses, 0)  # a failed fit follows nothing
    to_own = responses[:, causes.index(own)]
    to_rest = np.linalg.norm(responses[:, [cause not in (own, T1, B1) for cause in causes]], axis=1)
    value = max(float(np.quantile(to_own / np.hypot(to_rest, _LEAST_RESPONSE), 0.25)), 0.0)
    typical = np.median(abs(responses), 0) / max(abs(np.median(to_own)), np.finfo(np.float32).eps)
    others = {pool_label(causes[n]): float(typical[n]) for n in np.argsort(-typical) if causes[n] != own}
    return Specificity(value, others, float(np.median(to_own) / np.expm1(STEP)))

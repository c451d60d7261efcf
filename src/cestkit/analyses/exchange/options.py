"""The options of the exchange fit."""

from typing import Any

from pydantic import Field

from cestkit.physics.options import SpinOptions, Words


class ExchangeOptions(SpinOptions):
    """Exchange"""

    free: Words = Field(
        (),
        description="A parameter to fit, as in amine_k or amine_k=10:2e4; give it once for each. By default each "
        "pool's f and k, water's T2 and B0, as far as the protocol can tell them.",
    )
    beyond_ppm: float = Field(0, ge=0, description="Fit only the frames that lie at least so far from water.")
    exact: bool = Field(False, description="Fit each voxel with the exact equations, however long that takes.")
    fingerprint: bool = Field(
        False, description="Match each voxel's frames up to a factor, with no M0. A transverse signal implies it."
    )


def is_fingerprinting(options: Any) -> bool:
    """Whether a run with these settings takes its frames as they are, and makes no spectra of them."""
    return bool(options.fingerprint) or options.signal == "transverse"

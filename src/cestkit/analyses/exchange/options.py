"""The options of the exchange fit."""

from typing import Any

from pydantic import Field

from cestkit.physics.options import SpinOptions, Words


class ExchangeOptions(SpinOptions):
    """Exchange"""

    free: Words = Field(
        (),
        description="A parameter to fit, as in amine_k or amine_k=10:2e4. Repeat the option for several. By "
        "default, each pool's f and k, water's T2 and B0, as far as the protocol determines them.",
    )
    beyond_ppm: float = Field(0, ge=0, description="Fit only the frames that lie at least this many ppm from water.")
    exact: bool = Field(False, description="Fit each voxel with the exact equations, however long that takes.")
    fingerprint: bool = Field(
        False,
        description="Fit the images as a fingerprint, with a free scale factor in place of M0. A transverse "
        "signal implies this.",
    )


def is_fingerprinting(options: Any) -> bool:
    """Whether a run with these settings takes its frames as they are, and makes no spectra of them."""
    return bool(options.fingerprint) or options.signal == "transverse"

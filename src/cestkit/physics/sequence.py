"""What a scanner plays: pulses, pauses, spoilers and readouts."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError
from cestkit.io.pulseq.shapes import Runs

PULSE, SPOIL, READ, RELAX = range(4)
"""The kinds of events. `RELAX` is a pause long enough for full recovery."""
FLAT = -1
"""The shape of a pulse of constant amplitude and phase."""

EVENT = np.dtype(
    [("kind", int), ("shape", int)]
    + [(name, float) for name in "pause_s duration_s nutation_hz b1_ut hz ppm phase phase_per_mhz".split()]  # noqa: SIM905
)
"""An event follows its pause. A pulse's amplitude, frequency and starting phase in radians are each the sum of two
fields, of which the second counts only once the nucleus and the scanner are known."""

SATURATION = np.dtype([(name, float) for name in ("nutation_hz", "b1_ut", "hz", "ppm", "duration_s", "duty_cycle")])
"""The saturation before a readout, in the same two parts."""

_LONGEST_S, _STRONGEST_UT, _FARTHEST_PPM = 1000.0, 1000.0, 1e5


@dataclass(frozen=True, eq=False, repr=False)
class PulseSequence:
    """A sequence from `load_sequence` or `block_sequence`. Its length is its number of readouts.

    Attributes
    ----------
    events : (event,) of `EVENT`, in the order of playing.
    shapes : the complex envelopes that the events name, each stretched over its event's duration.
    saturation : (readout,) of `SATURATION`. It describes the readouts, and has no part in playing them.
    m0_frames : the readouts that serve as M0.
    design_mhz : the frequency that the sequence was made for, if it has one.
    pulse_levels : the amplitudes of the saturation pulse over their root mean square, each for an equal share of it.
    """

    events: np.ndarray
    shapes: tuple[Runs, ...]
    saturation: np.ndarray
    m0_frames: tuple[int, ...] = ()
    design_mhz: float | None = None
    pulse_levels: tuple[float, ...] = (1.0,)

    def __len__(self) -> int:
        return len(self.saturation)

    def __repr__(self) -> str:
        return f"<PulseSequence of {len(self)} readouts, {len(self.m0_frames)} of them M0>"

    def offsets_ppm(self, larmor_mhz: float) -> np.ndarray:
        """(readout,): the offset of the saturation on a scanner of this frequency."""
        return self.saturation["ppm"] + self.saturation["hz"] / larmor_mhz

    def b1_ut(self, hz_per_ut: float) -> np.ndarray:
        """(readout,): the root mean square of the saturation pulse, for a nucleus of this gyromagnetic ratio."""
        return self.saturation["b1_ut"] + self.saturation["nutation_hz"] / hz_per_ut

    def at_powers(self, factors: np.ndarray) -> "PulseSequence":
        """The sequence once for each of `factors` (level,) on the amplitude of all its pulses, with rests between."""
        rest = np.zeros(1, EVENT)
        rest["kind"], rest["shape"] = RELAX, FLAT
        passes = [self.events, *[np.r_[rest, self.events]] * (len(factors) - 1)]
        events, saturation = np.concatenate(passes), np.tile(self.saturation, len(factors))
        for amplitude in ("nutation_hz", "b1_ut"):
            events[amplitude] *= np.repeat(factors, [len(one) for one in passes])
            saturation[amplitude] *= np.repeat(factors, len(self))
        m0_frames = tuple(level * len(self) + frame for level in range(len(factors)) for frame in self.m0_frames)
        return replace(self, events=events, saturation=saturation, m0_frames=m0_frames)

    def detuned(self, by_ppm: np.ndarray) -> "PulseSequence":
        """With all pulses before each readout moved by so much (readout,), which acts as the opposite change of B0."""
        events, is_read = self.events.copy(), self.events["kind"] == READ
        by_event = np.r_[by_ppm, 0][np.cumsum(is_read) - is_read] * (events["kind"] == PULSE)
        start_s = np.cumsum(events["pause_s"] + events["duration_s"]) - events["duration_s"]
        events["ppm"] += by_event
        events["phase_per_mhz"] += 2 * np.pi * by_event * start_s  # the phase runs on through the pauses
        return replace(self, events=events)


def block_sequence(
    offsets_ppm: ArrayLike,
    b1_ut: ArrayLike,
    saturation_s: ArrayLike,
    *,
    recovery_s: ArrayLike = np.inf,
    readout_delay_s: ArrayLike = 0.0,
    m0_frames: tuple[int, ...] = (),
) -> PulseSequence:
    """One block pulse before each readout. Each setting is one value, or one a frame.

    Parameters
    ----------
    offsets_ppm, b1_ut, saturation_s : the pulse's frequency, amplitude and length.
    recovery_s : the pause before it; by default, recovery is complete. A finite one starts from what the last readout
        left, which the spin system states.
    readout_delay_s : the pause after it. A spoiler ends it.
    m0_frames : the readouts that serve as M0.

    Examples
    --------
    >>> sequence = ck.block_sequence(np.linspace(-4, 4, 33), b1_ut=1.5, saturation_s=3)
    """
    given = {
        "offsets_ppm": (offsets_ppm, -_FARTHEST_PPM, _FARTHEST_PPM),
        "b1_ut": (b1_ut, 0, _STRONGEST_UT),
        "saturation_s": (saturation_s, 0, _LONGEST_S),
        "recovery_s": (recovery_s, 0, np.inf),
        "readout_delay_s": (readout_delay_s, 0, _LONGEST_S),
    }
    count = max(np.size(values) for values, _, _ in given.values())
    ppm, b1, duration_s, recovery, delay_s = (_by_frame(name, count, *entry) for name, entry in given.items())
    if any(not 0 <= frame < count for frame in m0_frames):
        raise CestError(f"`m0_frames` must count from 0 and stay below the {count} frames.")

    events = np.zeros((count, 4), EVENT)
    events["kind"], events["shape"] = (RELAX, PULSE, SPOIL, READ), FLAT
    pulses, is_relaxed = events[:, 1], recovery > _LONGEST_S
    pulses["ppm"], pulses["b1_ut"], pulses["duration_s"] = ppm, b1, duration_s
    pulses["pause_s"] = np.where(is_relaxed, 0, recovery)
    events["pause_s"][:, 2] = delay_s
    is_played = np.ones(events.shape, bool)
    is_played[:, 0] = is_relaxed
    saturation = np.zeros(count, SATURATION)
    saturation["ppm"], saturation["b1_ut"], saturation["duration_s"] = ppm, b1, duration_s
    saturation["duty_cycle"] = 1
    return PulseSequence(events[is_played], (), saturation, tuple(m0_frames))


def _by_frame(name: str, count: int, given: ArrayLike, least: float, most: float) -> np.ndarray:
    values = np.atleast_1d(np.asarray(given, float))
    if values.shape not in ((1,), (count,)):
        raise CestError(f"`{name}` needs one value or one for each of the {count} frames, not {values.size}.")
    wrong = values[~((values >= least) & (values <= most))]
    if len(wrong):
        raise CestError(f"`{name}` must lie between {least:g} and {most:g}, not {wrong[0]:g}: check its unit.")
    return np.broadcast_to(values, count)

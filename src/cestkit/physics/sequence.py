"""What a scanner plays: pulses, pauses, spoilers and readouts."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.options import PulseShape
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

_LONGEST_S, _STRONGEST_UT, _FARTHEST_PPM, _MOST_PULSES = 1000.0, 1000.0, 1e5, 1e6
_TIP_S = 1e-3
"""The length of the pulses that tip water into a spin lock and back, or excite it."""
_TIMING_TOLERANCE = 0.1
_PULSE_LEVELS = 32
_ALONG = np.linspace(-1, 1, 2001)[1::2]
_ENVELOPES = {
    "gauss": 0.01 ** np.square(_ALONG),
    "hann": np.square(np.cos(np.pi * _ALONG / 2)),
    "sinc-gauss": np.sinc(_ALONG) * (0.85 + 0.15 * np.cos(np.pi * _ALONG)),
}
"""A Gaussian that ends at 1 % of its peak, a raised cosine, and the pulse of Pulseq-CEST's APTw protocols."""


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

    def only(self, readouts: np.ndarray) -> "PulseSequence":
        """These ascending readouts with what is played before each, for spins that every readout resets."""
        is_read = self.events["kind"] == READ
        events = self.events[np.isin(np.cumsum(is_read) - is_read, readouts)]
        return replace(self, events=events, saturation=self.saturation[readouts], m0_frames=())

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
    pulse_shape: PulseShape | None = None,
    pulses: int | None = None,
    pulse_s: float | None = None,
    duty_cycle: float | None = None,
    larmor_mhz: float | None = None,
    flip_deg: float | None = None,
) -> PulseSequence:
    """One block pulse, or a train of equal pulses, before each readout. The first five settings may differ by frame.

    Parameters
    ----------
    offsets_ppm, b1_ut, saturation_s : the frequency, a pulse's root mean square, and the length with any pauses.
    recovery_s : the pause before it; by default, recovery is complete. A finite one starts from what the last readout
        left, which the spin system states.
    readout_delay_s : the pause after it. A spoiler ends it.
    m0_frames : the readouts that serve as M0.
    pulse_shape : block, gauss, hann, sinc-gauss or spin-lock. A train needs one.
    pulses, pulse_s, duty_cycle : the number of pulses, the length of one, and its share of a pulse and a pause.
        A train needs two of them.
    larmor_mhz : the scanner's frequency, which sets the tilt of a spin lock.
    flip_deg : if given, water is excited by this angle before each readout, for the transverse signal.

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

    counts, lengths_s, pauses_s = _timing(duration_s, pulse_shape, pulses, pulse_s, duty_cycle)
    if pulse_shape == "spin-lock" and not larmor_mhz:
        raise UnsupportedError("The tilt of a spin lock depends on the scanner's frequency: give `larmor_mhz`.")
    shapes = (Runs(_ENVELOPES[pulse_shape], np.arange(len(_ALONG)) + 1),) if pulse_shape in _ENVELOPES else ()
    peak = 1 / np.sqrt(np.square(shapes[0].values).mean()) if shapes else 1

    events = []
    for frame in range(count):
        train = _events(PULSE, counts[frame], pause_s=pauses_s[frame], duration_s=lengths_s[frame], ppm=ppm[frame])
        train["b1_ut"], train["shape"] = peak * b1[frame], 0 if shapes else FLAT
        # Each pulse takes up the phase at which the last one ended.
        train["phase_per_mhz"] = 2 * np.pi * ppm[frame] * lengths_s[frame] * np.arange(len(train))
        if pulse_shape == "spin-lock":
            train = _locked(train, larmor_mhz or 0)
        is_relaxed = recovery[frame] > _LONGEST_S
        train["pause_s"][0] = 0 if is_relaxed else recovery[frame]
        events += [_events(RELAX, is_relaxed), train, _events(SPOIL, pause_s=delay_s[frame])]
        if flip_deg:
            events += [_events(PULSE, duration_s=_TIP_S, nutation_hz=flip_deg / 360 / _TIP_S)]
        events += [_events(READ), _events(SPOIL, bool(flip_deg))]
    saturation = np.zeros(count, SATURATION)
    saturation["ppm"], saturation["b1_ut"], saturation["duration_s"] = ppm, b1, duration_s
    saturation["duty_cycle"] = np.divide(counts * lengths_s, duration_s, out=np.ones(count), where=duration_s > 0)
    levels = pulse_levels(shapes[0]) if shapes else (1.0,)
    return PulseSequence(np.concatenate(events), shapes, saturation, tuple(m0_frames), pulse_levels=levels)


def pulse_levels(shape: Runs) -> tuple[float, ...]:
    """Those of a `PulseSequence` that saturates with this shape."""
    middles = (np.arange(_PULSE_LEVELS) + 0.5) / _PULSE_LEVELS
    levels = np.quantile(abs(shape.values), middles, weights=shape.counts, method="inverted_cdf")
    return tuple((levels / np.sqrt(np.square(levels).mean())).tolist())


def _events(kind: int, count: int = 1, **fields: float) -> np.ndarray:
    events = np.zeros(int(count), EVENT)
    for name, value in ({"kind": kind, "shape": FLAT} | fields).items():
        events[name] = value
    return events


def _timing(
    total_s: np.ndarray, shape: str | None, pulses: int | None, pulse_s: float | None, duty_cycle: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(frame,) the number of pulses, the length of one, and the pause after it. The last pulse has no pause."""
    if shape not in (None, *get_args(PulseShape)):
        raise CestError(f"`pulse_shape` must be one of {', '.join(get_args(PulseShape))}, not {shape!r}.")
    if not (0 < (duty_cycle or 1) <= 1 and (pulse_s or 1) > 0 and 1 <= (pulses or 1) <= _MOST_PULSES / len(total_s)):
        raise CestError("`duty_cycle` must lie between 0 and 1, and `pulses` and `pulse_s` be those of a real train.")
    if not is_train(total_s, pulses, pulse_s, duty_cycle):
        return np.ones(len(total_s), int), total_s, np.zeros(len(total_s))
    if shape is None or [pulses, pulse_s, duty_cycle].count(None) > 1:
        raise UnsupportedError(
            "The saturation is a train of pulses, whose shape and pauses matter: give `sequence`, or `pulse_shape` "
            "and two of `pulses`, `pulse_s` and `duty_cycle`."
        )
    if pulses is None:
        assert pulse_s and duty_cycle
        counts = np.maximum(np.round((total_s / pulse_s - 1) * duty_cycle + 1), 1)
    else:
        counts = np.full(len(total_s), float(pulses))
    if pulse_s is None:
        assert duty_cycle
        lengths_s = total_s / (1 + (counts - 1) / duty_cycle)
    else:
        lengths_s = np.minimum(pulse_s, total_s)
    pauses_s = lengths_s * (1 / duty_cycle - 1) if duty_cycle else (total_s - counts * lengths_s) / (counts - 1)
    pauses_s = pauses_s.clip(0).round(8)
    played_s = counts * (lengths_s + pauses_s) - pauses_s
    if (wrong := abs(played_s - total_s) > _TIMING_TOLERANCE * total_s + pauses_s).any() or counts.sum() > _MOST_PULSES:
        frame = wrong.argmax()
        raise CestError(
            f"{counts[frame]:g} pulses of {lengths_s[frame]:g} s and their pauses last {played_s[frame]:g} s, "
            f"and `saturation_s` is {total_s[frame]:g}: check `pulses`, `pulse_s` and `duty_cycle`."
        )
    return counts.astype(int), lengths_s, pauses_s


def is_train(total_s: np.ndarray, pulses: int | None, pulse_s: float | None, duty_cycle: float | None) -> bool:
    """Whether a saturation of these lengths, which are infinite if unknown, is known to have several pulses."""
    if pulses is not None:
        return pulses > 1
    shortest_s = total_s[total_s > 0].min(initial=np.inf)
    return (duty_cycle or 1) < 1 or bool((pulse_s or np.inf) < (1 - _TIMING_TOLERANCE) * shortest_s < np.inf)


def _locked(train: np.ndarray, larmor_mhz: float) -> np.ndarray:
    """Each pulse between two on resonance, which tip water onto its effective field and back."""
    offset_hz, nutation_hz = train["ppm"] * larmor_mhz, train["b1_ut"] * PROTON_MHZ_PER_T
    tip = _events(PULSE, len(train), duration_s=_TIP_S)
    tip["nutation_hz"] = np.arctan2(nutation_hz, abs(offset_hz)) / (2 * np.pi * _TIP_S)
    events = np.column_stack([tip, train, tip])
    events["pause_s"] = np.outer(np.maximum(train["pause_s"] - 2 * _TIP_S, 0), [1, 0, 0])
    events["phase"] = np.outer(np.where(offset_hz < 0, 1, -1), [np.pi / 2, 0, -np.pi / 2])
    events["phase_per_mhz"] = np.outer(2 * np.pi * train["ppm"] * train["duration_s"], [0, 0, 1])
    return events.ravel()


def _by_frame(name: str, count: int, given: ArrayLike, least: float, most: float) -> np.ndarray:
    values = np.atleast_1d(np.asarray(given, float))
    if values.shape not in ((1,), (count,)):
        raise CestError(f"`{name}` needs one value or one for each of the {count} frames, not {values.size}.")
    wrong = values[~((values >= least) & (values <= most))]
    if len(wrong):
        raise CestError(f"`{name}` must lie between {least:g} and {most:g}, not {wrong[0]:g}: check its unit.")
    return np.broadcast_to(values, count)

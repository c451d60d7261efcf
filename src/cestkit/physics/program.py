"""A sequence prepared for the kernels: each different pulse once, and the order in which they are played.

A pause is a pulse without amplitude. A pulse's propagator holds in a frame that turns with it, with the pulse along x;
its phase is applied as a turn of the magnetization, so pulses that differ only in phase share one propagator.
"""

from functools import lru_cache
from typing import get_args

import numpy as np

from cestkit.data.errors import CestError
from cestkit.numerics.packing import pack
from cestkit.numerics.simd import DOUBLE_LANES
from cestkit.physics.mt_line import LINES, NO_LINE, super_lorentzian_table
from cestkit.physics.options import Signal
from cestkit.physics.sequence import FLAT, PULSE, PulseSequence
from cestkit.physics.spin_system import SpinSystem
from cestkit.physics.staircase import staircase, steps_for_pulses

# The tables of a program, and then the columns of each.
SETTINGS, GROUPS, PULSES, STEPS, ACTIONS, MT_TABLE = range(6)
FULL_POOLS, HAS_MT, MT_LINE, ONE_PPM, RECOVERS, RESETS, SCALE, TRANSVERSE, DEPHASED = range(9)
FIRST_STEP, STEP_COUNT = range(2)  # a group is `DOUBLE_LANES` pulses of one shape; a flat one has no steps
FREQUENCY, AMPLITUDE, STEP_S = range(3)  # rad/s, rad/s and s
LEVEL, STEP_COS, STEP_SIN = range(3)  # a step's share of the amplitude, and the turn that follows it
KIND, WHICH_PULSE, TURN_COS, TURN_SIN = range(4)  # the turn comes first

_MOST_STEPS = 2e8  # minutes for one spectrum
_MOST_NUMBERS = 2e8  # in the propagators


def compile_program(system: SpinSystem, sequence: PulseSequence, signal: Signal) -> np.ndarray:
    """All that stays the same while the values of `system` vary, packed in one vector. Its frequency must be known."""
    if signal not in get_args(Signal):
        raise CestError(f"`signal` must be 'longitudinal' or 'transverse', not {signal!r}.")
    assert system.larmor_mhz is not None
    has_mt = system.mt_line is not None
    settings = np.zeros(DEPHASED + 1)
    settings[[FULL_POOLS, HAS_MT]] = len(system.pools) - has_mt, has_mt
    settings[[MT_LINE, ONE_PPM]] = LINES.get(str(system.mt_line), NO_LINE), 2 * np.pi * system.larmor_mhz
    settings[[RECOVERS, RESETS, SCALE]] = not system.hyperpolarized, system.reset, system.scale
    settings[[TRANSVERSE, DEPHASED]] = signal == "transverse", system.dephased
    groups, pulses, steps, actions = _tables(sequence, system.larmor_mhz, system.hz_per_ut)
    if len(pulses) * (3 * len(system.pools)) ** 2 > _MOST_NUMBERS:
        raise CestError(f"The sequence has {len(pulses):,} different pulses, too many for {len(system.pools)} pools.")
    mt_table = super_lorentzian_table() if system.mt_line == "superlorentzian" else np.zeros(0)
    return pack(settings, groups, pulses, steps, actions, mt_table)


@lru_cache(maxsize=4)
def _tables(sequence: PulseSequence, larmor_mhz: float, hz_per_ut: float) -> tuple[np.ndarray, ...]:
    events = sequence.events
    frequency = 2 * np.pi * (events["hz"] + events["ppm"] * larmor_mhz)
    amplitude = 2 * np.pi * (events["nutation_hz"] + events["b1_ut"] * hz_per_ut)
    is_pulse = events["kind"] == PULSE
    first_phase = (events["phase"] + events["phase_per_mhz"] * larmor_mhz)[is_pulse]
    last_phase = first_phase + (frequency * events["duration_s"])[is_pulse]

    # Each event becomes two rows: its pause, and itself.
    played = np.zeros((len(events), 2, 4))
    played[:, 0, 0], played[:, 0, 3] = FLAT, events["pause_s"]
    played[:, 1] = np.column_stack([events["shape"], frequency, amplitude, events["duration_s"]])
    kinds, turns = np.full((len(events), 2), PULSE), np.zeros((len(events), 2))
    kinds[:, 1], turns[is_pulse, 1] = events["kind"], first_phase - np.r_[0, last_phase[:-1]]
    is_kept = np.column_stack([events["pause_s"] > 0, np.ones(len(events), bool)])
    played, kinds, turns = played[is_kept], kinds[is_kept], turns[is_kept]

    different, which = np.unique(played[kinds == PULSE], axis=0, return_inverse=True)
    groups, pulses, steps, places = _grouped(sequence, *different.T)
    actions = np.column_stack([kinds, np.zeros(len(kinds)), np.cos(turns), np.sin(turns)])
    actions[kinds == PULSE, WHICH_PULSE] = places[which]
    return groups, pulses, steps, actions


def _grouped(
    sequence: PulseSequence, shape: np.ndarray, frequency: np.ndarray, amplitude: np.ndarray, duration_s: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The tables of groups, pulses and steps, and the row that each pulse has got."""
    counts = np.zeros(len(shape), int)
    for index, runs in enumerate(sequence.shapes):
        chosen = shape == index
        flips, cycles = (amplitude * duration_s)[chosen], (frequency * duration_s)[chosen] / (2 * np.pi)
        counts[chosen] = steps_for_pulses(runs, duration_s[chosen], flips, cycles)
    if counts.sum() > _MOST_STEPS or counts.max(initial=0) > _MOST_STEPS / 100:
        raise CestError(f"The shaped pulses of the sequence take {counts.sum():,} steps, too many to simulate.")
    described = np.column_stack([frequency, amplitude, duration_s / np.maximum(counts, 1)])
    effort = (abs(frequency) + amplitude) * duration_s  # a group is as slow as its slowest pulse

    groups, rows, steps = [], [], [np.zeros((0, 3))]
    for index, count in np.unique(np.column_stack([shape.astype(int), counts]), axis=0):
        members = np.flatnonzero((shape == index) & (counts == count))
        members = members[np.argsort(-effort[members], kind="stable")]
        members = np.pad(members, (0, -len(members) % DOUBLE_LANES), mode="edge")
        groups += [(sum(map(len, steps)), count)] * (len(members) // DOUBLE_LANES)
        rows += members.tolist()
        if index != FLAT:
            steps.append(_steps(staircase(sequence.shapes[index], count)))
    places = np.zeros(len(shape), int)
    places[rows] = np.arange(len(rows))
    return np.reshape(groups, (-1, 2)), described[rows], np.concatenate(steps), places


def _steps(values: np.ndarray) -> np.ndarray:
    """A row for each step, after one that only turns to the phase of the first. The last turns back."""
    turns = np.diff(np.angle(values), prepend=0, append=0)
    return np.column_stack([np.r_[0, abs(values)], np.cos(turns), np.sin(turns)])

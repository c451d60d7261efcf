"""The Bloch-McConnell equations in SciPy, written apart from the simulator: one exponential for each step."""

import numpy as np
from scipy.linalg import expm

import cestkit as ck

GAMMA = 42.5764


def two_pools(mhz=400.0, f=1e-3, k=500.0, dw=3.0, t1=3.0, t2=0.3, **settings):
    pools = {"water": ck.Pool(t1=t1, t2=t2), "amine": ck.Pool(t1=1, t2=0.02, f=f, k=k, dw=dw, protons=3)}
    return ck.SpinSystem(pools=pools, larmor_mhz=mhz, **settings)


def equilibrium(system):
    return np.r_[np.zeros(2 * len(system.pools)), [pool.f for pool in system.pools.values()], 1]


def generator(system, rf_hz, frame_hz=0.0, mt_line_s=0.0):
    """For [all x, all y, all z, 1]. `rf_hz` is complex, and `mt_line_s` the line of a semisolid last pool."""
    f, k, dw, t1, t2 = (np.array([getattr(p, q) for p in system.pools.values()]) for q in ("f", "k", "dw", "t1", "t2"))
    n, is_full = len(f), np.ones(len(f))
    is_full[-1] = system.mt_line is None

    def exchange(rates):
        matrix = -np.diag(rates)
        matrix[0] += rates
        matrix[:, 0] += rates * f
        matrix[0, 0] -= rates @ f
        return matrix

    rf = 2 * np.pi * rf_hz * system.b1_rel
    along, across = np.diag(is_full) * rf.real, np.diag(is_full) * rf.imag
    shift = 2 * np.pi * np.diag((dw + system.b0_ppm) * system.larmor_mhz - frame_hz)
    transverse = exchange(k * is_full) - np.diag(1 / t2)
    longitudinal = exchange(k) - np.diag(1 / t1 + (1 - is_full) * abs(rf) ** 2 * mt_line_s)
    a = np.zeros((3 * n + 1, 3 * n + 1))
    a[:-1, :-1] = np.block([[transverse, -shift, across], [shift, transverse, -along], [-across, along, longitudinal]])
    a[2 * n : 3 * n, -1] = f / t1 * (not system.hyperpolarized)
    return a


def water(system, state):
    """Mz and |Mxy|."""
    n = len(system.pools)
    return state[2 * n], np.hypot(state[0], state[n])


def block_spectrum(system, ppm, b1_ut, seconds, line=lambda ppm: 0.0):
    steps = [
        generator(system, complex(b1 * system.hz_per_ut), x * system.larmor_mhz, line(x)) * t
        for x, b1, t in np.broadcast(ppm, b1_ut, seconds)
    ]
    return (expm(np.array(steps)) @ equilibrium(system))[:, 2 * len(system.pools)]


def played(system, rf_hz, step_s=1e-6, state=None):
    """The state after complex samples of RF, in the scanner's frame."""
    state = equilibrium(system) if state is None else state
    at_rest = generator(system, 0j)
    x, y = generator(system, 1 + 0j) - at_rest, generator(system, 1j) - at_rest
    rf = np.asarray(rf_hz, complex)[:, None, None]
    for step in expm((at_rest + rf.real * x + rf.imag * y) * step_s):
        state = step @ state
    return state

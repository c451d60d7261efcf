# A glioma at 3 T. These values were matched by eye to measured spectra, so take them as typical.
#
# [1] GLIO_3T_001 of the Pulseq-CEST library, after van Zijl et al. 2018, doi 10.1016/j.neuroimage.2017.04.045.
# [2] Liu et al. 2013 at 7 T, doi 10.1002/mrm.24560, as the Pulseq-CEST library lists it.
format_version: 1
b0: 3

water_pool:
  t1: 1.5   # [1]
  t2: 0.07  # [1]

cest_pool:
  amide:
    f: 100e-3 / 111  # [1]
    k: 30            # [1]
    dw: 3.5          # [1]
    t1: 1.3          # [1]
    t2: 0.1          # [1]
  amine:
    f: 20e-3 / 111  # [1]
    k: 5500         # [1]
    dw: 3.0         # [1]
    t1: 1.3         # [1]
    t2: 0.2         # [1]
  guanidinium:
    f: 150e-3 / 111  # [1]
    k: 1100          # [1]
    dw: 2.0          # [1]
    t1: 1.3          # [1]
    t2: 0.17         # [1]
  hydroxyl:
    f: 20e-3 / 111  # [1]
    k: 3500         # [1]
    dw: 1.3         # [1]
    t1: 1.3         # [1]
    t2: 0.2         # [1]
  # The line is a spread of shifts, so f and t2 are scaled to give it the height and the width in ppm that it has at 7 T.
  noe:
    f: 0.0239 / 5 * 3 / 7  # a fifth of white matter's in [2], as in [1]
    k: 27.45               # [2]
    dw: -3.5               # [2]
    t1: 1.0                # [2]
    t2: 318e-6 * 7 / 3     # [2]

mt_pool:
  f: 6 / 111             # [1]
  k: 29                  # [1]
  dw: -3.0               # [1]
  t1: 1.05               # [1]
  t2: 39.13e-6           # [1]
  lineshape: Lorentzian  # [1]

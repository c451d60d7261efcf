# White matter at 7 T. Published values differ severalfold, so take these as typical.
#
# [1] van Zijl et al. 2018, doi 10.1016/j.neuroimage.2017.04.045, as the Pulseq-CEST library lists it.
# [2] Stanisz et al. 2005 at 3 T, doi 10.1002/mrm.20605, as the Pulseq-CEST library and cest-sources/BM_sim_fit list it.
# [3] Measured in the volunteer of cest-sources/MultiB0_B1_qCEST_brain.
# [4] Liu et al. 2013 at 7 T, doi 10.1002/mrm.24560, as the Pulseq-CEST library lists it.
format_version: 1
b0: 7

water_pool:
  t1: 1.49   # [3]
  t2: 0.049  # [3]

cest_pool:
  amide:
    f: 72e-3 / 111  # [1]
    k: 30           # [1]
    dw: 3.5         # [1]
    t1: 1.3         # [1]
    t2: 0.1         # [1]
  amine:
    f: 20e-3 / 111  # [1]
    k: 5500         # [1]
    dw: 3.0         # [1]
    t1: 1.3         # [1]
    t2: 0.2         # [1]
  guanidinium:
    f: 20e-3 / 111  # [1]
    k: 1100         # [1]
    dw: 2.0         # [1]
    t1: 1.3         # [1]
    t2: 0.17        # [1]
  hydroxyl:
    f: 45e-3 / 111  # [1]
    k: 2000         # [1]
    dw: 0.9         # [1]
    t1: 1.3         # [1]
    t2: 0.055       # [1]
  noe:
    f: 0.0239   # [4]
    k: 27.45    # [4]
    dw: -3.5    # [4]
    t1: 1.0     # [4]
    t2: 318e-6  # [4]

mt_pool:
  f: 0.139                    # [2]
  k: 23                       # [2]
  dw: 0                       # [2]
  t1: 1.0                     # assumed
  t2: 10e-6                   # [2]
  lineshape: SuperLorentzian  # [2]

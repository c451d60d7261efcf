# Resting skeletal muscle at 3 T. Published values differ severalfold, so take these as typical.
#
# [1] Stanisz et al. 2005 at 3 T, doi 10.1002/mrm.20605, as cest-sources/BM_sim_fit lists it.
# [2] The two lines of phosphocreatine in LinChenMRI/ANNCEST, by Chen et al.
# [3] The agents of cest-sources/BM_sim_fit, by Zaiss et al.
# [4] As in gray-matter-3t.
format_version: 1
b0: 3

water_pool:
  t1: 1.412  # [1]
  t2: 0.050  # [1]

cest_pool:
  pcr:
    f: 1.73 * 30 / 111000  # 30 mM, assumed
    protons: 1.73          # [2]
    k: 140                 # [2], where its fit starts
    dw: 2.6                # between the 2.65 ppm of [2] and the 2.5 ppm seen in muscle
    t1: 1.0                # assumed; it hardly matters
    t2: 0.02               # [2]
  pcr_2:
    f: 0.87 * 30 / 111000  # the same 30 mM
    protons: 0.87          # [2]
    k: 140 / 2.19          # [2]
    dw: 1.94               # [2]
    t1: 1.0                # assumed
    t2: 0.02               # [2]
  cr:
    f: 4 * 13 / 111000  # 13 mM, [3]
    protons: 4          # [3]
    k: 945              # [3], at 37 °C and pH 6.9
    dw: 1.9             # [3]
    t1: 1.0             # assumed
    t2: 0.015           # [3]
  amide:
    f: 72e-3 / 111  # [4]
    k: 30           # [4]
    dw: 3.5         # [4]
    t1: 1.3         # [4]
    t2: 0.1         # [4]
  noe:
    f: 0.0239 / 2 * 3 / 7  # [4]
    k: 27.45               # [4]
    dw: -3.5               # [4]
    t1: 1.0                # [4]
    t2: 318e-6 * 7 / 3     # [4]

mt_pool:
  f: 0.074                    # [1]
  k: 66                       # [1]
  dw: 0                       # [1]
  t1: 1.412                   # [1]
  t2: 8.7e-6                  # [1]
  lineshape: SuperLorentzian  # [1]

# 10 mM of a europium DOTA-tetraamide (paraCEST) in buffer, at 25 °C.
#
# [1] The tissues and agents of cest-sources/BM_sim_fit, by Zaiss et al.
# [2] Fitted with cestkit to the spectra of DOTA-glycine in cest-sources/BM_sim_fit.
format_version: 1

water_pool:
  t1: 3.0  # [1], for buffer
  t2: 2.0  # [1], for buffer

cest_pool:
  bound:
    f: 2 * 10 / 111000  # 10 mM
    protons: 2          # one bound water molecule
    k: 6900             # [2]
    dw: 54.9            # [2]
    t1: 1.0             # assumed; it hardly matters
    t2: 0.015           # [1]

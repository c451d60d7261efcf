# 10 mM glutamate in buffer, at 37 °C and pH 7.
#
# [1] The tissues and agents of cest-sources/BM_sim_fit, by Zaiss et al.
# [2] van Zijl et al. 2018, doi 10.1016/j.neuroimage.2017.04.045, as the Pulseq-CEST library lists it.
format_version: 1

water_pool:
  t1: 3.0  # [1], for buffer
  t2: 2.0  # [1], for buffer

cest_pool:
  glutamate:
    f: 3 * 10 / 111000  # 10 mM
    protons: 3          # the amine group
    k: 5500             # [2], its amine
    dw: 3.0             # [2]
    t1: 1.0             # assumed; it hardly matters
    t2: 0.2             # [2]

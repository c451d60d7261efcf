# 50 mM creatine in buffer, at 37 °C and pH 6.9.
#
# [1] The tissues and agents of cest-sources/BM_sim_fit, by Zaiss et al.
format_version: 1

water_pool:
  t1: 3.0  # [1], for buffer
  t2: 2.0  # [1], for buffer

cest_pool:
  creatine:
    f: 4 * 50 / 111000  # 50 mM
    protons: 4          # [1]; the guanidinium group
    k: 945              # [1], from Goerke et al.
    dw: 1.9             # [1]
    t1: 1.0             # assumed; it hardly matters
    t2: 0.1             # case 1 of the BMsim challenge

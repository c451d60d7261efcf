# 20 mM iopamidol in buffer, at 37 °C and about pH 7. Its rates grow tenfold with each unit of pH.
#
# [1] The tissues and agents of cest-sources/BM_sim_fit, by Zaiss et al.
# [2] Longo et al. 2011, the ratiometric pH method.
format_version: 1

water_pool:
  t1: 3.0  # [1], for buffer
  t2: 2.0  # [1], for buffer

cest_pool:
  amide_42:
    f: 2 * 20 / 111000  # 20 mM
    protons: 2          # [2]
    k: 1000             # assumed; a start for fits
    dw: 4.2             # [2]
    t1: 1.0             # assumed; it hardly matters
    t2: 0.015           # assumed, as in [1]
  amide_55:
    f: 1 * 20 / 111000  # 20 mM
    protons: 1          # [2]
    k: 3000             # assumed; a start for fits
    dw: 5.5             # [2]
    t1: 1.0             # assumed; it hardly matters
    t2: 0.015           # assumed, as in [1]
  hydroxyl:
    f: 5 * 20 / 111000  # 20 mM
    protons: 5          # its five hydroxyl groups
    k: 3000             # assumed
    dw: 1.0             # assumed
    t1: 1.0             # assumed; it hardly matters
    t2: 0.015           # assumed, as in [1]

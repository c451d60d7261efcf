# 20 mM glucose in buffer. Its rates rise steeply with pH and temperature: fit them, or give your own.
#
# [1] The tissues and agents of cest-sources/BM_sim_fit, by Zaiss et al.
format_version: 1

water_pool:
  t1: 3.0  # [1], for buffer
  t2: 2.0  # [1], for buffer

cest_pool:
  hydroxyl_6:
    f: 1 * 20 / 111000  # 20 mM
    protons: 1          # [1]
    k: 2000             # [1]
    dw: 0.66            # [1]
    t1: 1.0             # assumed; it hardly matters
    t2: 0.015           # [1]
  hydroxyl_234:
    f: 3 * 20 / 111000  # 20 mM
    protons: 3          # [1]
    k: 1000             # [1]
    dw: 1.28            # [1]
    t1: 1.0             # assumed; it hardly matters
    t2: 1 / 120         # [1]
  alpha:
    f: 0.36 * 20 / 111000  # 20 mM
    protons: 0.36          # this anomer's share
    k: 155                 # [1]
    dw: 2.08               # [1]
    t1: 1.0                # assumed; it hardly matters
    t2: 0.015              # [1]
  beta:
    f: 0.64 * 20 / 111000  # 20 mM
    protons: 0.64          # this anomer's share
    k: 1000                # [1]
    dw: 2.88               # [1]
    t1: 1.0                # assumed; it hardly matters
    t2: 0.015              # [1]

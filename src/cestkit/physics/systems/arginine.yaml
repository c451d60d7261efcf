# 50 mM L-arginine in buffer, at room temperature and pH 5.
#
# [1] The tissues and agents of cest-sources/BM_sim_fit, by Zaiss et al.
# [2] The phantom of momentum-laboratory/molecular-mrf, by Perlman et al.
format_version: 1

water_pool:
  t1: 3.0  # [1], for buffer
  t2: 2.0  # [1], for buffer

cest_pool:
  arginine:
    f: 3 * 50 / 111000  # 50 mM
    protons: 3          # [2]; the amine group
    k: 370              # [2]; 170 at pH 4 and 220 at pH 4.5
    dw: 3.0             # [2]
    t1: 1.0             # assumed; it hardly matters
    t2: 0.04            # [2]

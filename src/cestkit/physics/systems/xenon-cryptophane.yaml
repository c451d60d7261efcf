# Hyperpolarized xenon-129 and cryptophane-A in solution. The pool "water" is the free xenon, and offsets count from it.
# No source was at hand for these values: they are typical ones, for trying protocols and for starting fits.
format_version: 1
gamma: 73.997  # rad/s per µT, for 129Xe
hyperpolarized: true

water_pool:
  t1: 125  # assumed
  t2: 5    # assumed

cest_pool:
  bound:
    f: 0.007  # assumed
    k: 40     # assumed, for water at room temperature
    dw: -132  # assumed, for water
    t1: 125   # assumed equal to the free xenon's
    t2: 5     # assumed equal to the free xenon's

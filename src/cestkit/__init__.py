"""CEST MRI from scanner files to maps.

The examples of all functions go on from this one, with files such as "mask.nii" that stand for your own.

>>> import numpy as np
>>> import cestkit as ck
>>> head = ck.make_head((52, 64, 1), (3.4, 3.4, 3))
>>> scan, mask = head.scan().series, head.brain  # or ck.load("cest.nii") and ck.load_map("mask.nii")
>>> results = ck.run(scan, mask=mask)
>>> z, fit = results.z, results.fits["lorentzian"]
>>> ck.save(results, "maps", report=False)
"""

import lazy_loader

__version__ = "0.3.0"
# The public names are listed in __init__.pyi. They load on first use, so that `import cestkit` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

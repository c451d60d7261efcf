"""Runs the examples, and keeps small copies of their figures in docs/pictures. All are of simulated data.

Name examples to renew only theirs, as in `python docs/make_pictures.py first_scan`.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

ROOT = Path(__file__).parents[1]
NOTEBOOKS = [path for path in sorted(ROOT.glob("examples/*.py")) if path.read_text("utf-8").startswith("# %%")]
COLORS = 128

if __name__ == "__main__":
    for example in [ROOT / f"examples/{name}.py" for name in sys.argv[1:]] or NOTEBOOKS:
        with TemporaryDirectory() as folder:
            subprocess.run([sys.executable, example], cwd=folder, check=True)
            for figure in Path(folder).glob("*.png"):
                small = Image.open(figure).convert("RGB").quantize(COLORS, Image.Quantize.MAXCOVERAGE)
                small.save(ROOT / "docs/pictures" / figure.name, optimize=True)

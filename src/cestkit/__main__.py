"""`python -m cestkit`"""

import sys

from cestkit.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

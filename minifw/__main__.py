"""`python -m minifw` is the same as `minifw`."""

import sys

from minifw.cli import main

sys.exit(main())

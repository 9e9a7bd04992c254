"""`python -m quesift`."""

import sys

from quesift.cli.main import main

sys.exit(main())

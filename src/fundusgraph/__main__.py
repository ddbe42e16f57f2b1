import sys

from fundusgraph.cli import main

sys.exit(main())

import sys

from subtile.cli import main

sys.exit(main())

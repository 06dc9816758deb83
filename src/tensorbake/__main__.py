import sys

from tensorbake.cli import main

sys.exit(main())

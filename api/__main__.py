import os
import sys

from kraal.adapters.cli import main

# `python -m` puts the current folder first on the path, and that may be an agent's workspace.
if sys.path[0] == os.getcwd():
    del sys.path[0]

sys.exit(main())

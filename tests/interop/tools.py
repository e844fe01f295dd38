"""Where install.sh has put the other tools."""

import os
from pathlib import Path

TOOLS = Path(os.environ.get("PERFD_INTEROP_DIR", "build-dev/interop")).resolve()
ENVIRONMENT = {"PATH": f"{TOOLS}/tools/bin:{os.environ['PATH']}"}

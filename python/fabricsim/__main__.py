"""The `fabricsim` command."""

import signal
import sys

from . import _native
from ._call import PROGRAM


def main() -> int:
    """Runs the command line, and returns its exit status."""
    # Python's own handler would only note the Ctrl-C until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command_line(["fabricsim", *sys.argv[1:]], PROGRAM)


if __name__ == "__main__":
    sys.exit(main())

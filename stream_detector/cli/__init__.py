"""The command line. Each command is a file with its signature, its help and a call into the
package that does the work, and is listed in `app.py`.

A command imports that package only when it runs, so that `--help` is quick.
"""

from stream_detector.cli.app import main

__all__ = ["main"]

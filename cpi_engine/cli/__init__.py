"""The command `cpi`. Results go to stdout, and all else to stderr."""

import atexit
import gc
import io
import sys
import warnings

from cpi_engine.cli.commands import app
from cpi_engine.cli.messages import BAD_INPUT, WARNED, say, show_warning
from cpi_engine.errors import CPIError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    WARNED.clear()
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            app(prog_name="cpi")
        except CPIError as error:
            say(f"Error: {error}")
            sys.exit(BAD_INPUT)
        except MemoryError:
            say("Error: There is not enough memory. Use fewer threads or --features, or save the table as Parquet.")
            sys.exit(BAD_INPUT)
        except OSError as error:
            say(f"Error: {error.filename}: {error.strerror}. Check the path." if error.filename else f"Error: {error}")
            sys.exit(BAD_INPUT)

"""The `jointinla` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from jointinla.errors import Error
from jointinla.port import port
from jointinla.port.parsing import MOST_CHARACTERS


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 1 if a statement was not translated, and 2 if nothing was."""
    parser = argparse.ArgumentParser(prog="jointinla")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "port", help="translate an R-INLA script", description="Write an R-INLA script as Python to standard output."
    )
    command.add_argument("script", type=Path, help="the R script")
    command.add_argument("--encoding", default="utf-8", help="the script's encoding (default: utf-8)")
    options = parser.parse_args(arguments)
    try:
        with options.script.open(encoding=options.encoding) as file:
            ported = port(file.read(MOST_CHARACTERS + 1))
    except UnicodeError:
        parser.exit(
            2, f"{options.script}: this is not {options.encoding} text. Name its --encoding, such as latin-1.\n"
        )
    except (Error, LookupError, OSError) as error:
        parser.exit(2, f"{options.script}: {error}\n")
    sys.stdout.buffer.write(ported.python.encode())  # Python reads its source as UTF-8, whatever the locale
    remarks = [(line, f"note: {message}") for line, message in ported.notes]
    for line, message in sorted(remarks + [(line, f"not translated: {message}") for line, message in ported.refusals]):
        print(f"{options.script}:{line}: {message}", file=sys.stderr)
    return int(bool(ported.refusals))


if __name__ == "__main__":
    sys.exit(main())

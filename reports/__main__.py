"""Write a run's report: one HTML page that opens offline, and its tables and figures as files."""

import argparse
import sys
from collections.abc import Sequence

from tune_almen.command import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m reports", description=__doc__)
    parser.add_argument("run", metavar="RUN", help="a run, or a folder that ensemble.fit wrote")
    parser.add_argument("--out", metavar="DIR", help="where report.html and report/ go (default: RUN)")
    flags = parser.parse_args(argv)

    def command() -> None:
        from reports.page import report  # matplotlib takes a second to import.

        print(f"Open the report: {report(flags.run, out=flags.out)}")

    return exit_status(command)


if __name__ == "__main__":
    sys.exit(main())

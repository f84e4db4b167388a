"""Write a run's report: one HTML page that opens offline, and its tables and figures as files."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("reports.__main__")

import argparse
from collections.abc import Sequence

from almen_runtime.command import exit_status
from almen_runtime.paths import address_of


def main(argv: Sequence[str] | None = None, prog: str = "python -m reports") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    parser.add_argument("run", metavar="RUN", help="A run, an export, or the --out folder of a fit.")
    parser.add_argument("--out", metavar="DIR", help="The folder for report.html and report/. (default: RUN)")
    flags = parser.parse_args(argv)

    def command() -> None:
        from reports.page import report  # matplotlib takes a second to import.

        page = report(flags.run, out=flags.out)
        print(f"Open the report: {page}")
        if address := address_of(page):
            print(f"It is also at {address}")

    return exit_status(command)

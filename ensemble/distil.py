"""Train one small model on an ensemble's answers, and compare it with the ensemble and with the same model alone."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.distil")

import argparse
import shlex
from collections.abc import Sequence

from almen_runtime.command import exit_status, say
from almen_runtime.prediction.flags import add_reading_flags
from ensemble.distillation.comparison import Distillation
from ensemble.distillation.pipeline import DEFAULT_STUDENT, distil
from ensemble.distillation.summary import distillation_text
from ensemble.record import Ensemble
from search_spaces.flags import add_option
from search_spaces.schema import TUNING_OPTIONS

__all__ = ["Distillation", "distil", "main"]


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.distil") -> int:
    usage = "%(prog)s RUN --student MODEL [--unlabelled FILE] --out DIR [options]"
    parser = argparse.ArgumentParser(prog=prog, usage=usage, description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("run", metavar="RUN", help="The teacher: a run with a fitted ensemble, or the --out folder of a fit.")
    add("--student", default=DEFAULT_STUDENT, metavar="MODEL", help="The encoder to train. (default: %(default)s)")
    add("--unlabelled", "--unlabeled", metavar="FILE", help="More text of the same kind. It needs no labels.")
    add("--out", required=True, metavar="DIR", help="The student's run. The same command goes on with it.")
    add("--train", metavar="FILE", help="The teacher's train rows, if they are not where its search found them.")
    add("--dev", metavar="FILE", help="The same for its dev rows.")
    add("--no-alone", action="store_false", dest="alone", help="Do not also train the student without the teacher.")
    add("--device", metavar="NAME", help="Where the teacher runs, such as cpu or cuda:1. (default: a GPU, if any)")
    add("--json", action="store_true", help="Print distillation.json in place of the table.")
    add_reading_flags(parser.add_argument_group("reading the unlabelled file").add_argument)
    searching = parser.add_argument_group("the student's search")
    for option in TUNING_OPTIONS.values():
        add_option(searching.add_argument, option)
    flags = vars(parser.parse_args(argv))

    def command() -> None:
        as_json, result = flags.pop("json"), distil(**flags)
        if as_json:
            print(result.model_dump_json(indent=2), flush=True)
        else:
            print("\n" + distillation_text(result, Ensemble.open(result).task), flush=True)
        say(f"\nTo ship it: tune-almen export {shlex.quote(flags['out'])} --out DIR --format onnx --int8")

    return exit_status(command)

"""The `tune-almen` command. Unlike `python -m`, it never takes a file in the current folder for one of our modules."""

import argparse
import sys

from tune_almen.launch import launch

COMMANDS = {
    "train": ("almen.train_command", "Go from labelled text to an ensemble and its report. Start here."),
    "search": ("tune_almen.search", "Search how to fine-tune encoders: the first step of train."),
    "fit": ("ensemble.fit", "Combine the best models of a search into an ensemble."),
    "predict": ("ensemble.predict", "Label new rows with an ensemble."),
    "export": ("ensemble.export", "Copy an ensemble into a folder that needs no run."),
    "evaluate": ("ensemble.evaluate", "Score an ensemble on new labelled rows."),
    "suggest": ("ensemble.suggest", "Choose the unlabelled rows that are most worth labelling next."),
    "distil": ("ensemble.distil", "Train one small model on an ensemble's answers."),
    "serve": ("ensemble.serve", "Answer HTTP requests with an ensemble."),
    "report": ("reports.__main__", "Write an HTML report of a run."),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tune-almen", epilog="tune-almen COMMAND --help lists a command's flags.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, add_help=False)
        command.set_defaults(name=name, module=module)
    chosen = parser.parse_args(sys.argv[1:2])
    launch(chosen.module, sys.argv[2:], f"tune-almen {chosen.name}")

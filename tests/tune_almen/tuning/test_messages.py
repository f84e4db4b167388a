import io
import logging
import re
import sys

import pytest

from almen_runtime.errors import InputError
from tune_almen.search import search
from tune_almen.tuning.display.result_summary import result_text
from tune_almen.tuning.display.search_log import SearchLog


def logged(folder):
    return re.sub(r"^[-\d]{10} [:\d]{8} ", "", (folder / "search.log").read_text(), flags=re.MULTILINE)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_every_message_reaches_notify_and_the_log_and_nothing_else_is_printed(inline, monkeypatch, capsys):
    monkeypatch.setattr("tune_almen.kinds.base.at_chance", lambda *_: True)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    inline()
    assert logged(inline.folder) == "".join(f"{line}\n" for line in inline.said)
    for words in ("Columns:", "Checking", "Trials ", "completed at step", "rose above chance"):
        assert any(words in line for line in inline.said)
    assert (terminal.getvalue(), capsys.readouterr().out) == ("", "")


def test_on_a_terminal_the_log_gets_the_messages_but_not_the_live_table(inline, base, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    inline.jobs = []
    search(out=inline.folder, **base)
    assert "\x1b[" in terminal.getvalue() and "pruned" in terminal.getvalue()
    assert "completed at step" in logged(inline.folder) and "\x1b" not in logged(inline.folder)
    assert all(line in terminal.getvalue() for line in logged(inline.folder).splitlines())


def test_the_result_and_the_next_step_come_before_the_details(inline):
    run = inline(seeds=[1, 2], learning_rates=[1e-3])
    best = max((member.info for member in run.members()), key=lambda info: info.dev_score)
    result, next_step, _, details, *_ = result_text(run).splitlines()
    assert result == f"Result: dev accuracy {100 * best.dev_score:.1f}, by {best.name}, the best of 2 members"
    assert next_step == f"Next:   tune-almen fit {run.folder}"
    assert details.startswith("Members")


def test_a_refused_search_adds_nothing_to_the_log(inline):
    before = logged(inline(epochs=1).folder)
    with pytest.raises(InputError, match="epochs was 1"):
        inline(epochs=2)
    assert logged(inline.folder) == before


def test_a_library_imported_during_a_search_prints_again_after_it(capsys):
    with SearchLog(print).capturing_libraries():
        handler = logging.StreamHandler()
        handler.emit(logging.makeLogRecord({"msg": "during"}))
    handler.emit(logging.makeLogRecord({"msg": "after"}))
    assert capsys.readouterr().err == "after\n"

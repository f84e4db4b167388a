"""The commands, flags, spaces and links in the docs stay valid."""

import argparse
import importlib
import re
import shlex
import tomllib
from string import Template

import pytest

from almen.cli import COMMANDS
from search_spaces.loading import load_space, preset_names
from search_spaces.schema import OPTIONS
from tests.searches import ROOT

SITE = [*sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "docs").glob("*/*.md"))]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *SITE]
PACKAGES = ("almen_runtime", "search_spaces", "tune_almen", "ensemble", "reports", "almen", "benchmarks")
COMMAND = re.compile(r"tune-almen ([a-z]+)\b((?:\\\n|[^\n])*)")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def expanded(script):
    """With the values of the shell variables that it sets."""
    variables = {}
    for name, value in re.findall(r'^(\w+)="(.*?)"$', script, re.MULTILINE | re.DOTALL):
        variables[name] = Template(" ".join(value.split())).safe_substitute(variables)
    return Template(script).safe_substitute(variables)


class Parsed(Exception):
    pass


@pytest.mark.parametrize(
    ("module", "words"),
    [found for page in PAGES for block in blocks(page, "(?:sh|console)") for found in COMMAND.findall(expanded(block))],
)
def test_documented_commands_parse(module, words, monkeypatch):
    def stop(command):
        raise Parsed

    command, parsed = (
        importlib.import_module(COMMANDS[module][0]),
        shlex.split(words.replace("\\\n", " "), comments=True),
    )
    monkeypatch.setattr(command, "exit_status", stop)
    with pytest.raises(Parsed):
        command.main(parsed)
    if module in ("search", "train"):
        flags: argparse.Namespace = command.build_parser().parse_args(parsed)
        preset = None if str(flags.space).endswith(".toml") else flags.space
        load_space(preset, **{name: getattr(flags, name) for name in OPTIONS})


@pytest.mark.parametrize("toml", [block for page in PAGES for block in blocks(page, "toml")])
def test_documented_spaces_load(toml):
    assert load_space(tomllib.loads(toml))


def test_the_reference_names_every_flag_and_preset_and_no_other_flag():
    page = (ROOT / "docs" / "reference" / "settings.md").read_text(encoding="utf-8")
    flags = {option.flag for option in OPTIONS.values()} | {"--space", "--out", "--dry-run", "--estimate", "--json"}
    assert set(re.findall(r"`(--[a-z0-9-]+)", page)) == flags
    assert all(f"`{name}`" in page for name in preset_names())


def test_every_file_that_the_architecture_names_exists():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    files = [path.as_posix() for package in (*PACKAGES, "tests") for path in (ROOT / package).rglob("*.py")]
    named = set(re.findall(r"[\w/]+\.py\b", page))
    assert len(named) > 20
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_every_flag_in_the_docs_is_in_the_code():
    sources = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    known = {flag for path in sources for flag in re.findall(r'"(--[a-z0-9-]+)"[,)]', path.read_text(encoding="utf-8"))}
    written = {flag for page in PAGES for flag in re.findall(r"`(--[a-z0-9-]+)", page.read_text(encoding="utf-8"))}
    assert len(written) > 50
    assert written - known == set()


def test_every_benchmark_in_the_docs_exists():
    named = {name for page in PAGES for name in re.findall(r"benchmarks\.(\w+)", page.read_text(encoding="utf-8"))}
    assert named
    assert named <= {path.stem for path in (ROOT / "benchmarks").iterdir()}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files_and_headings(page):
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


def test_the_site_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(page.relative_to(ROOT / "docs").as_posix() for page in SITE)

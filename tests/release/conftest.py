"""The promises of released commits. These tests use public names alone, and no change to the product edits them."""

import shutil

import pytest

from tests.searches import ROOT

RELEASES = sorted((ROOT / "tests" / "fixtures").glob("release-*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    """Work in a copy of all that a release stored: its data, backbone, runs, ensembles and exports."""
    folder = shutil.copytree(request.param, tmp_path / "moved")
    monkeypatch.chdir(folder)
    return folder

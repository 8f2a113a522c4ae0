import sys

import pytest


@pytest.fixture(autouse=True)
def _restore_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

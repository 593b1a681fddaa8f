import json
import sys
from types import SimpleNamespace

import pytest

import interp
from interp.core import extras


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        ({"url": "file:///my%20code", "dir_info": {"editable": True}}, "pip install -e '/my code[dask]'"),
        ({"url": "file:///a.whl", "archive_info": {}}, "pip install 'interp[dask] @ file:///a.whl'"),
        (
            {"url": "file:///repo", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "pip install 'interp[dask] @ git+file:///repo@abc'",
        ),
        ({}, "pip install 'interp[dask] @ THE_FOLDER_OR_GIT_URL'"),
    ],
)
def test_a_missing_extra_says_how_to_install_it_from_where_interp_came(monkeypatch, origin, command):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.setattr(extras, "distribution", lambda _: SimpleNamespace(read_text=lambda _: json.dumps(origin)))
    with pytest.raises(interp.InterpError) as error, interp.workers(1):
        pass
    assert str(error.value) == f"workers need the dask extra; run: {command}"

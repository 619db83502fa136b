"""Writing a file by rename."""

import os
from pathlib import Path

import pytest

from raydbg.storage import home
from raydbg.storage.atomic import replacing


def files_in(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def refuse_link(source, target):
    raise PermissionError


@pytest.mark.parametrize("has_hard_links", [True, False])
@pytest.mark.parametrize(
    ("before", "overwrite", "after"),
    [(None, True, "new"), ("old", True, "new"), (None, False, "new"), ("old", False, "old")],
)
def test_one_whole_file_is_left(tmp_path, monkeypatch, has_hard_links, before, overwrite, after):
    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse_link)
    if before is not None:
        (tmp_path / "file").write_text(before)
    with replacing(str(tmp_path / "file"), overwrite=overwrite) as temporary:
        Path(temporary).write_text("new")
    assert files_in(tmp_path) == {"file": after}


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_an_error_leaves_only_the_old_file(tmp_path, error):
    (tmp_path / "file").write_text("old")
    with pytest.raises(error), replacing(str(tmp_path / "file")) as temporary:
        Path(temporary).write_text("half")
        raise error
    assert files_in(tmp_path) == {"file": "old"}


def test_the_caller_may_name_the_temporary_file(tmp_path):
    with replacing(str(tmp_path / "file"), str(tmp_path / "file.part")) as temporary:
        Path(temporary).write_text("new")
        assert files_in(tmp_path) == {"file.part": "new"}


def test_a_link_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "first").write_text("1")
    (tmp_path / "second").write_text("2")
    (tmp_path / "link").symlink_to("first")
    with replacing(str(tmp_path / "link")) as temporary:
        os.symlink("second", temporary)
    assert files_in(tmp_path) == {"first": "1", "second": "2", "link": "2"}


def test_a_marker_is_written_though_its_empty_folder_is_removed_meanwhile(tmp_path, monkeypatch):
    rename = os.replace

    def remove_the_folder_first(source, target):
        monkeypatch.setattr(os, "replace", rename)
        (tmp_path / "job").rmdir()
        rename(source, target)

    monkeypatch.setattr(os, "replace", remove_the_folder_first)
    home.write_marker(str(tmp_path / "job" / "marker"), 1000.0, "text")
    assert files_in(tmp_path / "job") == {"marker": "text"}
    assert (tmp_path / "job" / "marker").stat().st_mtime == 1000.0

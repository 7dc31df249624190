import os
import stat

import pytest

from tsfinder.files import replacing


def replace(file, **options):
    """Returns the mode that the draft had while it was written."""
    with replacing(file, **options) as draft:
        draft.write_text("new")
        return mode(draft)


def mode(file):
    return stat.S_IMODE(file.stat().st_mode)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "real").mkdir()
    (file := tmp_path / "real/list.conf").write_text("old")
    os.utime(file, (0, 0))
    return file


@pytest.mark.parametrize("dangling", [False, True])
def test_a_link_stays_and_its_target_is_replaced(tmp_path, old, dangling):
    (link := tmp_path / "link.conf").symlink_to("real/list.conf")
    if dangling:
        old.unlink()
    replace(link)
    assert (link.is_symlink(), old.read_text(), list(old.parent.iterdir())) == (True, "new", [old])


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o444, 0o664], ids=oct)
def test_permissions_are_kept_and_the_draft_is_private(old, permissions):
    old.chmod(permissions)
    (old.parent / ".list.conf.draft").write_text("left by a killed process")
    assert (replace(old), mode(old), old.read_text()) == (0o600, permissions, "new")
    assert old.stat().st_mtime > 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize(("may_chown", "expected"), [(True, (12, 34, 0o640)), (False, (0, os.getegid(), 0o600))])
def test_the_owner_is_kept_or_the_new_group_gets_no_access(old, monkeypatch, may_chown, expected):
    def refuse(*_):
        raise PermissionError

    os.chown(old, 12, 34)
    old.chmod(0o640)
    if not may_chown:
        monkeypatch.setattr(os, "chown", refuse)
    replace(old)
    assert (old.stat().st_uid, old.stat().st_gid, mode(old)) == expected


def test_a_new_file_has_the_usual_permissions_and_a_key_is_private(tmp_path, old):
    replace(tmp_path / "new")
    assert mode(tmp_path / "new") == mode(old)
    assert (replace(old, private=True), mode(old)) == (0o600, 0o600)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        replace(pipe)
        assert (reader.read(), pipe.is_fifo()) == ("new", True)


def test_a_failure_leaves_the_old_file(old):
    with pytest.raises(KeyError), replacing(old) as draft:
        draft.write_text("half")
        raise KeyError
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])

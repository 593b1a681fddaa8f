import hashlib
import os
import time

from interp.core import digests


def test_a_file_is_hashed_once_and_again_after_a_write_that_keeps_its_size_and_date(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_LONGEST_TICK_SECONDS", 0.05)
    path, reads, real = tmp_path / "file", [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: reads.append(1) or real(*arguments))
    for count, content in enumerate((b"one", b"two"), start=1):
        path.write_bytes(content)
        os.utime(path, (1, 1))
        time.sleep(0.1)
        assert {digests.file_digest(path) for _ in range(3)} == {hashlib.sha256(content).hexdigest()}
        assert len(reads) == count


def test_a_file_that_was_just_written_is_not_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_LONGEST_TICK_SECONDS", 3600)
    monkeypatch.setattr(digests, "_HASHED", {})
    (tmp_path / "file").write_bytes(b"one")
    assert digests.file_digest(tmp_path / "file") == hashlib.sha256(b"one").hexdigest() and not digests._HASHED

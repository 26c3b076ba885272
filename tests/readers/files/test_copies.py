import os
import tempfile

from streamcheck.readers.files.copies import temporary_folder


def test_only_the_folders_of_dead_processes_are_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandoned, new, foreign = (tmp_path / name for name in ("streamcheck-files-a", "streamcheck-files-b", "other"))
    with temporary_folder() as in_use:
        for folder in (abandoned, new, foreign):
            folder.mkdir()
            (folder / "0").touch()
        for folder in (abandoned, foreign, in_use):
            os.utime(folder, (0, 0))
        with temporary_folder() as latest:
            assert set(tmp_path.iterdir()) == {in_use, latest, new, foreign}
    assert set(tmp_path.iterdir()) == {new, foreign}

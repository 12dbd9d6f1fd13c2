from pathlib import Path
from types import SimpleNamespace

import pytest

from core.sandbox import earlier_files
from storage.queries import folders


class Crash(Exception):
    pass


@pytest.mark.parametrize("renames_before_the_crash", [0, 1])
async def test_a_crash_while_an_earlier_upload_is_moved_loses_no_path(tmp_path, monkeypatch, renames_before_the_crash):
    async def read(query, *_):
        return "app" if query is folders.project_of_message else []

    db = SimpleNamespace(read=read)
    settings = SimpleNamespace(shared_dir=tmp_path, shared_with=lambda project: tmp_path / "projects" / project)
    (upload := tmp_path / "files" / "om_1").mkdir(parents=True)
    (upload / "a.txt").write_text("kept")
    replace, allowed = Path.replace, [True] * renames_before_the_crash

    def replace_or_crash(path, target):
        if not (allowed and allowed.pop()):
            raise Crash
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Path, "replace", replace_or_crash)
        await earlier_files.sort(db, settings)
    await earlier_files.sort(db, settings)
    assert [*upload.parent.iterdir()] == [upload] and (upload / "a.txt").read_text() == "kept"
    assert upload.resolve() == tmp_path / "projects" / "app" / "files" / "om_1"

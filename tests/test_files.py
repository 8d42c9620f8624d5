import itertools
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camo_space.files import draft_of, walk_files, write_whole


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def listed(root, top=None, **options):
    return [path.relative_to(root).as_posix() for path in walk_files(top or root, **options)]


def test_files_come_sorted_without_hidden_system_and_skipped_ones(tmp_path):
    touch(tmp_path, "b.jpg", "a/z.jpg", "a.jpg", "c/d/e.jpg", ".git/x", "._a.jpg", "Thumbs.db", "skipped/x.jpg")
    assert listed(tmp_path, skip=lambda folder: folder.name == "skipped") == ["a/z.jpg", "a.jpg", "b.jpg", "c/d/e.jpg"]


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 4))))
def test_linked_folders_are_listed_once_under_their_own_names(tmp_path_factory, links):
    root = tmp_path_factory.mktemp("links")
    folders = [root, root / "m", root / "m/n", root / "p", root / "q"]
    for folder in folders:
        touch(folder, "photo.jpg")
    for source, target in links:
        (folders[source] / f"a-link-{target}").symlink_to(folders[target])
    assert sorted(walk_files(root)) == sorted(folder / "photo.jpg" for folder in folders)


def test_folders_that_all_link_to_each_other_are_each_read_once(tmp_path, monkeypatch):
    folders = [tmp_path / f"site-{number}" for number in range(25)]
    for folder in folders:
        touch(folder, "a.jpg")
    for source, target in itertools.product(folders, repeat=2):
        (source / target.name).symlink_to(target)
    reads, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: reads.append(folder) or scandir(folder))
    for top in (folders[0], folders):
        reads.clear()
        assert len(listed(tmp_path, top)) == len(reads) == 25


def test_links_to_files_keep_their_names(tmp_path):
    """Data sets link the masks of all their empty photos to one file."""
    touch(tmp_path, "blank.png")
    for name, target in {"a.png": "blank.png", "itself.png": "itself.png", "lost.png": "nowhere"}.items():
        (tmp_path / name).symlink_to(target)
    assert listed(tmp_path) == ["a.png", "blank.png", "itself.png", "lost.png"]


def test_an_interrupted_write_leaves_the_earlier_file_and_no_draft(tmp_path):
    path = tmp_path / "new/table.csv"
    write_whole(path, b"first")
    with pytest.raises(KeyboardInterrupt), draft_of(path) as draft:
        draft.write_bytes(b"sec")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"first" and list(path.parent.iterdir()) == [path]

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camo_space import CamoSpaceError
from camo_space.labels import DEFAULT_VOCABULARY, OVCAMO_SEEN, OVCAMO_UNSEEN, read_labels, split_labels

NAMES = ("frog", "stick insect", "Moth")


@pytest.mark.parametrize(
    "typed",
    [
        "frog, stick insect, Moth",
        "frog;stick  insect;Moth;",
        "frog\r\n\r\nstick insect\r\nMoth\r\n",
        " frog ,, FROG\tstick\u00a0insect\uff0cMoth\u3001moth",
        "1. frog\n2) stick insect\n- Moth",
        '["frog", "stick insect", "Moth"]',
        ["frog", " stick insect ", "", "Moth", "Frog"],
    ],
)
def test_names_as_people_type_them(typed):
    assert read_labels(typed) == NAMES


def test_scripts_and_list_items_stay_whole():
    assert read_labels(["\u86d9", "\u043b\u044f\u0433\u0443\u0448\u043a\u0430", "frog, green"]) == (
        "\u86d9",
        "\u043b\u044f\u0433\u0443\u0448\u043a\u0430",
        "frog, green",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_text_file(tmp_path, encoding):
    path = tmp_path / "names.txt"
    path.write_text("frog\r\nstick insect\r\nMoth", encoding=encoding)
    assert read_labels(path) == read_labels(str(path)) == NAMES
    assert split_labels(str(path)) == (str(path),)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("names.txt", "# From the field guide, 2nd edition\nfrog, stick insect\nMoth"),
        ("names.txt", "```text\nfrog\nstick insect\nMoth\n```"),
        ("names.csv", "frog,stick insect,Moth\r\n"),
        ("names.csv", "Species\r\nfrog\r\n\r\nstick insect\r\nMoth\r\n"),
        ("names.csv", "0,frog,\n1,stick insect,\n2,Moth,\n,,\n"),
        ("names.CSV", 'sep=;\nid;Common name;Remarks\n1;frog;"wet; green"\n2;stick insect\n3;Moth;"at\nnight"\n'),
        ("names.tsv", "class_name\tcount\nfrog\t2\nstick insect\t1\nMoth\t0\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_labels(tmp_path / name) == NAMES


def test_a_table_keeps_its_cells_whole_and_two_columns_of_words_are_refused(tmp_path):
    path = tmp_path / "names.csv"
    path.write_text('"frog, green"\nmoth\n')
    assert read_labels(path) == ("frog, green", "moth")
    path.write_text("frog,Rana\nmoth,Biston\n")
    with pytest.raises(CamoSpaceError, match="2 columns"):
        read_labels(path)


def test_a_bare_word_is_a_name_even_beside_such_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frog").write_text("moth")
    assert read_labels("frog") == ("frog",)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_not_misread(tmp_path, encoding):
    (tmp_path / "names.txt").write_text("frog\ncam\u00e9l\u00e9on", encoding=encoding)
    with pytest.raises(CamoSpaceError, match="UTF-8"):
        read_labels(tmp_path / "names.txt")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (" , ;", "No names"),
        ([], "No names"),
        (["frog", 3], "holds 3"),
        ("missing.txt", "missing.txt cannot be read"),
        ("x" * 101, "limit is 100"),
        ([f"name {index}" for index in range(1001)], "limit is 1,000"),
    ],
)
def test_refusals(labels, message):
    with pytest.raises(CamoSpaceError, match=message):
        read_labels(labels)


@given(st.lists(st.text(st.characters(categories=["Lu", "Ll", "Lo"]), min_size=1, max_size=5), min_size=1, max_size=8))
def test_reading_twice_changes_nothing(names):
    once = split_labels(", ".join(names))
    assert read_labels(once) == once


def test_the_default_vocabulary_is_ovcamos():
    assert (len(OVCAMO_SEEN), len(OVCAMO_UNSEEN), len(set(DEFAULT_VOCABULARY))) == (14, 61, 75)
    assert "raccoon" in DEFAULT_VOCABULARY

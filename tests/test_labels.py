import zipfile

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
        ("names.csv", "Scientific name\nfrog\nstick insect\nMoth\n"),
        ("names.csv", "scientificName,taxonID\nfrog,a1\nstick insect,a2\nMoth,a3\n"),
        ("names.csv", "Tier;Anzahl\nfrog;2\nstick insect;1\nMoth;\n"),
        ("names.csv", "Class,Latin name,Common name (EN)\nAmphibia,Rana,frog\nInsecta,,stick insect\nInsecta,,Moth"),
        ("names.csv", "Black Forest, 2024;\n;\nNotes;Species:\nwet, green, small, loud;frog\n;stick insect\n;Moth\n"),
        ("names.csv", "Species of the Black Forest\n\nfrog\nstick insect\nMoth\n"),
        ("names.txt", "My checklist\nfrog, stick insect\nMoth\n"),
        ("names.txt", "Plot 4\n\nTaxon\nfrog, stick insect\nMoth\n"),
        ("names.txt", "Count\tName\r\n2\tfrog\r\n1\tstick insect\r\n0\tMoth\r\n"),
        ("names.csv", "Species names\nTaxon\nfrog\nstick insect\nMoth\n"),
        ("names.csv", "Our names,\ntaxonRank,Taxon\nspecies,frog\norder,stick insect\norder,Moth\n"),
        ("names.csv", "frog,NA\nstick insect,1\nMoth,2\n"),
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
    path.write_text("Species\nBufo bufo (Linnaeus, 1758)\nmoth\n")
    assert read_labels(path) == ("Bufo bufo (Linnaeus, 1758)", "moth")
    path.write_text("frog,Rana\nmoth,Biston\n")
    with pytest.raises(CamoSpaceError, match="2 columns"):
        read_labels(path)


def test_a_bare_word_is_a_name_even_beside_such_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frog").write_text("moth")
    assert read_labels("frog") == ("frog",)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", "Erdkröte, Grünspecht, Waldkäuzchen, Großer Frostspanner"),
        ("cp1252", "Phalène du bouleau, Crapaud épineux, Chouette hulotte"),
        ("cp1252", "Búho real, Camaleón, Araña"),
        ("cp1252", "Wilson\u2019s snipe, Cooper\u2019s hawk, frog"),
        ("cp1250", "Ropucha obecná, Výr velký, Ještěrka, Křepelka"),
        ("cp1251", "лягушка, мотылёк, заяц-беляк"),
        ("cp932", "カエル, フクロウ, ナナフシ"),
        ("mac_roman", "Erdkröte, Grünspecht, Waldkäuzchen"),
        ("utf-16", "frog, caméléon"),
        ("utf-8", "frog, é, 蛙"),
    ],
)
def test_the_encodings_in_which_excel_saves(tmp_path, encoding, names):
    (tmp_path / "names.csv").write_bytes(f"Name, {names}, ".replace(", ", "\r\n").encode(encoding))
    assert read_labels(tmp_path / "names.csv") == tuple(names.split(", "))


def test_a_workbook_is_refused_with_the_way_on(tmp_path):
    with zipfile.ZipFile(tmp_path / "names.xlsx", "w") as workbook:
        workbook.writestr("xl/sharedStrings.xml", "<t>frog</t>")
    with pytest.raises(CamoSpaceError, match="Save it as CSV"):
        read_labels(str(tmp_path / "names.xlsx"))


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize("text", ["label,bottle,cap\n", "animals\npeople\nvehicles", "species A\nspecies B", "art\n"])
def test_names_that_look_like_headings_are_kept(tmp_path, suffix, text):
    (tmp_path / f"names{suffix}").write_text(text)
    assert read_labels(tmp_path / f"names{suffix}") == split_labels(text)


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

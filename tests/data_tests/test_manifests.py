"""Delimited manifests, as people really save them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources_for_tests import read, write

from timbrel.data.sources.table import read_table
from timbrel.data.spreadsheet import protect, table_writer
from timbrel.errors import TimbrelError

ONE, TWO, THREE = '"Well, he said; it cost 1,000', "Plain, and simple.", 'She said "no" then.'
EXPECTED = [("a1", ONE), ("a2", TWO), ("a3", THREE)]


def plain(form="{}|{}", end="\n"):
    return "".join(form.format(*row) + end for row in EXPECTED)


def saved(header, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([*header, *EXPECTED])
    return text.getvalue()


@pytest.fixture
def folder(tmp_path):
    for name, _ in EXPECTED:
        write(tmp_path / "wavs" / f"{name}.wav")
    return tmp_path


VARIANTS = {
    "two columns": plain(),
    "three columns": plain("{0}|{1}|{1}"),
    "empty third column": plain("{}|{}|"),
    "tabs": plain("{}\t{}"),
    "unquoted semicolons": plain("{};{}"),
    "unquoted commas": plain("{},{}"),
    "three columns of semicolons": plain("{0};{1};{1}"),
    "spaces around": plain(" {} | {} "),
    "bom and crlf": "\ufeff" + plain(end="\r\n"),
    "cr": plain(end="\r"),
    "empty rows": "\n" + plain(end="\n|\n \n"),
    "title": "My recordings, 2024\n\n" + plain(),
    "title and header": "Take two;\n" + saved([["ID", "Text"]], delimiter=";"),
    "header": "File Name|TRANSCRIPT\n" + plain(),
    "header and unquoted commas": "id,text\n" + plain("{},{}"),
    "repeated header": "id|text\n" + plain() + "id|text\n",
    "columns swapped": "text|id\n" + plain("{1}|{0}"),
    "extensions": plain("{}.wav|{}"),
    "stale extensions": plain("{}.mp3|{}"),
    "relative paths": plain("./wavs/{}.wav|{}"),
    "windows paths": plain("wavs\\{}.WAV|{}"),
    "another machine": plain("C:\\Users\\me\\voice\\wavs\\{}.wav|{}"),
    "spreadsheet": saved([]),
    "spreadsheet with pipes": saved([], delimiter="|"),
    "spreadsheet with tabs": saved([["path", "sentence"]], delimiter="\t"),
    "everything quoted": saved([["id", "text"]], delimiter="|", quoting=csv.QUOTE_ALL),
    "line break in a cell": saved([["id", "text"]]).replace("and simple", "and\r\nsimple"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_clips(folder, variant):
    write(folder / "metadata.csv", VARIANTS[variant])
    clips, skips = read(folder)
    assert ([(clip.id, clip.text) for clip in clips], skips) == (EXPECTED, [])
    assert [clip.audio.stem for clip in clips] == ["a1", "a2", "a3"]


def test_a_quotation_across_rows_does_not_join_them(folder):
    write(folder / "metadata.csv", 'a1|"It opens here\na2|"Whole."\na3|and closes here"\n')
    assert [c.text for c in read(folder)[0]] == ['"It opens here', '"Whole."', 'and closes here"']


def test_the_normalised_column_is_preferred(folder):
    write(folder / "metadata.csv", "a1|In 1455|In fourteen fifty-five\na2|Dr. No|Doctor No\n")
    assert [clip.text for clip in read(folder)[0]] == ["In fourteen fifty-five", "Doctor No"]


def test_labels_come_from_columns(folder):
    write(
        folder / "metadata.csv",
        "id;text;Speaker;Language;Emotion;trait_pace;traits\n"
        "a1;Cafe\u0301;Ann;German;Angry:0.5,whisper:0.25;-0,5;pitch=1,5\n",
    )
    (clip,), _ = read(folder)
    assert (clip.text, clip.speaker, clip.language) == ("Caf\u00e9", "Ann", "de")
    assert clip.emotions == {"angry": 0.5, "whisper": 0.25}
    assert clip.traits == {"pace": -0.5, "pitch": 1.5}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a1|ann|Hello there.\na2|bob|Good night.\n", "3 columns and no header"),
        ("id|words\na1|Hello.\n", "metadata.csv:1 has the columns id, words"),
        ("id|text|Text\na1|Hello.|Bye.\n", "two columns text"),
        ("a1 Hello\n", "metadata.csv:1 has one column"),
        ("a1|Hi\na2|Caf\u00e9\n".encode("cp1252"), "metadata.csv:2 is not UTF-8"),
        ("\n\n", "is empty"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(folder, content, cause):
    write(folder / "metadata.csv", content)
    with pytest.raises(TimbrelError, match=cause):
        read(folder)


def test_a_bad_row_is_listed_with_its_line(folder):
    rows = ["id|text|trait_pace", "a1|Fine.|1", "gone|Hi.|1", "a2|A|B|1", "a3|Hi.|1,234"]
    manifest = write(folder / "metadata.csv", "\n".join(rows))
    clips, skips = read(folder)
    assert [clip.id for clip in clips] == ["a1"]
    assert [(skip.reason, skip.origin) for skip in skips] == [
        ("missing", f"{manifest}:3"),
        ("bad-row", f"{manifest}:4"),
        ("bad-row", f"{manifest}:5"),
    ]


def test_a_file_of_the_same_name_in_another_folder_is_not_taken(tmp_path):
    for path in ("ann/1.wav", "bob/1.wav", "ann/2.wav"):
        write(tmp_path / path)
    write(tmp_path / "metadata.csv", "D:\\x\\bob\\1.wav|Bob.\nbob/2|No.\n1|Whose?\n2|Ann.\n")
    clips, skips = read(tmp_path)
    assert [clip.id for clip in clips] == ["bob/1", "ann/2"]
    assert [skip.reason for skip in skips] == ["missing", "bad-row"]


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(st.text("a1 ,;|\"'=+-@Δ", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_a_written_table_reads_back_and_holds_no_formula(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    with table_writer(path, ["id", "text"]) as add_row:
        for text in texts:
            add_row(["007", text])
    assert [row.values for row in read_table(path)] == [{"id": "007", "text": t} for t in texts]
    assert not any(protect(text).startswith(tuple("=+-@")) for text in texts)

"""Every layout of a corpus gives the same kind of clip."""

import json
from types import SimpleNamespace

import huggingface_hub
import pyarrow
import pyarrow.parquet
import pytest
from sources_for_tests import FILES, read, write, write_records

from timbrel.errors import TimbrelError


def brief(source, **options):
    clips, skips = read(source, **options)
    assert skips == []
    return [(clip.id, clip.text, clip.speaker) for clip in clips]


def write_parquet(path):
    rows = [
        {"audio": {"bytes": FILES[0].read_bytes(), "path": "x/a.flac"}, "text": "In 1455"}
        | {"normalized_text": "In fourteen fifty-five", "speaker_id": 7, "emotion": 1}
    ]
    features = {"emotion": {"_type": "ClassLabel", "names": ["calm", "angry"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, metadata=metadata), path)
    return path


def test_json_lines_survive_a_broken_line(tmp_path):
    write(tmp_path / "a.wav")
    record = json.dumps({"audio_filepath": "a.wav", "Text": "Hi.", "traits": {"pace": 2}})
    clips, skips = read(write(tmp_path / "m.jsonl", f"\ufeff{record}\r\n\r\n{record[:-9]}\n7\n"))
    assert [(clip.id, clip.text, clip.traits) for clip in clips] == [("a", "Hi.", {"pace": 2})]
    assert [skip.origin[-2:] for skip in skips] == [":3", ":4"]


def test_audio_folder_with_splits(tmp_path):
    write(tmp_path / "train/data/a.mp3")
    write(tmp_path / "test/b.mp3")
    write(tmp_path / "train/metadata.csv", "file_name,transcription\ndata/a.mp3,One.\n")
    write_records(tmp_path / "test/metadata.jsonl", [{"file_name": "b.mp3", "text": "Two."}])
    assert brief(tmp_path) == [("b", "Two.", ""), ("data/a", "One.", "")]


def test_common_voice_reads_only_validated_clips(tmp_path):
    header = "client_id\tpath\tsentence\tup_votes\tage\tlocale\n"
    write(tmp_path / "el/validated.tsv", header + 'f00\tcv_1.mp3\t"Δεν ήξερα\t2\t\tel\n')
    write(tmp_path / "el/invalidated.tsv", header + "f00\tcv_2.mp3\tΌχι\t0\t\tel\n")
    write(tmp_path / "el/clips/cv_1.mp3")
    write(tmp_path / "el/clips/cv_2.mp3")
    assert brief(tmp_path) == brief(tmp_path / "el") == [("cv_1", '"Δεν ήξερα', "f00")]
    assert read(tmp_path)[0][0].language == "el"


def test_librispeech(tmp_path):
    write(tmp_path / "SPEAKERS.TXT", "19 | F | train-clean-100\n")
    chapter = tmp_path / "train/19/198"
    write(chapter / "19-198.trans.txt", "19-198-0000 CHAPTER ONE\n19-198-0001 GONE\n")
    write(chapter / "19-198-0000.flac")
    write(chapter / "._19-198-0000.flac")
    clips, skips = read(tmp_path)
    assert [(c.id, c.text, c.speaker) for c in clips] == [("19-198-0000", "CHAPTER ONE", "19")]
    assert [(skip.id, skip.reason) for skip in skips] == [("19-198-0001", "missing")]


def test_libritts_prefers_normalised_text(tmp_path):
    for ending, content in {"wav": "", "original.txt": "2.", "normalized.txt": "Two."}.items():
        write(tmp_path / f"dev/84/121/84_121_000007_000001.{ending}", content)
    assert brief(tmp_path) == [("84_121_000007_000001", "Two.", "84")]


def test_text_beside_each_clip(tmp_path):
    write(tmp_path / "a.TXT", "\ufeffTwo\r\nlines.\r\n")
    for name in ("a.mp3", "a.WAV", "b.m4a", "README.txt"):
        write(tmp_path / name)
    assert brief(tmp_path) == [("a", "Two lines.", ""), ("b", "", "")]
    assert read(tmp_path)[0][0].audio.name == "a.WAV"
    assert brief(tmp_path / "a.mp3") == [("a", "Two lines.", "")]


def test_a_manifest_of_any_name_is_found_unless_there_are_two(tmp_path):
    write(tmp_path / "a.wav")
    write(tmp_path / "notes.txt", "Recorded at home, on Monday.\n")
    write(tmp_path / "lines.txt", "a|Hi.\n")
    assert brief(tmp_path) == [("a", "Hi.", "")]
    write(tmp_path / "older.csv", "a|Hello.\n")
    with pytest.raises(TimbrelError, match=r"several manifests: older\.csv, lines\.txt"):
        read(tmp_path)


def test_parquet(tmp_path):
    shard = write_parquet(tmp_path / "data/train-0.parquet")
    assert brief(tmp_path) == [("a", "In fourteen fifty-five", "7")]
    (clip,), _ = read(shard)
    assert (clip.audio, clip.emotions) == (FILES[0].read_bytes(), {"angry": 1})
    write(shard, shard.read_bytes()[:-50])
    with pytest.raises(TimbrelError, match="cannot be read as Parquet"):
        read(shard)


def test_hub_dataset_from_a_local_stand_in(tmp_path, monkeypatch):
    names = ["en/train-0.parquet", "en/test-0.parquet"]
    fetched = []

    def dataset_info(name):
        if name != "someone/voice":
            raise OSError("not found")
        return SimpleNamespace(sha="abc", siblings=[SimpleNamespace(rfilename=n) for n in names])

    def snapshot_download(name, *, repo_type, revision, allow_patterns):
        fetched.append((repo_type, revision, allow_patterns))
        for file in allow_patterns:
            write_parquet(tmp_path / file)
        return str(tmp_path)

    monkeypatch.setattr(huggingface_hub, "dataset_info", dataset_info)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    assert brief("someone/voice") == [("a", "In fourteen fifty-five", "7")]
    assert fetched == [("dataset", "abc", ["en/train-0.parquet"])]
    names.append("de/train-0.parquet")
    with pytest.raises(TimbrelError, match="several parts: de, en"):
        read("someone/voice")
    assert len(brief("someone/voice", include="de/*")) == 1
    with pytest.raises(TimbrelError, match="not a file or folder here"):
        read("someone/else")

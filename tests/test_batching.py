import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import made_up_dataset, random_lesson, small_config

from timbrel import TimbrelError
from timbrel.codecs.catalogue import MIMI
from timbrel.data.clip import Clip
from timbrel.data.writer import write_dataset
from timbrel.training.config import read_training_config
from timbrel.training.corpus import Corpus, HoldOut
from timbrel.training.packing import pack
from timbrel.training.sampler import Sampler, cut_windows


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return made_up_dataset(tmp_path_factory.mktemp("batching") / "data")


@given(st.integers(1, 2000), st.integers(0, 40), st.integers(0, 40), st.integers(1, 300))
def test_windows_score_each_frame_once(frames, overlap, tail, spare):
    longest = overlap + tail + spare
    windows = cut_windows(frames, longest, overlap, tail)
    assert [t for w in windows for t in range(w.first_scored, w.end)] == list(range(frames))
    assert all(0 < w.end - w.first_scored <= w.end - w.start <= longest for w in windows)
    assert all(w.first_scored - w.start == overlap for w in windows[1:])
    assert windows[-1].end - windows[-1].first_scored >= min(tail, frames)


@given(st.lists(st.integers(1, 400), min_size=1, max_size=12), st.integers(32, 2000))
def test_packing_holds_every_lesson_once_within_the_limit(lengths, max_rows):
    lessons = [random_lesson(small_config(), frames=length) for length in lengths]
    pieces = pack(lessons, max_rows, np.random.default_rng(0))
    assert sorted(id(lesson) for _, held in pieces for lesson in held) == sorted(map(id, lessons))
    assert sum(len(batch.scored) for batch, _ in pieces) == sum(lengths)
    assert all(len(batch.ids) == 1 or batch.positions.numel() <= max_rows for batch, _ in pieces)


def test_no_validation_sentence_is_trained_on(dataset):
    corpus = Corpus([dataset, dataset], HoldOut(0.1))
    held, trained = (
        {corpus[n].text for n in part} for part in (corpus.validation, corpus.training)
    )
    assert len(corpus.validation) == 24
    assert not held & trained


def test_epochs_depend_on_the_pair_of_seed_and_epoch_and_cover_the_corpus(dataset):
    corpus = Corpus([dataset], HoldOut(0))

    def order(seed, epoch):
        recipe, _ = read_training_config(None, {"seed": seed, "batch_frames": 200})
        batches = Sampler(corpus, None, recipe).epoch(epoch)
        assert all(160 < batch[:, 3].sum() < 220 for batch in batches)
        return np.concatenate(batches)[:, 0].tolist()

    assert order(0, 1) == order(0, 1) != order(1, 0)
    assert sorted(order(0, 0)) == list(range(120))


def test_options_win_over_the_environment_and_the_file(tmp_path, monkeypatch):
    file = tmp_path / "run.toml"
    file.write_text(
        '\ufeffsize = "tiny"\nsteps = 7\nattention = "flash"\n[model.backbone]\nlayers = 3\n',
        "utf-8",
    )
    monkeypatch.setenv("TIMBREL_ATTENTION", "math")
    recipe, machine = read_training_config(file, {"steps": 9, "seed": None})
    assert (recipe.steps, recipe.model.backbone.layers, recipe.model.backbone.width) == (9, 3, 128)
    assert machine.attention == "math"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz = 1", "stepz"),
        ("\nsteps = ", "line 2"),
        ('size = "huge"', "no size 'huge'"),
        ("window_overlap = 500", "must be below"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text + "\n")
    with pytest.raises(TimbrelError, match=message):
        read_training_config(tmp_path / "run.toml", {})


def test_a_speaker_of_one_sentence_is_never_held_out_and_a_blend_is_no_voice(tmp_path):
    rows = [{"text": f"Word {n}.", "speaker": f"s{n}" if n % 2 else "many"} for n in range(40)]
    rows.append({"text": "Both.", "speaker": "many:0.75,s1:0.25"})
    clips = (
        Clip(str(n), *r.values(), "en", "", codes=np.ones((5, 2), int)) for n, r in enumerate(rows)
    )
    write_dataset(tmp_path / "data", clips, MIMI, 2)
    corpus = Corpus([tmp_path / "data"], HoldOut(0.25, fewest_sentences=8))
    assert list(corpus.speakers[corpus.validation]) == ["many"] * 11
    assert corpus.voices["many:0.75,s1:0.25"] == {"many": 0.75, "s1": 0.25}
    assert len(corpus.own_voices) == 21

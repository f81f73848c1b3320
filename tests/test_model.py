import numpy as np
import pytest
import torch
from small_models import ANNA, CODEBOOKS, random_lesson, small_config, small_model

from timbrel import TimbrelError
from timbrel.engine.programs import Prefill
from timbrel.models.config import SIZES, Architecture
from timbrel.models.delay_pattern import apply_delay, remove_delay
from timbrel.models.delivery import Delivery, Reference
from timbrel.models.prompt import PromptFormat
from timbrel.models.prompting import Window
from timbrel.models.rows import BARRED, FORCED, NO_CODE
from timbrel.models.timing import fit_timing
from timbrel.models.tokens import Tokeniser
from timbrel.models.weights import load_model, save_weights
from timbrel.nn.state import State, allocate, commit, layout_of
from timbrel.nn.transformer import Transformer
from timbrel.text.lexicon import Lexicon
from timbrel.training.packing import pack


def one_batch(lessons):
    ((batch, _),) = pack(lessons, 4096, np.random.default_rng(0))
    order = batch.scored.argsort()
    return batch._replace(scored=batch.scored[order], frames=batch.frames[order])


HEARD = Reference(np.random.default_rng(0).integers(40, size=(7, CODEBOOKS)))


@pytest.mark.parametrize(
    ("backbone", "delivery"),
    [({}, ANNA), ({"kv_heads": 2, "distance_bias": False}, Delivery({}, "en", reference=HEARD))],
)
@pytest.mark.parametrize("kind", ["depth", "delay"])
@pytest.mark.parametrize("drawn", [1, 4, CODEBOOKS])
@torch.no_grad()
def test_step_by_step_logits_equal_one_pass_logits(drawn, kind, backbone, delivery):
    """Synthesis builds its own prompt and feeds codes back; training does neither."""
    config, frames = small_config(drawn, kind, **backbone), 8
    model, head = (model := small_model(config)), model.head
    batch = one_batch([random_lesson(config, "hi there.", frames, delivery)])
    wanted, later_frames, _ = head.teach(model.read(batch)[batch.scored], batch.frames)
    targets = [batch.frames[:, 0], *(later_frames[k - 1, :, k] for k in range(1, drawn))]

    rows = PromptFormat(config, None).request("hi there.", delivery, frames)
    prompt = {
        name: torch.tensor(getattr(rows, name))[None] for name in ("ids", "positions", "controls")
    }
    two_way = torch.arange(len(rows.ids))[None] < rows.two_way
    updates = Prefill(model)(prompt | {"two_way": two_way, "settings": torch.ones(1, 5)})
    arrays = allocate(
        layout_of(updates),
        1,
        64,
        lambda shape, dtype: torch.zeros(shape, dtype=getattr(torch, dtype)),
    )
    completed = []
    for time in range(frames + config.delay):

        def force(codebook, logits, time=time):
            if (code := targets[codebook][time]) != NO_CODE:
                torch.testing.assert_close(logits[0], wanted[codebook][time], atol=1e-4, rtol=1e-4)
            return code.clamp(min=0)[None]

        commit(arrays, updates, torch.zeros(1, 1, dtype=torch.long))
        state, ending = (
            State(arrays, prefix="state."),
            torch.tensor([BARRED if time < frames else FORCED]),
        )
        frame = head.sample(state.read("hidden"), force, ending, state.scope("head"))
        assert frame.codes[0].tolist() == [codes[time] for codes in targets]
        completed.append(frame.whole[0])
        x = model.embedder.embed_frames(frame.codes[:, None]) + state.read("conditioning")
        hidden = model.backbone(x, state.scope("backbone"), state.read("position") + time)
        updates = state.updates | {"state.hidden": hidden[:, 0]}
    assert torch.stack(completed[config.delay :]).equal(batch.frames[:frames, :drawn])


def test_the_delay_pattern_is_undone_and_a_cut_keeps_only_whole_frames():
    codes = np.arange(6).reshape(2, 3)
    rows = apply_delay(codes, 9)
    assert rows.tolist() == [[0, 9, 9], [3, 1, 9], [9, 4, 2], [9, 9, 5]]
    assert [remove_delay(rows[:n]).tolist() for n in (4, 3, 1)] == [codes.tolist(), [[0, 1, 2]], []]


def test_a_delayed_lesson_stops_where_the_frames_end():
    config = small_config(kind="delay")
    batch = one_batch([random_lesson(config, frames=9)])
    assert batch.positions.flatten()[batch.ends].tolist() == [9]
    assert batch.positions.flatten()[batch.scored].tolist() == list(range(9 + config.delay))


@torch.no_grad()
def test_with_every_codebook_drawn_the_latent_is_the_codecs():
    torch.manual_seed(0)
    codebooks = torch.randn(CODEBOOKS, 40, 16)  # what `small_model` draws first
    codes = torch.arange(CODEBOOKS)
    head = small_model(small_config(CODEBOOKS)).head
    barred = torch.tensor([BARRED])
    frame = head.sample(torch.randn(1, 32), lambda book, _: codes[book, None], barred, State())
    vectors = codebooks[torch.arange(CODEBOOKS), codes]
    torch.testing.assert_close(frame.latent[0], torch.cat([vectors[0], vectors[1:].sum(0)]))


@torch.no_grad()
def test_packed_lessons_do_not_see_each_other():
    config = small_config()
    model = small_model(config)
    lessons = [
        random_lesson(config, "first one.", 9),
        random_lesson(config, "b.", 1, Delivery({}, "en", reference=HEARD)),
        random_lesson(config, "the third.", 14),
    ]
    alone = sum(model(one_batch([lesson]))["loss"] for lesson in lessons)
    torch.testing.assert_close(model(one_batch(lessons))["loss"], alone)


@pytest.mark.parametrize(
    "other",
    [
        Delivery({"ben": 1.0}, "en"),
        Delivery({"anna": 1.0}, "el"),
        Delivery({"anna": 1.0}, "en", emotions={"angry": 0.5}),
        Delivery({"anna": 1.0}, "en", traits={"pitch": -1.0}),
        Delivery({"anna": 1.0}, "en", reference=HEARD),
    ],
)
def test_every_control_reaches_the_frames(other):
    config = small_config()
    batches = [one_batch([random_lesson(config, delivery=delivery)]) for delivery in (ANNA, other)]
    first, second = (small_model(config).read(batch)[batch.scored] for batch in batches)
    assert (first - second).abs().amax(dim=1).min() > 0.01


def test_a_window_keeps_the_text_and_true_positions_and_only_the_end_stops():
    config = small_config()
    entire = random_lesson(config, frames=30)
    inner, last = (
        random_lesson(config, frames=30, window=w) for w in (Window(8, 10, 20), Window(18, 20, 30))
    )
    text = entire.rows.two_way
    kept = [*range(text), *range(text + 8, text + 20)]
    np.testing.assert_array_equal(inner.rows.ids, entire.rows.ids[kept])
    np.testing.assert_array_equal(inner.rows.positions, entire.rows.positions[kept])
    np.testing.assert_array_equal(inner.frames, entire.frames[10:20])
    batch = one_batch([inner])
    assert batch.positions.flatten()[batch.scored].tolist() == list(range(10, 20))
    assert len(batch.ends) == 0
    batch = one_batch([last])
    assert batch.positions.flatten()[batch.ends].tolist() == [30]


def test_text_ids_are_bytes_plus_one():
    ids = Tokeniser([], None, None).encode("Δεν ήξερα", "el")
    assert ids[:9] == [207, 149, 207, 182, 207, 190, 33, 207, 175]
    assert bytes(i - 1 for i in ids).decode() == "Δεν ήξερα.\n"


def test_a_lexicon_serves_only_its_words_and_language(tmp_path):
    (tmp_path / "words").write_text(
        "\ufeff;;; note\nHI  HH AY # greeting\nhi(2) HH IY\n\n", "utf-8"
    )
    Lexicon.from_dictionary(tmp_path / "words").save(tmp_path)
    lexicon = Lexicon.load(tmp_path)
    tokeniser, letters = Tokeniser(lexicon.phonemes, lexicon, "en"), Tokeniser([], None, None)
    assert tokeniser.encode("hi hid", "en") == [258, 257, *letters.encode(" hid", "en")]
    assert tokeniser.encode("hi", "de") == letters.encode("hi", "de")


def test_timing_is_recovered_from_clip_lengths():
    rng = np.random.default_rng(0)
    truth = np.array([0.5, 1.0, 3.0])
    texts = [rng.integers(3, size=rng.integers(5, 30)).tolist() for _ in range(4000)]
    stretches = [1.0, 1.5] * 2000
    frames = [
        round(truth[text].sum() * stretch) for text, stretch in zip(texts, stretches, strict=True)
    ]
    durations, voices = fit_timing(texts, frames, ["quick", "slow"] * 2000, 3)
    np.testing.assert_allclose(np.array(durations) * voices["quick"], truth, atol=0.05)
    assert voices["slow"] / voices["quick"] == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize(("eight_bit", "tolerance"), [(False, 0), (True, 0.02)])
def test_weights_come_back(tmp_path, eight_bit, tolerance):
    model = small_model(small_config())
    save_weights(model.state_dict(), tmp_path, eight_bit)
    loaded = load_model(tmp_path, model.config, torch.randn(CODEBOOKS, 40, 16))
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=tolerance, rtol=0)


def test_loading_names_missing_and_unexpected_tensors(tmp_path):
    model = small_model(small_config())
    tensors = model.state_dict()
    tensors["stray"] = tensors.pop("head.stop.bias")
    save_weights(tensors, tmp_path)
    with pytest.raises(TimbrelError, match=r"missing: head\.stop\.bias; unexpected: stray"):
        load_model(tmp_path, model.config, torch.randn(CODEBOOKS, 40, 16))


def test_the_largest_backbone_has_about_700_million_parameters():
    with torch.device("meta"):
        backbone = Transformer(Architecture(**SIZES["xlarge"]).backbone)
    assert 650e6 < sum(parameter.numel() for parameter in backbone.parameters()) < 720e6

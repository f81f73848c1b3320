"""Saying plainly whether a voice came out well, and if not, why that is likely."""

from collections.abc import Iterator

from timbrel.evaluation.report import Comparison, Curve, Scores, Verdict

UNCLEAR_WORD_ERROR_RATE = 0.3  # above the speaker's own, where that is known
_LARGE_RISE = 0.05  # in word error rate; reported even if chance could explain it
_MOST_FAULTY = 0.1  # of the clips, beyond those before
_NEAR_CEILING, _FAR_FROM_CEILING, _LARGE_CODEC_LOSS = 0.04, 0.1, 0.12  # in similarity
_FAST_SPEECH = 1.2  # times the base's pace
_FEW_MINUTES = 5


def judge(
    scores: Comparison, validation: Curve, best_step: int | None, minutes: float | None
) -> Verdict:
    """`best_step` is None for a model that was not tuned; `minutes` is the speaker's audio."""
    unclear, unlike = _unclear(scores), _unlike(scores)
    problems = [problem for problem in (unclear, unlike, _faulty(scores)) if problem]
    if not problems:
        return Verdict(ok=True, finding=_success(scores), likely_causes=[])
    causes = list(_causes_in_scores(scores, bool(unclear), bool(unlike)))
    if best_step is not None:
        causes[:0] = _causes_in_tuning(validation, best_step, minutes)
    if not causes and best_step is None:
        causes = [
            "The model may not have been trained for long enough, or on this speaker; "
            "`timbrel tune` teaches it a voice."
        ]
    elif not causes and problems == [unlike]:
        causes = [
            "Tuning was too short or too gentle, or the recordings mix speakers or rooms. "
            "Tune for more steps, on one speaker in one room."
        ]
    elif not causes:
        causes = [
            "Transcripts that differ from what is said, noisy recordings or too high a learning "
            "rate do this. Check some clips against their texts."
        ]
    return Verdict(ok=False, finding=" ".join(problems), likely_causes=causes)


def _unclear(scores: Comparison) -> str | None:
    rate, change = scores.after.word_error_rate, scores.word_error_change
    if not rate:
        return None
    if change and (change.low > 0 or change.value >= _LARGE_RISE):
        doubt = "" if change.low > 0 else ", though so few sentences leave room for chance"
        return (
            "Tuning made speech less intelligible: word errors rose from "
            f"{rate.value - change.value:.1%} to {rate.value:.1%}{doubt}."
        )
    floor = scores.real.word_error_rate
    if rate.value - (floor.value if floor else 0) > UNCLEAR_WORD_ERROR_RATE:
        return f"The speech is hard to understand: the word error rate is {rate.value:.0%}."
    return None


def _unlike(scores: Comparison) -> str | None:
    now, change, ceiling = _similarity(scores.after), scores.similarity_change, scores.codec
    if change and change.low <= 0:
        doubt = ", which chance could explain" if change.value > 0 else ""
        return (
            "Tuning brought the voice no closer to the speaker: similarity went from "
            f"{now - change.value:.2f} to {now:.2f}{doubt}."
        )
    if _similarity(ceiling) - now > _FAR_FROM_CEILING:
        return (
            f"The voice is {'still ' * bool(change)}far from the speaker: similarity is {now:.2f}, "
            f"where the codec allows {_similarity(ceiling):.2f}."
        )
    return None


def _faulty(scores: Comparison) -> str | None:
    after, before = scores.after, scores.before
    if after.faults - (before.faults if before else 0) > _MOST_FAULTY * len(after.clips):
        return f"Outputs often fail: {after.describe_faults()}."
    return None


def _success(scores: Comparison) -> str:
    rate, change = scores.after.word_error_rate, scores.word_error_change
    if not rate:
        clarity = "its intelligibility was not measured"
    elif not change:
        clarity = f"its word error rate is {rate.value:.1%}"
    else:
        clarity = "it is more intelligible" if change.high < 0 else "no loss of clarity shows"
    if scores.similarity_change:
        return f"Tuning worked: the voice is closer to the speaker, and {clarity}."
    if scores.codec.similarity:
        return f"The voice is close to the speaker, and {clarity}."
    return f"One recording is too few to judge the voice's likeness by, and {clarity}."


def _causes_in_tuning(validation: Curve, best_step: int, minutes: float | None) -> Iterator[str]:
    last_step = validation[-1][0] if validation else 0
    if best_step == 0:
        yield (
            "No step beat the untuned model on the held-out clips, so nothing was learnt. Check "
            "that the texts match the recordings, and try a lower learning rate."
        )
    elif best_step == last_step:
        yield "The held-out loss was still falling at the last step: tune for more steps."
    elif best_step < last_step / 2:
        yield (
            f"The held-out loss was best at step {best_step} of {last_step}, and then the clips "
            "were only learnt by heart: record more, or lower the learning rate."
        )
    if minutes is not None and minutes < _FEW_MINUTES:
        yield f"There are only {minutes:.1f} minutes of this speaker: record 10 or more."


def _causes_in_scores(scores: Comparison, is_unclear: bool, is_unlike: bool) -> Iterator[str]:
    before, ceiling = scores.before, _similarity(scores.codec)
    if is_unlike and before and ceiling and ceiling - _similarity(before) < _NEAR_CEILING:
        yield "The base's voice was already about as close to the speaker as the codec allows."
    if _similarity(scores.real) - ceiling > _LARGE_CODEC_LOSS:
        yield (
            "A round trip through the codec already changes this voice much, as it does if "
            "recordings are noisy, echoing or faint: record closer to the microphone."
        )
    usual, theirs = before and before.words_per_minute, scores.real.words_per_minute
    if is_unclear and usual and theirs and theirs.value > _FAST_SPEECH * usual.value:
        yield (
            f"The speaker is fast, at {theirs.value:.0f} words a minute to the base's "
            f"{usual.value:.0f}: record more slowly, or speak with a lower pace."
        )
    if _faulty(scores):
        yield (
            "Clips with long pauses, or that end in the middle of a word, teach a model to stop "
            "at the wrong time."
        )


def _similarity(scores: Scores) -> float:
    return scores.similarity.value if scores.similarity else 0.0

"""Turn a finished run into the bundled starter: two calibrated voices, and 8 bits a weight."""

import shutil
from pathlib import Path

from teach import TEACHERS

from timbrel.models.config import CONFIG_FILE, WEIGHTS_FILE
from timbrel.models.folder import read_config
from timbrel.models.weights import CONTROLS, carry_controls, save_weights
from timbrel.nn.loading import read_tensors
from timbrel.storage import write_settings
from timbrel.text.lexicon import LEXICON_FILE

# A small model does not follow a control to the letter.
PACE_DRIVE, PITCH_GAIN = 1.6, 0.9
PITCH_RISE = 0.75  # The teachers' formants rose with their pitch, and high voices are less clear.
JOHN_PITCH = 0.2  # leaves room below him, where the codec is poor
REMAINDER_GAIN = 1.4  # an estimate that hedges blurs consonants


def package(run: Path, output: Path) -> None:
    config, tensors = read_config(run), read_tensors(run / WEIGHTS_FILE)
    # The real speakers widen the range of voices, but have too little speech to be offered.
    prompt = config.prompt.model_copy(
        update={
            "voices": {name: config.prompt.voices[name] for name in TEACHERS},
            "pace_drive": PACE_DRIVE,
            "rising_shares": {"pitch": PITCH_RISE},
        }
    )
    tensors[CONTROLS] = carry_controls(tensors[CONTROLS], config.prompt, prompt)
    vectors = dict(zip(prompt.controls, tensors[CONTROLS], strict=True))
    vectors["voice", "john"] += JOHN_PITCH * vectors["trait", "pitch"]
    vectors["trait", "pitch"] *= PITCH_GAIN
    for name in ("head.remainder.weight", "head.remainder.bias"):
        tensors[name] = tensors[name] * REMAINDER_GAIN
    save_weights(tensors, output, eight_bit=True)
    write_settings(config.model_copy(update={"prompt": prompt}), output / CONFIG_FILE)
    shutil.copyfile(run / LEXICON_FILE, output / LEXICON_FILE)

#!/usr/bin/env python3
"""Render one on-the-fly augmentation to standard output, as a WAV file.

This is the command in the wav.scp of a data directory that was written with --store=recipe.
"""

from typing import Annotated

from snrplda.data.on_the_fly import AugmentationRenderer
from snrplda.io.output_files import write_bytes
from snrplda.io.wav_writer import encode_wav
from snrplda.runtime.step import run


def main(spec_directory: Annotated[str, "RECIPE_FOLDER"], original_id: Annotated[str, "UTTERANCE"]) -> None:
    recording = AugmentationRenderer(spec_directory, original_id).render()
    write_bytes("-", encode_wav(recording.audio))


if __name__ == "__main__":
    run(main)

#!/usr/bin/env python3
"""Create an augmented data directory by passing each utterance through a randomly drawn radio-like channel.

A channel is a [channel:NAME] section of the conf; by default, those of conf/radio.conf are used. The channel src
leaves the audio unchanged. OUT_DATA/utt2channel records each utterance's channel.
"""

from dataclasses import dataclass
from pathlib import Path

from snrplda.augmentation.radio_channels import RadioChannel
from snrplda.data.augmented_sets import write_transmitted_set
from snrplda.data.derived_sets import AugmentedSetOptions
from snrplda.errors import InputError, format_suggestion
from snrplda.installation import ROOT
from snrplda.io.datadir import SOURCE_CHANNEL_LABEL, DataDir
from snrplda.options import option
from snrplda.runtime.conf import Conf, build_options, check_option_names
from snrplda.runtime.jobs import Jobs
from snrplda.runtime.step import run

DEFAULT_CHANNEL_CONF = ROOT / "conf/radio.conf"


@dataclass(frozen=True)
class TransmitOptions:
    channels: tuple[str, ...] = option((), "channels to draw from; by default all that the conf defines")
    seed: int = option(0, "random seed, which is combined with each utterance's id")


def read_channels(conf: Conf, requested_names: tuple[str, ...]) -> list[tuple[str, RadioChannel]]:
    """Return (name, channel) for each of `requested_names` or, if there are none, for each [channel:NAME] section."""
    if not conf.track_section_names("channel"):
        conf = Conf.from_file(DEFAULT_CHANNEL_CONF)
    defined_names = conf.get_section_names("channel")
    channel_by_name = {SOURCE_CHANNEL_LABEL: RadioChannel()}
    for name in defined_names:
        settings = conf.get_settings("channel", name)
        check_option_names(settings, [RadioChannel])
        channel_by_name[name] = build_options(RadioChannel, settings)
    for name in requested_names:
        if name not in channel_by_name:
            suggestion = format_suggestion(name, channel_by_name)
            raise InputError(f"--channels names {name}, and the conf has no [channel:{name}].{suggestion}")
    return [(name, channel_by_name[name]) for name in requested_names or defined_names]


def main(
    data: Path, out_data: Path, options: TransmitOptions, set_options: AugmentedSetOptions, conf: Conf, jobs: Jobs
) -> None:
    channels = read_channels(conf, options.channels)
    write_transmitted_set(DataDir(data), out_data, channels, options.seed, set_options, jobs.each)


if __name__ == "__main__":
    run(main)

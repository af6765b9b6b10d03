"""The values that a step's --section accepts."""

from snrplda.runtime.conf import Conf, split_list

DEFAULT_STREAM = "mfcc"  # the default of [recipe] --streams; a step that runs alone cannot import the recipe's options


def get_selectable_names(conf: Conf) -> set[str]:
    """Return NAME for each [step:NAME] heading, and the recipe's streams, which need no heading."""
    section_names = {heading.partition(":")[2] for heading in conf.sections}
    return section_names.union(get_stream_names(conf))


def get_stream_names(conf: Conf) -> list[str]:
    streams = conf.get_settings("recipe").get("streams")
    return split_list(streams.text) if streams else [DEFAULT_STREAM]

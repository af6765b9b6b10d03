#!/usr/bin/env python3
"""Fit the SNR mixture that routes tests to SNR-dependent systems. fuse_scores.py applies it.

DATA needs utt2snr. A class is a utt2copy label, or a clause such as utt2snr=5..20. List the classes in the order
of the score files that will be combined.
"""

import logging
from pathlib import Path
from typing import Annotated

from snrplda.calibration.routing import RouterOptions, train_router
from snrplda.data.selection import SubsetOptions, read_quality_measures, select_class_keys
from snrplda.errors import InputError
from snrplda.io import models
from snrplda.io.datadir import DataDir
from snrplda.options import format_value
from snrplda.runtime.step import run

log = logging.getLogger("snrplda")


def check_options(options: RouterOptions) -> None:
    if not options.classes:
        raise InputError("--classes is needed, such as --classes=6dB,15dB,clean")


def main(
    data_path: Annotated[Path, "DATA"],
    router_path: Annotated[Path, "ROUTER"],
    options: RouterOptions,
    selection: SubsetOptions,
) -> None:
    data_dir = DataDir(data_path)
    class_snrs = []
    for class_name in options.classes:
        keys = select_class_keys(data_dir, class_name, selection.subset)
        class_snrs.append(read_quality_measures(str(data_path), ["utt2snr"], keys)["utt2snr"])
    router = train_router(class_snrs, options)
    log.info("means %s dB; thresholds %s dB", router.means.round(1), format_value(router.thresholds))
    models.save(router_path, router)


if __name__ == "__main__":
    run(main)

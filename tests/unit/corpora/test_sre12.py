"""Preparing a miniature NIST SRE 2012."""

from snrplda.corpora.sre12_lists import read_index, read_key
from snrplda.errors import InputError
from snrplda.io.datadir import DataDir

import numpy as np
import pytest
from data_helpers import assert_kaldi_accepts, make_data_dir, read_rows, read_trial_lines, write_audio
from helpers import run_step


def make_constant_channels(values):
    """Return 80 samples of audio in which channel i has the constant `values[i]`."""
    return np.tile(np.int16(values), (80, 1))


def write_sphere(path, values=(1, 1)):
    write_audio(path, make_constant_channels(values), format="NIST", subtype="PCM_16")


def test_lists_resolve_to_channels_of_plain_and_shorten_coded_files(tmp_path):
    audio_directory = tmp_path / "LDC disc"
    output_directory = tmp_path / "out"
    write_sphere(audio_directory / "sp08/old.sph", (1, 2))
    write_sphere(audio_directory / "sp10/old.sph", (3, 4))
    write_sphere(audio_directory / "sp12/tabc.sph", (5, 6))
    (audio_directory / "sp12/it's.sph").write_bytes(b"NIST_1A\n 1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\n")
    decoded_path = write_audio(tmp_path / "decoded.wav", make_constant_channels((7, 8)))
    make_data_dir(
        tmp_path,
        sph2pipe=f'#!/bin/sh\n[ "$1 $2 $3" = "-f wav -p" ] && [ -f "$4" ] && cat {decoded_path}\n',
        enrollment="100 /ldc/sp08/old.sph:b,/ldc/sp10/old.sph:A\n200 /ldc/sp08/old.sph:a\n300 unused.sph:a\n",
        index="100,tabc.sph,a\r\n100,tabc.sph,B\r\n200,it's.sph,b\r\n",
        key="modelid,segment,side,type,x,cc1,cc2\n200,data/it's.sph,b,unknown_nontarget,y,N,Y\n"
        "100,data/tabc.sph,a,known_target,y,Y,Y\n100,data/tabc.sph,b,known_nontarget,y,Y,N\n",
        speakers="id,sex\n100,F\n200,M\n",
    )
    (tmp_path / "sph2pipe").chmod(0o755)
    options = [f"--{name}={tmp_path / name}" for name in ("key", "speakers", "sph2pipe")]
    arguments = [tmp_path / "enrollment", tmp_path / "index", audio_directory, output_directory]
    run_step("local/prepare_sre12.py", *options, *arguments)

    trials = [("100", "tabc-a", "target"), ("100", "tabc-b", "known_nontarget"), ("200", "it_s-b", "unknown_nontarget")]
    assert read_trial_lines(output_directory / "trials") == trials
    assert read_trial_lines(output_directory / "trials.cc1") == trials[:2]
    assert read_trial_lines(output_directory / "trials.cc2") == trials[::2]
    utterances = [*DataDir(output_directory / "enroll").utterances(), *DataDir(output_directory / "test").utterances()]
    first_samples = {utterance.id: utterance.read().samples[0] for utterance in utterances}
    assert first_samples == {"100-old-b": 2, "100-old_2-a": 3, "200-old-a": 1, "tabc-a": 5, "tabc-b": 6, "it_s-b": 8}
    assert read_rows(output_directory / "enroll/spk2gender") == {"100": "f", "200": "m"}
    assert_kaldi_accepts(output_directory / "enroll")
    assert_kaldi_accepts(output_directory / "test")

    # Without the key, the labels and the stale condition lists are removed.
    run_step("local/prepare_sre12.py", *arguments)
    assert read_trial_lines(output_directory / "trials") == [trial[:2] for trial in trials]
    assert not list(output_directory.glob("trials.*"))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("1,x.sph,b,target\n", "lacks 1 trials of the index: 1,x,a"),
        ('1,x.sph,a,target,"y\n1,x.sph,a,nontarget\n', "key:1: a quoted field is not closed"),
        ("1,x.sph,a,maybe\n", "key:1: the label maybe"),
        ("1,x.sph,a,target\n1,x.sph,c,target\n", "key:2: expected"),
        ("1,x.sph,a,target\n1,x.sph,a,nontarget\n", "key:2: .*another label"),
    ],
)
def test_invalid_key_is_reported(tmp_path, key, message):
    make_data_dir(tmp_path, index="1,x.sph,a\n", key=key)
    with pytest.raises(InputError, match=message):
        read_key(tmp_path / "key", read_index(tmp_path / "index"))


def test_index_with_long_line_is_read(tmp_path):
    make_data_dir(tmp_path, index=f"1,x.sph,a,{'y' * 200_000}\n2,x.sph,b\n")
    assert read_index(tmp_path / "index") == [("1", ("x.sph", 0)), ("2", ("x.sph", 1))]


def test_enrollment_merges_both_maps_and_avoids_summed_and_short_segments(tmp_path):
    for stem in ("tel/long", "summed/two", "10sec/0/brief", "summed/both", "tel/test"):
        write_sphere(tmp_path / f"data/{stem}.sph")
    make_data_dir(
        tmp_path,
        map1="1 summed/two.sph:a,tel/long.sph:a,10sec/0/brief.sph:a\n2 10sec/0/brief.sph:b,summed/two.sph:a\n",
        map2="3 summed/both.sph:a\n",
        index="1,test.sph,a\n2,test.sph,a\n3,test.sph,a\n",
        speakers1="id,sex\n1,F\n2,M\n",
        speakers2="id,sex\n3,M\n",
    )
    options = ["--more-enrolment=map2", "--speakers=speakers1", "--more-speakers=speakers2"]
    arguments = ["map1", "index", "data", "out"]
    run_step("local/prepare_sre12.py", *options, *arguments, cwd=tmp_path)
    assert list(read_rows(tmp_path / "out/enroll/utt2spk")) == ["1-long-a", "2-brief-b", "3-both-a"]
    assert read_rows(tmp_path / "out/enroll/spk2gender") == {"1": "f", "2": "m", "3": "m"}

    for missing_flag in ("--more-speakers", "--more-enrolment"):
        remaining_options = [option for option in options if not option.startswith(missing_flag)]
        process = run_step("local/prepare_sre12.py", *remaining_options, *arguments, cwd=tmp_path, ok=False)
        assert missing_flag in process.stderr

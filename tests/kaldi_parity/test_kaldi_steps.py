"""The front-end steps, against Kaldi's programs and inside a Kaldi recipe.

By convention our step writes the archive `actual`, and Kaldi's program writes `expected`.
"""

from snrplda.io import tables
from snrplda.io.files import read_float_table

import numpy as np
import pytest
import soundfile
from helpers import ROOT, needs_kaldi, run_step
from kaldi_helpers import run_kaldi_script
from scipy.signal import lfilter
from table_helpers import assert_tables_equal, read_arrays

pytestmark = needs_kaldi

SRE10_CONFIG = f"--config={ROOT}/conf/sre10_mfcc.conf"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Bursts of colored noise, shorter and longer than the CMN window, with Kaldi's features and VAD."""
    directory = tmp_path_factory.mktemp("recipe")
    rng = np.random.default_rng(0)
    (directory / "data").mkdir()
    for key, sample_count in (("a", 7001), ("b", 40_039), ("c", 26_040)):
        envelope = 0.001 + np.sin(np.arange(sample_count) / rng.uniform(700, 1500)).clip(0) ** 2
        colored_noise = lfilter([1], [1, -1.2, 0.6], rng.normal(size=sample_count))
        soundfile.write(directory / f"{key}.wav", 0.03 * envelope * colored_noise + 0.002, 8000, "PCM_16")
    (directory / "data/wav.scp").write_text("".join(f"{key} {directory}/{key}.wav\n" for key in "abc"))
    (directory / "data/utt2spk").write_text("a a\nb b\nc c\n")
    script = f"""
        compute-mfcc-feats {SRE10_CONFIG} --dither=0 scp:data/wav.scp ark,scp:feats.ark,feats.scp
        compute-vad --vad-energy-threshold=5.5 scp:feats.scp ark,scp:vad.ark,vad.scp"""
    run_kaldi_script(script, directory)
    return directory


@pytest.fixture(autouse=True)
def remove_previous_outputs(directory):
    """The tests share a directory, and none may pass on another's outputs."""
    for name in ("actual", "expected", "actual.dur", "expected.dur"):
        (directory / name).unlink(missing_ok=True)


def assert_outputs_match(directory, tolerance):
    actual = read_arrays(f"ark:{directory}/actual")
    assert len(actual) == 3
    assert_tables_equal(actual, read_arrays(f"ark:{directory}/expected"), tolerance)


@pytest.mark.parametrize(
    "options",
    [
        SRE10_CONFIG,
        "",
        "--use-energy=false --htk-compat=true --window-type=hamming --cepstral-lifter=0",
        "--raw-energy=false --energy-floor=1000 --remove-dc-offset=false --window-type=blackman --htk-compat=true",
        "--frame-length=32.5 --frame-shift=12 --snip-edges=false --round-to-power-of-two=false --window-type=hanning",
        "--num-mel-bins=30 --num-ceps=30 --low-freq=100 --high-freq=-400 --preemphasis-coefficient=0",
    ],
)
def test_mfcc_matches_kaldi(directory, options):
    options = f"{options} --dither=0 --sample-frequency=8000"
    run_kaldi_script(f"compute-mfcc-feats {options} scp:data/wav.scp ark:expected", directory)
    run_step("steps/compute_mfcc.py", *options.split(), "data", "ark:actual", cwd=directory)
    assert_outputs_match(directory, tolerance=1e-2)


@pytest.mark.parametrize("options", ["--num-mel-bins=23", "--num-mel-bins=40 --window-type=hamming --snip-edges=false"])
def test_fbank_matches_kaldi(directory, options):
    options = f"{options} --dither=0 --sample-frequency=8000"
    run_kaldi_script(f"compute-fbank-feats {options} scp:data/wav.scp ark:expected", directory)
    run_step("steps/compute_fbank.py", *options.split(), "data", "ark:actual", cwd=directory)
    assert_outputs_match(directory, tolerance=1e-2)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--vad-energy-threshold=5.5 --vad-frames-context=2 --vad-proportion-threshold=0.12",
        "--vad-energy-threshold=15 --vad-energy-mean-scale=0 --vad-frames-context=7 --vad-proportion-threshold=0.5",
    ],
)
def test_vad_matches_kaldi(directory, options):
    run_kaldi_script(f"compute-vad {options} scp:feats.scp ark:expected", directory)
    run_step("steps/compute_vad.py", *options.split(), "scp:feats.scp", "ark:actual", cwd=directory)
    speech_fraction = read_arrays(f"ark:{directory}/expected")["b"].mean()
    assert 0.1 < speech_fraction < 0.9
    assert_outputs_match(directory, tolerance=0)


@pytest.mark.parametrize(
    ("delta_options", "cmn_options"),
    [
        ("--delta-window=3", "--center=true --cmn-window=300"),
        ("--delta-window=2 --delta-order=1", "--center=false --cmn-window=150 --min-cmn-window=40"),
        ("--delta-window=1 --delta-order=3", "--center=true --cmn-window=101 --norm-vars=true"),
    ],
)
def test_deltas_sliding_cmn_and_frame_selection_match_kaldi(directory, delta_options, cmn_options):
    script = f"""
        add-deltas {delta_options} scp:feats.scp ark:- | apply-cmvn-sliding {cmn_options} ark:- ark:- |
          select-voiced-frames ark:- scp:vad.scp ark:expected"""
    run_kaldi_script(script, directory)
    options = f"{delta_options} {cmn_options}".split()
    run_step("steps/prepare_feats.py", *options, "scp:feats.scp", "scp:vad.scp", "ark:actual", cwd=directory)
    assert_outputs_match(directory, tolerance=1e-3)


def test_symlinked_step_runs_inside_a_kaldi_pipeline(directory):
    (directory / "steps").symlink_to(ROOT / "steps")
    script = """
        compress_feats() { copy-feats --compress=true scp:feats.scp ark:-; }
        compress_feats | steps/prepare_feats.py --delta-order=0 --cmn=none ark:- scp:vad.scp ark:- |
          copy-feats ark:- ark,t:actual
        compress_feats | select-voiced-frames ark:- scp:vad.scp ark:expected"""
    run_kaldi_script(script, directory)
    assert_outputs_match(directory, tolerance=1e-3)


@pytest.mark.parametrize("feature_type", ["mfcc", "fbank"])
@pytest.mark.parametrize(
    "command_template",
    [
        "{program} scp,p:with_errors.scp",
        "extract-segments scp,p:data/wav.scp segments ark:- | {program} ark:-",
        "{program} --subtract-mean=true scp:copied.scp",
        "{program} ark:copied.ark",
    ],
)
def test_command_lines_of_kaldi_scripts_give_kaldi_features(directory, feature_type, command_template):
    (directory / "segments").write_text("x b 0.5 2 0\ny b 2 -1\nshort c 0 0.3\nz c 1 3\n")
    (directory / "feats.conf").write_text("--sample-frequency=8000 # as in egs\n--dither=0\n")
    (directory / "with_errors.scp").write_text(
        f"c {directory}/c.wav\n"
        "missing_file absent.wav\n"
        f"b cat {directory}/b.wav /dev/zero | head -c $(wc -c <{directory}/b.wav) |\n"  # cat ends on a broken pipe
        "failing_command false |\n"
        f"a {directory}/a.wav\n"
    )
    script = "wav-copy scp:data/wav.scp ark,scp:copied.ark,copied.scp\n"
    programs = {"actual": f"{ROOT}/steps/compute_{feature_type}.py", "expected": f"compute-{feature_type}-feats"}
    for output_name, program in programs.items():
        options = f"--write-utt2dur=ark,t:{output_name}.dur --verbose=2 --min-duration=0.5 --config=feats.conf"
        command = command_template.format(program=f"{program} {options}")
        script += f"{command} ark:- | copy-feats ark:- ark:{output_name}\n"
    run_kaldi_script(script, directory)
    assert_outputs_match(directory, tolerance=1e-2)
    expected_durations = read_float_table(directory / "expected.dur")
    assert read_float_table(directory / "actual.dur") == pytest.approx(expected_durations, abs=1e-4)


def test_unvoiced_utterance_is_omitted_as_in_kaldi(directory):
    tables.write(f"ark,scp:{directory}/silent.ark,{directory}/silent.scp", [("silent", np.zeros((9, 20)))])
    script = f"""
        cat feats.scp silent.scp >with_silent.scp
        {ROOT}/steps/compute_vad.py --omit-unvoiced-utts=true scp:with_silent.scp ark:actual
        compute-vad --omit-unvoiced-utts=true scp:with_silent.scp ark:expected"""
    run_kaldi_script(script, directory)
    assert_outputs_match(directory, tolerance=0)


def test_missing_archive_is_skipped_only_with_permissive_flag(directory):
    (directory / "with_missing.scp").write_text((directory / "feats.scp").read_text() + "missing absent.ark:5\n")
    permissive_result = run_step("steps/compute_vad.py", "scp,p:with_missing.scp", "ark:actual", cwd=directory)
    assert "1 entries are bad" in permissive_result.stderr
    strict_result = run_step("steps/compute_vad.py", "scp:with_missing.scp", "ark:actual", cwd=directory, ok=False)
    assert "absent.ark" in strict_result.stderr


def test_unimplemented_kaldi_option_is_rejected_by_name(directory):
    arguments = ("--vtln-map=ark:warps", "scp:data/wav.scp", "ark:actual")
    result = run_step("steps/compute_mfcc.py", *arguments, cwd=directory, ok=False)
    assert "Kaldi's --vtln-map is not implemented" in result.stderr


def test_kaldi_decodes_our_compressed_features(directory):
    script = f"""
        {ROOT}/steps/compute_mfcc.py {SRE10_CONFIG} --dither=0 --compress data ark:actual
        copy-feats ark:actual ark:expected"""
    run_kaldi_script(script, directory)
    assert_outputs_match(directory, tolerance=1e-4)
    decompressed = read_arrays(f"ark:{directory}/actual")
    for key, uncompressed in read_arrays(f"ark:{directory}/feats.ark").items():
        max_errors = np.ptp(uncompressed, axis=0) / 500 + 0.02  # half a quantization step, and the MFCC tolerance
        assert (np.abs(decompressed[key] - uncompressed) < max_errors).all()


def test_features_compressed_by_kaldi_decode_as_in_kaldi(directory):
    script = """
        copy-feats --compress=true ark:feats.ark ark:actual
        copy-feats ark:actual ark:expected"""
    run_kaldi_script(script, directory)
    assert_outputs_match(directory, tolerance=1e-4)


def test_kaldi_reads_on_the_fly_augmentation(directory):
    script = f"""
        {ROOT}/steps/augment.py --snr=5 --reverb=1 --store=recipe data b.wav "augmented set"
        {ROOT}/steps/compute_mfcc.py {SRE10_CONFIG} --dither=0 "augmented set" ark:actual
        compute-mfcc-feats {SRE10_CONFIG} --dither=0 "scp:augmented set/wav.scp" ark:expected"""
    run_kaldi_script(script, directory)
    assert_outputs_match(directory, tolerance=1e-2)

"""Parsing conf files, and filling options from them."""

from dataclasses import dataclass

from snrplda import InputError
from snrplda.features.mfcc import MfccOptions
from snrplda.features.preparation import PrepareOptions
from snrplda.ivector.ubm import UbmOptions
from snrplda.options import option
from snrplda.runtime.conf import Conf, Setting, build_options, check_option_names, format_setting
from snrplda.runtime.section_names import get_selectable_names

import pytest
from hypothesis import given
from hypothesis import strategies as st


def parse_conf(directory, text, name="a.conf"):
    """Write `text` to a file, and return it parsed."""
    (directory / name).write_bytes(text.encode())
    return Conf.from_file(directory / name)


def test_named_section_inherits_from_later_parent(tmp_path):
    conf = parse_conf(tmp_path, "[s:n]\n--b=2\n[s]\n--a=1\n--b=1\n[s:other]\n--a=3")
    assert conf.compute_fingerprint("s", "n") == {"a": "1", "b": "2"}
    assert conf.compute_fingerprint("s", "") == {"a": "1", "b": "1"}


def test_include_is_relative_to_its_file_and_later_lines_override(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/plain.conf").write_text("--a=1\n--b=1")
    (tmp_path / "sub/base.conf").write_text("[s]\n--include=plain.conf\n[t]\n--c=1")
    conf = parse_conf(tmp_path, "[s]\n--include=sub/base.conf\n--b=2")
    assert conf.compute_fingerprint("s", "") == {"a": "1", "b": "2"}
    assert conf.compute_fingerprint("t", "") == {"c": "1"}


def test_kaldi_conf_with_bom_and_crlf_is_parsed(tmp_path):
    text = "\ufeff--sample-frequency=8000 \r\n--low_freq=20 # the default.\r\n\r\n--snip-edges=false\r\n--num-ceps 20"
    options = build_options(MfccOptions, parse_conf(tmp_path, text).sections[""])
    assert options == MfccOptions(sample_frequency=8000, low_freq=20, snip_edges=False, num_ceps=20)


@pytest.mark.parametrize(
    ("text", "expected"),
    [('"a b" # c', "a b"), ('"a # b"', "a # b"), ("a#b", "a#b"), ("\"'a b' c\"", "'a b' c"), ("'a' 'b'", "'a' 'b'")],
)
def test_outer_quotes_and_comments_are_removed(tmp_path, text, expected):
    assert parse_conf(tmp_path, f"[s]\n--x={text}").compute_fingerprint("s", "") == {"x": expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--include=a.conf", "includes itself"),
        ("\n--include=b.conf", "a.conf:2: cannot include b.conf"),
        ("--x=1\n[s]", "a.conf:1: --x stands before"),
        ("[s]\nx=1", "a.conf:2: expected --name=value"),
        ("[s:../x]", "a.conf:1: expected"),
    ],
)
def test_syntax_error_names_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_conf(tmp_path, text)


@given(st.text("ab =#'\"é$\\", max_size=12))
def test_parsed_value_survives_round_trip(tmp_path_factory, text):
    directory = tmp_path_factory.getbasetemp()
    values = parse_conf(directory, f"[s]\n--x={text}").compute_fingerprint("s", "")
    line = format_setting("x", values["x"])
    assert parse_conf(directory, f"[s]\n{line}").compute_fingerprint("s", "") == values


def test_feature_layout_defaults_follow_earlier_steps(tmp_path):
    text = "[compute_mfcc]\n--keep-c0=true\n[compute_mfcc:b]\n--pitch\n[prepare_feats]\n--guide-ceps=5\n--weighted=true"
    conf = parse_conf(tmp_path, f"{text}\n[train_ubm:b]\n--guide-dim=3")
    without_pitch = conf.options(PrepareOptions, "prepare_feats", "a")
    assert without_pitch.drop_energy
    assert not without_pitch.pitch
    assert conf.options(PrepareOptions, "prepare_feats", "b").pitch
    assert conf.options(UbmOptions, "train_ubm", "a") == UbmOptions(guide_dim=10, weighted=True)
    assert conf.options(UbmOptions, "train_ubm", "b").guide_dim == 3


@pytest.mark.parametrize(
    ("flag", "message"), [("warp", "Kaldi's --warp is not implemented"), ("cuont", "Did you mean --count")]
)
def test_undeclared_flag_is_rejected(flag, message):
    @dataclass(frozen=True)
    class Options:
        UNSUPPORTED_KALDI_FLAGS = ("warp",)
        count: int = option(1, "an option")

    with pytest.raises(InputError, match=message):
        check_option_names({flag: Setting("1", "command line")}, [Options])


def test_streams_are_selectable_without_heading(tmp_path):
    assert "mfcc" in get_selectable_names(Conf())
    names = get_selectable_names(parse_conf(tmp_path, "[recipe]\n--streams=a,b\n[s:c]"))
    assert names - {""} == {"a", "b", "c"}


def test_value_for_both_genders_replaces_earlier_and_inherited_values_for_one():
    conf = Conf.from_file("x.conf", "[a]\n--x=1\n--x:f=2\n--y:m=3\n--y=4\n[a:b]\n--x=5\n[a:c]\n--x:m=6")
    assert conf.compute_fingerprint("a", "b") == {"x": "5", "y": "4"}
    assert conf.compute_fingerprint("a", "c") == {"x": "1", "x:f": "2", "x:m": "6", "y": "4"}

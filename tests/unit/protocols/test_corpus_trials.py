"""The speaker split and the trials of a corpus without a trial list."""

from snrplda.data.recordings import Recording
from snrplda.protocols.corpus_trials import (
    CorpusTrialOptions,
    SpeakerSplitOptions,
    build_evaluation_protocol,
    split_speakers,
)

from hypothesis import given, settings
from hypothesis import strategies as st

SESSION_SIZES = st.lists(st.integers(1, 7), min_size=1, max_size=13).filter(lambda sizes: sum(sizes) > 1)
SPEAKER_SPECS = st.lists(st.tuples(st.sampled_from("fm"), SESSION_SIZES), min_size=4, max_size=12)


def make_recordings(speaker_specs):
    """Return recordings with the ids sSPEAKER-SESSION-INDEX. Each spec is (gender, the size of each session)."""
    recordings = []
    for speaker_index, (gender, session_sizes) in enumerate(speaker_specs):
        speaker_id = f"s{speaker_index}"
        for session_index, size in enumerate(session_sizes):
            session_id = f"{speaker_id}-{session_index}"
            recordings += [
                Recording(f"{session_id}-{index}", speaker_id, "", session_id, gender) for index in range(size)
            ]
    return recordings


def collect_speakers(recordings):
    return {recording.speaker for recording in recordings}


def test_speakers_without_sessions_get_target_trials_and_warning(caplog):
    recordings = [recording._replace(session="") for recording in make_recordings([("", [4])] * 3)]
    protocol = build_evaluation_protocol(recordings, CorpusTrialOptions())
    assert protocol.trials.is_target.sum() == 6
    assert len(protocol.trials) == 18
    assert protocol.bias_warning.startswith("3 of 3 evaluation speakers")
    assert protocol.bias_warning in caplog.text


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(speaker_specs=SPEAKER_SPECS, max_trial_count=st.integers(4, 300))
def test_arbitrary_corpus_gets_valid_trials_within_limit(speaker_specs, max_trial_count):
    recordings = make_recordings(speaker_specs)
    train, evaluation = split_speakers(recordings, SpeakerSplitOptions())
    assert sorted(train + evaluation) == sorted(recordings)
    assert collect_speakers(train).isdisjoint(collect_speakers(evaluation))
    assert len(collect_speakers(train)) >= 2

    options = CorpusTrialOptions(max_trial_count=max_trial_count)
    enrollments, tests, trials, _ = build_evaluation_protocol(evaluation, options)
    test_ids = {test.id for test in tests}
    assert test_ids.isdisjoint(enrollment.id for enrollment in enrollments)
    assert set(trials.model_ids) == collect_speakers(enrollments)
    assert set(trials.test_ids) == test_ids
    assert 0 < trials.is_target.sum() < len(trials) <= max_trial_count
    for row, is_target in enumerate(trials.is_target):
        model_id, test_id = trials.format_trial(row).split()
        model_speaker, model_session = model_id.split("-")
        test_speaker, test_session, _ = test_id.split("-")
        assert is_target == (model_speaker == test_speaker)
        _, session_sizes = speaker_specs[int(model_speaker.removeprefix("s"))]
        if is_target and len(session_sizes) > 1:
            assert model_session != test_session

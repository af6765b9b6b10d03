"""Writing data directories."""

from snrplda.errors import InputError
from snrplda.io.datadir_writer import make_audio_filename, open_data_dir_writer

import pytest
from data_helpers import make_data_dir, make_tone, take_snapshot, write_audio


def test_audio_filenames_are_safe_and_unique_for_any_id():
    keys = ["../../etc/x", "a", "A", "$(reboot)", "'", '"', "<script>", "語" * 300]
    filenames = [make_audio_filename(key) for key in keys]
    assert len({filename.lower() for filename in filenames}) == len(keys)
    for filename in filenames:
        assert filename.removesuffix(".wav").replace("_", "").replace("-", "").isalnum()
        assert len(filename.encode()) < 255


def test_interrupted_write_leaves_directory_unchanged(tmp_path):
    make_data_dir(tmp_path, wav_scp="r r.wav\n", segments="a r 0 1\n", utt2spk="a s\n", spk2gender="s Female\n")
    snapshot = take_snapshot(tmp_path)
    with pytest.raises(KeyboardInterrupt), open_data_dir_writer(tmp_path) as writer:
        (writer.create_audio_directory() / "new.wav").touch()
        writer.tables["utt2spk"]["new"] = "new"
        raise KeyboardInterrupt
    (tmp_path / ".lock").unlink(missing_ok=True)
    assert take_snapshot(tmp_path) == snapshot


def test_audio_directory_of_user_is_not_replaced(tmp_path):
    audio_path = write_audio(tmp_path / "audio/mine.wav", make_tone())
    with pytest.raises(InputError, match="not written by snrplda"), open_data_dir_writer(tmp_path) as writer:
        writer.create_audio_directory()
    assert audio_path.exists()

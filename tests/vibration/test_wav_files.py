import wave

import numpy as np
import pytest
from scipy.io import wavfile

from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.reading.wav import read_wav

SIGNAL = np.random.default_rng(0).uniform(-0.9, 0.9, 2000)


def write_pcm(path, width, *channels):
    """By the standard library, which shares no code with the reader."""
    counts = np.round(np.column_stack(channels).ravel() * 2 ** (8 * width - 1)).astype("<i4")
    counts += 128 if width == 1 else 0
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), width, 5120, 0, "NONE", ""))
        file.writeframes(counts.view(np.uint8).reshape(-1, 4)[:, :width].tobytes())
    return path


def samples(path, channel=None):
    frame = read_wav(path, channel)
    assert frame["sample_rate"].to_list() == [5120]
    return frame["waveform"][0].to_numpy()


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_every_bit_depth_has_the_same_scale(tmp_path, width):
    found = samples(write_pcm(tmp_path / "a.wav", width, SIGNAL))
    assert found == pytest.approx(SIGNAL, abs=max(2.0 ** (-8 * width), 1e-7))


def test_float_samples_keep_their_units(tmp_path):
    wavfile.write(tmp_path / "a.wav", 5120, 50 * SIGNAL)
    assert samples(tmp_path / "a.wav") == pytest.approx(50 * SIGNAL)


def test_mono_saved_as_stereo_needs_no_choice(tmp_path):
    assert samples(write_pcm(tmp_path / "a.wav", 4, SIGNAL, SIGNAL)) == pytest.approx(SIGNAL, 1e-4)


def test_one_of_several_sensors_must_be_chosen(tmp_path):
    path = write_pcm(tmp_path / "a.wav", 4, SIGNAL, -SIGNAL, SIGNAL / 2)
    assert samples(path, 2) == pytest.approx(-SIGNAL, 1e-4)
    for channel in (None, 0, 4):
        with pytest.raises(InputError, match=r"a\.wav: has 3 channel.*--channel"):
            read_wav(path, channel)


def test_a_recording_cut_short_keeps_its_samples(tmp_path):
    path = write_pcm(tmp_path / "a.wav", 2, SIGNAL)
    path.write_bytes(path.read_bytes()[:-1000])
    assert samples(path) == pytest.approx(SIGNAL[:1500], abs=1e-4)


@pytest.mark.parametrize("kept", range(44))
def test_a_broken_header_is_one_message(tmp_path, kept):
    path = write_pcm(tmp_path / "a.wav", 2, SIGNAL)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"a\.wav: cannot be read as a WAV file"):
        read_wav(path)


@pytest.mark.parametrize("value", [0, 3, 255])
def test_no_damaged_header_byte_gives_a_traceback(tmp_path, value):
    clean = write_pcm(tmp_path / "a.wav", 2, SIGNAL).read_bytes()
    for index in range(44):
        (tmp_path / "a.wav").write_bytes(clean[:index] + bytes([value]) + clean[index + 1 :])
        try:
            assert read_wav(tmp_path / "a.wav").height == 1
        except InputError as error:
            assert "a.wav" in str(error)

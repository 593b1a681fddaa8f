from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from samples import noise_video

import interp
from interp.media.images import ImageSequence
from interp.media.video import VideoFile, write_lossless


def write(path, pixels, milliseconds, codec="ffv1", pixel_format="bgr0", rotation=0):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=10, width=pixels.shape[2], height=pixels.shape[1])
        stream.pix_fmt, stream.codec_context.time_base = pixel_format, Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for image, time in zip(pixels, milliseconds, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return VideoFile(path)


def test_written_clips_return_every_pixel(tmp_path):
    pixels = noise_video(0, frames=9, height=33, width=35)
    write_lossless(tmp_path / "a.mp4", pixels, 4)
    np.testing.assert_array_equal(VideoFile(tmp_path / "a.mp4").sample(None).pixels, pixels)
    frames = VideoFile(tmp_path / "a.mp4").sample(3)
    np.testing.assert_array_equal(frames.pixels, pixels[[0, 4, 8]])
    assert (frames.times, frames.duration) == ((0, 1, 2), 2.25)
    window = VideoFile(tmp_path / "a.mp4", 0.5, 1.5).sample(None)
    np.testing.assert_array_equal(window.pixels, pixels[2:6])
    assert (window.times, window.duration) == ((0, 0.25, 0.5, 0.75), 1)
    with pytest.raises(interp.InterpError, match="no frame between"):
        VideoFile(tmp_path / "a.mp4", 9.0).sample(2)


def test_a_variable_rate_is_sampled_by_time_from_the_first_frame(tmp_path):
    pixels = noise_video(0)
    frames = write(tmp_path / "a.mkv", pixels, [5000, 5100, 5200, 5300, 6000, 7000]).sample(3)
    np.testing.assert_array_equal(frames.pixels, pixels[[0, 4, 5]])
    assert frames.times == (0, 1, 2)


def test_rotation_is_applied(tmp_path):
    pixels = noise_video(0)
    video = write(tmp_path / "a.mov", pixels, range(0, 600, 100), "png", "rgb24", rotation=90)
    turned = Image.fromarray(pixels[0]).rotate(90, expand=True)
    np.testing.assert_array_equal(video.sample(2).pixels[0], np.asarray(turned))


def test_a_truncated_or_false_video_is_an_error(tmp_path):
    video = write(tmp_path / "a.mkv", noise_video(0, frames=30), range(0, 3000, 100))
    video.path.write_bytes(video.path.read_bytes()[: video.size() // 2])
    with pytest.raises(interp.InterpError, match=r"a\.mkv is truncated"):
        video.sample(4)
    video.path.write_text("not a video")
    with pytest.raises(interp.InterpError, match=r"a\.mkv cannot be decoded"):
        video.sample(4)


def test_frame_folders_sort_naturally_and_keep_16_bit_tones(tmp_path):
    for number in (10, 9, 1):
        Image.fromarray(np.full((4, 4), 256 * number, np.uint16)).save(tmp_path / f"frame{number}.png")
    assert ImageSequence(tmp_path).sample(None).pixels[:, 0, 0, 0].tolist() == [1, 9, 10]
    assert len(ImageSequence(tmp_path).sample(8).pixels) == 8

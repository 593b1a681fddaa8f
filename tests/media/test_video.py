import os
import subprocess
import sys
import zipfile
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import noise_video

import interp
from interp.cache.stores import RecordStore
from interp.compute.samples import Samples
from interp.core import limits
from interp.core.digests import digest
from interp.core.frames import Sample, evenly_spaced
from interp.media.images import ImageFrames
from interp.media.video import VideoFile, write_lossless


def write(
    path, pixels, milliseconds, codec="ffv1", pixel_format="bgr0", rotation=0, mirrored=False, options=None, **settings
):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate=10, width=pixels.shape[2], height=pixels.shape[1])
        stream.pix_fmt, stream.codec_context.time_base = pixel_format, Fraction(1, 1000)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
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


@pytest.mark.parametrize(("rotation", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_rotation_and_mirroring_are_applied(tmp_path, rotation, mirrored):
    pixels = noise_video(0)
    video = write(tmp_path / "a.mov", pixels, range(0, 600, 100), "png", "rgb24", rotation, mirrored)
    turned = np.asarray(Image.fromarray(pixels[0]).rotate(rotation, expand=True))
    np.testing.assert_array_equal(video.sample(2).pixels[0], turned[:, ::-1] if mirrored else turned)


def ramp(frames=21, height=48, width=64):
    """Frame n has the grey level 10 n, beside a strip of noise that keeps any codec from skipping it."""
    pixels = np.broadcast_to(
        10 * np.arange(frames, dtype=np.uint8)[:, None, None, None], (frames, height, width, 3)
    ).copy()
    pixels[:, :, -16:] = noise_video(0, frames, height, 16)
    return pixels


FRAGMENTED = {"options": {"movflags": "frag_every_frame+empty_moov"}}
KINDS = {
    "h264.mp4": ("libx264", "yuv420p", {"options": {"movflags": "faststart"}}),
    "fragmented.mp4": ("libx264", "yuv420p", FRAGMENTED),
    "ten_bit.mov": ("libx264", "yuv420p10le", {}),
    "hevc.mkv": ("libx265", "yuv420p", {}),
    "vp9.webm": ("libvpx-vp9", "yuv420p", {}),
    "streamed.webm": ("libvpx", "yuv420p", {"options": {"live": "1"}}),
    "grey.mkv": ("ffv1", "gray", {}),
    "grey16.mkv": ("ffv1", "gray16le", {}),
    "full_range.avi": ("mjpeg", "yuvj420p", {}),
    "mpeg4.avi": ("mpeg4", "yuv420p", {}),
    "camcorder.ts": ("libx264", "yuv420p", {}),
    "flash.flv": ("flv", "yuv420p", {}),
    "animation.gif": ("gif", "gray", {}),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_file_gives_the_same_frames_and_is_an_error_once_cut(tmp_path, name):
    codec, pixel_format, options = KINDS[name]
    video = write(tmp_path / name, ramp(), range(0, 2100, 100), codec, pixel_format, **options)
    frames = video.sample(5)
    np.testing.assert_allclose(frames.pixels[:, 8:40, 8:24].mean((1, 2, 3)), [0, 50, 100, 150, 200], atol=4)
    assert (frames.times, frames.total, frames.hdr) == ((0, 0.5, 1, 1.5, 2), 21, False)
    whole = video.path.read_bytes()
    for share in (0.51, 0.77, 0.93):
        video.path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(interp.InterpError, match=name):
            video.sample(5)


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mkv", "mpeg4.avi"])
def test_bytes_that_a_phone_appends_are_no_truncation(tmp_path, name):
    video = write(tmp_path / name, ramp(), range(0, 2100, 100), *KINDS[name][:2])
    video.path.write_bytes(video.path.read_bytes() + b"Motion_Photo trailer" * 3)
    assert video.sample(2).total == 21


def test_a_wrong_frame_count_in_the_header_is_ignored(tmp_path):
    video = write(tmp_path / "a.avi", ramp(), range(0, 2100, 100), "mjpeg", "yuvj420p")
    content = bytearray(video.path.read_bytes())
    at = content.index(b"strh") + 40
    content[at : at + 4] = (9000).to_bytes(4, "little")
    video.path.write_bytes(content)
    assert video.sample(3).total == 21


def test_the_best_of_several_streams_is_read(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [container.add_stream("ffv1", rate=10, width=side, height=side) for side in (17, 65)]
        streams[0].disposition, streams[1].disposition = 0, av.stream.Disposition.default
        for stream in streams:
            stream.pix_fmt = "bgr0"
        for stream in streams:
            for image in noise_video(0, 4, stream.height, stream.width):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            container.mux(stream.encode())
    np.testing.assert_array_equal(VideoFile(tmp_path / "a.mkv").sample(None).pixels, noise_video(0, 4, 65, 65))


def test_colours_follow_the_files_own_matrix_and_hdr_is_flagged(tmp_path):
    planes = np.stack([np.full((16, 16), value, np.uint8) for value in (173, 42, 26)])  # Pure green, in BT.709.
    for transfer in (1, 16):
        with av.open(tmp_path / "a.mkv", "w") as container:
            stream = container.add_stream("libx264", rate=10, width=16, height=16, options={"qp": "0"})
            stream.pix_fmt, stream.codec_context.colorspace, stream.codec_context.color_trc = "yuv444p", 1, transfer
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv444p")), *stream.encode()])
        frames = VideoFile(tmp_path / "a.mkv").sample(2)
        np.testing.assert_allclose(frames.pixels[1, 8, 8], [0, 255, 0], atol=3)
        assert frames.hdr == (transfer == 16)


COLOUR = (200, 40, 60)


def write_colour(path, width, height, matrix, tag=2, codec="ffv1", pixel_format="yuv420p"):
    """One flat frame, coded by the standard's own formula. JPEG uses the full range."""
    red_share, blue_share = {601: (0.299, 0.114), 709: (0.2126, 0.0722)}[matrix]
    red, green, blue = np.array(COLOUR) / 255
    luma = red_share * red + (1 - red_share - blue_share) * green + blue_share * blue
    black, span, chroma = (0, 255, 255) if codec == "mjpeg" else (16, 219, 224)
    blue_difference, red_difference = (blue - luma) / (2 - 2 * blue_share), (red - luma) / (2 - 2 * red_share)
    levels = np.round([black + span * luma, 128 + chroma * blue_difference, 128 + chroma * red_difference])
    planes = np.repeat(levels.astype(np.uint8), np.array([4, 1, 1]) * width * height // 4).reshape(-1, width)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=10, width=width, height=height)
        frame = av.VideoFrame.from_ndarray(planes, format=pixel_format)
        stream.pix_fmt, stream.codec_context.colorspace, frame.colorspace = pixel_format, tag, tag
        container.mux([*stream.encode(frame), *stream.encode()])
    return VideoFile(path)


@pytest.mark.parametrize(
    "coding",
    [
        (1280, 64, 709),
        (64, 580, 709),
        (1280, 720, 709, 2, "libx264"),
        (1276, 576, 601),
        (1280, 64, 601, 6),
        (1280, 64, 601, 2, "mjpeg", "yuvj420p"),
    ],
)
def test_untagged_video_is_bt709_if_hd_and_bt601_if_not(tmp_path, coding):
    np.testing.assert_allclose(write_colour(tmp_path / "a.mkv", *coding).sample(1).pixels[0, 20, 20], COLOUR, atol=3)


def test_of_the_first_releases_samples_only_those_of_untagged_hd_are_read_again(tmp_path, cache):
    codings = [(1280, 64, 709), (1280, 64, 709, 1), (64, 64, 601)]
    videos = [write_colour(tmp_path / f"{number}.mkv", *coding) for number, coding in enumerate(codings)]
    store = RecordStore(cache, "samples", {"sampling": 2}, {})
    with store:
        for video, (width, height, *_) in zip(videos, codings, strict=True):
            store.add(digest([video.fingerprint(), 1]), vars(Sample(("kept",), (0.0,), 0.1, 1, width, height)))
    clips = interp.ClipSet([interp.Clip(video.path.name, video) for video in videos])
    assert [sample.digests == ("kept",) for sample in Samples(cache, 1).of(clips)] == [False, True, True]
    assert None not in Samples(cache, 1).known(clips)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_long_video_keeps_only_the_sampled_frames(tmp_path):
    # Pixels lie in FFmpeg's buffers, which tracemalloc does not see, so this takes a fresh process's own peak.
    program = """
import pathlib, sys
from interp.media.video import VideoFile
for name in sys.argv[1:]:
    VideoFile(pathlib.Path(name)).sample(4)
    print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    pixels, paths = np.zeros((1500, 192, 256, 3), np.uint8), [tmp_path / "short.mp4", tmp_path / "long.mp4"]
    write_lossless(paths[0], pixels[:30], 30)
    write_lossless(paths[1], pixels, 30)
    short, long = map(int, subprocess.check_output([sys.executable, "-c", program, *paths]).split())
    assert 1024 * (long - short) < pixels.nbytes / 5


@given(st.lists(st.integers(1, 900), min_size=1, max_size=40), st.integers(2, 50))
def test_sampling_picks_the_nearest_frames_from_first_to_last(gaps, count):
    times = np.cumsum(gaps) / 100
    chosen, moments = evenly_spaced(times, count), np.linspace(times[0], times[-1], count)
    assert (chosen[0], chosen[-1], len(chosen)) == (0, len(times) - 1, count) and (np.diff(chosen) >= 0).all()
    assert (np.abs(times[chosen] - moments) <= np.abs(times[:, None] - moments).min(axis=0) + 2.1e-3).all()


def test_images_are_turned_upright_and_pages_are_frames(tmp_path):
    pixels, exif = noise_video(0), Image.Exif()
    exif[274] = 6
    Image.fromarray(pixels[0]).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(ImageFrames(tmp_path / "a.png").sample(2).pixels, [np.rot90(pixels[0], -1)] * 2)
    Image.fromarray(pixels[0]).save(
        tmp_path / "a.tif", append_images=list(map(Image.fromarray, pixels[1:])), save_all=True
    )
    np.testing.assert_array_equal(ImageFrames(tmp_path / "a.tif").sample(None).pixels, pixels)
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:900])
    with pytest.raises(interp.InterpError, match=r"a\.png cannot be read"):
        ImageFrames(tmp_path / "a.png").sample(1)


@pytest.mark.parametrize(
    "what", ["pixels in a frame", "frames in a video", "frames sampled from a clip", "bytes of sampled frames"]
)
def test_a_video_past_a_limit_is_refused(tmp_path, monkeypatch, what):
    write_lossless(tmp_path / "a.mp4", noise_video(0), 2)
    monkeypatch.setitem(limits.LIMITS, what, 500 if "pixels" in what else 5)
    with pytest.raises(interp.InterpError, match=f"{what} is past the limit"):
        VideoFile(tmp_path / "a.mp4").sample(None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["png", "gif", "npz"])
def test_a_small_file_that_claims_to_be_huge_is_refused_under_a_memory_cap(tmp_path, kind):
    if kind == "npz":
        with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
            for name in ("activations", "condition", "dataset", "scene"):
                with archive.open(f"{name}.npy", "w") as member:
                    header = {"descr": "<f4", "fortran_order": False, "shape": (99, 10**6, 4096)}
                    np.lib.format.write_array_header_1_0(member, header)
    else:
        Image.new("1", (12_000, 12_000) if kind == "png" else (8, 8)).save(path := tmp_path / f"a.{kind}")
        if kind == "gif":
            path.write_bytes(path.read_bytes()[:6] + (30_000).to_bytes(2, "little") * 2 + path.read_bytes()[10:])
        (tmp_path / "m.csv").write_text(f"video\na.{kind}")
    program = "import resource as r, interp.cli.main as m; r.setrlimit(r.RLIMIT_DATA, (2**30, 2**30)); m.main()"
    arguments = ["probe", tmp_path / "a.npz"] if kind == "npz" else ["check", tmp_path / "m.csv"]
    threads = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, env=threads)
    assert done.returncode == 2 and "past the limit" in done.stderr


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
    assert ImageFrames(tmp_path).sample(None).pixels[:, 0, 0, 0].tolist() == [1, 9, 10]
    assert len(ImageFrames(tmp_path).sample(8).pixels) == 8


def test_transparency_is_white_and_decimal_names_are_refused(tmp_path):
    for name in ("t0.5.png", "t0.25.png"):
        Image.new("RGBA", (2, 2)).save(tmp_path / name)
    assert ImageFrames(tmp_path / name).sample(1).pixels.min() == 255
    with pytest.raises(interp.InterpError, match="pad the numbers"):
        ImageFrames(tmp_path).sample(1)

"""Windows that are reached by seeking, or read together, against a plain decoding of the whole file."""

from fractions import Fraction

import av
import numpy as np
import pytest

import interp
from interp.core.frames import evenly_spaced, sampled
from interp.media import seeking, windows
from interp.media.video import VideoFile, sample_windows

FRAMES = 96
H264 = {"x264-params": "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0:threads=1"}
OPEN_H264 = {"x264-params": H264["x264-params"].replace("12", "11") + ":open-gop=1"}
OPEN_HEVC = {"x265-params": "keyint=11:min-keyint=11:bframes=3:b-adapt=0:open-gop=1:log-level=none:pools=none"}
STEADY = 100 * np.arange(FRAMES)
VARIABLE = np.cumsum(np.random.default_rng(0).choice([20, 50, 100, 230], FRAMES))


def write(path, codec="libx264", options=H264, times=STEADY, dropped=(), shift=0, container_options=None):
    """A texture that drifts, so that every frame leans on others. The packets at `dropped` are left out."""
    texture = np.random.default_rng(0).integers(0, 256, (24, 64), np.uint8).repeat(4, 0).repeat(4, 1)
    with av.open(path, "w", options=container_options) as container:
        stream = container.add_stream(codec, rate=10, width=64, height=64, options=options)
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", Fraction(1, 1000)
        if path.suffix == ".avi":
            stream.codec_context.time_base = Fraction(1, 10)
        packets = []
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(texture[:, number : number + 64].copy(), format="yuv420p")
            frame.pts, frame.time_base = int(time) + shift, Fraction(1, 1000)
            packets += stream.encode(frame)
        container.mux([packet for at, packet in enumerate([*packets, *stream.encode()]) if at not in dropped])
    return path


# Each file's settings, and whether its last second is reached by seeking.
KINDS = {
    "b_frames.mp4": ({}, True),
    "variable.mp4": ({"times": VARIABLE}, True),
    "variable_and_late.mkv": ({"times": VARIABLE, "shift": 7300}, True),
    "late.mp4": ({"shift": 7300}, True),
    "trimmed_by_edit_list.mp4": ({"shift": -500}, True),
    "fragmented.mp4": ({"container_options": {"movflags": "frag_keyframe+empty_moov"}}, True),
    "open_gop.mp4": ({"options": OPEN_H264}, True),
    "open_gop_hevc.mkv": ({"codec": "libx265", "options": OPEN_HEVC}, True),
    "no_first_keyframe.mkv": ({"dropped": [0]}, True),
    "no_first_keyframe.mp4": ({"dropped": [0]}, True),
    "cut_in_open_gop.mkv": ({"options": OPEN_H264, "dropped": range(9)}, True),
    "vp9.webm": ({"codec": "libvpx-vp9", "options": {"g": "12", "deadline": "realtime"}}, True),
    "gradual_refresh.mp4": ({"options": {"x264-params": "keyint=12:intra-refresh=1:bframes=0:threads=1"}}, False),
    "one_keyframe.mp4": ({"options": {"x264-params": "scenecut=0:threads=1"}}, False),
    "b_frames.avi": ({"codec": "mpeg4", "options": {"bf": "2", "g": "12"}}, False),
    "no_first_keyframe.ts": ({"dropped": [0]}, False),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    return {name: write(folder / name, **settings) for name, (settings, _) in KINDS.items()}


def played(path):
    """Every frame, its time, the usual gap between frames, and the number of packets."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        packets = list(container.demux(stream))
        frames = [frame for packet in packets for frame in packet.decode()]
        times = np.sort([frame.time for frame in frames])
        converter = av.video.reformatter.VideoReformatter()
        pixels = np.stack([converter.reformat(frame, format="rgb24", threads=1).to_ndarray() for frame in frames])
        shown = sum(bool(packet.size) and not packet.is_discard for packet in packets)
        return pixels, times - times[0], 1 / float(stream.guessed_rate), shown


def some_windows(path, length, count):
    rng = np.random.default_rng(1)
    starts = rng.uniform(0, length - 0.3, count).round(1).tolist()
    videos = [VideoFile(path, start, round(start + rng.uniform(0.3, 1.5), 1)) for start in starts]
    return list(dict.fromkeys([*videos, VideoFile(path, starts[0]), VideoFile(path, None, 1.0)]))


def assert_as_played(video, frames, whole, count):
    pixels, times, step, packets = whole
    inside = np.flatnonzero((times > (video.start or 0) - 1e-6) & (times < (video.end or np.inf) - 1e-6))
    chosen = inside[evenly_spaced(times[inside], count)]
    np.testing.assert_array_equal(frames.pixels, pixels[chosen])
    assert frames.times == tuple(round(float(time), 3) for time in times[chosen] - times[inside[0]])
    assert frames.duration == round(float(np.ptp(times[inside]) + step), 2)
    assert frames.total == (len(times) if video.end is None else packets)
    return inside


@pytest.mark.parametrize("name", KINDS)
def test_windows_alone_together_and_streamed_equal_a_full_decoding(files, name):
    whole = pixels, times, _, _ = played(files[name])
    videos = some_windows(files[name], times[-1], 6)
    for some in (videos, videos[1:4]):
        together = dict(sample_windows(some, 3))
        for video in some:
            assert_as_played(video, together[video], whole, 3)
    for video in videos:
        inside = assert_as_played(video, video.sample(4), whole, 4)
        numbers, own_times, _ = video.timeline()
        assert (numbers.tolist(), own_times.tolist()) == (inside.tolist(), times[inside].tolist())
    for video in videos[:2]:
        numbers = video.timeline()[0]
        np.testing.assert_array_equal(list(video.stream(int(numbers[0]), int(numbers[-1]) + 1)), pixels[numbers])


@pytest.mark.parametrize("name", KINDS)
def test_a_late_window_is_reached_by_seeking_where_that_can_be_trusted(files, name, decodings):
    length = played(files[name])[1][-1]
    VideoFile(files[name], length - 1, length - 0.5).sample(2)
    assert (sum(decodings[files[name]]) < 35) == KINDS[name][1]


@pytest.mark.parametrize("name", ["open_gop.mp4", "no_first_keyframe.mkv", "no_first_keyframe.ts"])
@pytest.mark.parametrize("fps", [None, 4.0])
def test_all_the_windows_of_a_file_take_one_pass_at_a_count_or_a_rate(files, name, fps, decodings):
    videos = some_windows(files[name], 8, 12)
    together = dict(sample_windows(videos, 5, fps))
    assert len(decodings[files[name]]) == 1
    for video in videos:
        alone = sampled(video, 5, fps)
        np.testing.assert_array_equal(together[video].pixels, alone.pixels)
        assert together[video].times == alone.times


def test_windows_that_overlap_too_much_for_the_memory_take_more_passes(files, monkeypatch, decodings):
    monkeypatch.setattr(windows, "_MOST_BYTES_HELD", 3 * 64 * 64 * 3)
    path = files["b_frames.mp4"]
    whole = played(path)
    results = dict(sample_windows([VideoFile(path, start, 8.0) for start in (1.0, 2.0, 3.0, 4.0, 5.0)], 3))
    assert (len(results), len(decodings[path])) == (5, 3)
    for video, frames in results.items():
        assert_as_played(video, frames, whole, 3)


def test_a_seek_that_lands_in_the_wrong_place_is_noticed(files, monkeypatch):
    right = seeking._from_keyframe
    path = files["b_frames.mp4"]
    late = int(seeking.read_index(path).ticks[84])
    monkeypatch.setattr(seeking, "_from_keyframe", lambda container, stream, _: right(container, stream, late))
    video = VideoFile(path, 5.0, 6.0)
    whole = played(path)
    assert_as_played(video, video.sample(4), whole, 4)
    np.testing.assert_array_equal(list(video.stream(50, 60)), whole[0][50:60])


def test_parameters_that_change_once_in_joined_files_are_not_jumped_over(tmp_path):
    parts = [write(tmp_path / f"{qp}.mp4", options=H264 | {"qp": str(qp)}, times=STEADY[:48]) for qp in (20, 30)]
    with av.open(tmp_path / "joined.mp4", "w") as joined, av.open(parts[0]) as first, av.open(parts[1]) as second:
        stream = joined.add_stream_from_template(first.streams.video[0])
        joined.start_encoding()
        setup = second.streams.video[0].codec_context.extradata
        at = 8 + int.from_bytes(setup[6:8]) + 1  # Past the sequence's parameters, to the picture's.
        parameters = b"\0\0" + setup[at : at + 2 + int.from_bytes(setup[at : at + 2])]
        for part, shift in ((first, 0), (second, 4.8)):
            for number, old in enumerate(packet for packet in part.demux() if packet.size):
                packet = av.Packet((parameters if shift and not number else b"") + bytes(old))
                ticks = round(shift / old.time_base)
                packet.pts, packet.dts, packet.time_base = old.pts + ticks, old.dts + ticks, old.time_base
                packet.stream, packet.is_keyframe = stream, old.is_keyframe
                joined.mux(packet)
    video = VideoFile(tmp_path / "joined.mp4", 7.5, 8.5)
    whole = played(video.path)
    np.testing.assert_array_equal(whole[0][48:], played(parts[1])[0])
    assert_as_played(video, video.sample(4), whole, 4)


@pytest.mark.parametrize("name", ["fragmented.mp4", "variable_and_late.mkv"])
def test_every_window_of_a_truncated_file_is_an_error(files, tmp_path, name):
    content = files[name].read_bytes()
    (tmp_path / name).write_bytes(content[: int(0.8 * len(content))])
    results = dict(sample_windows([VideoFile(tmp_path / name, start, start + 1) for start in (0.0, 4.0)], 2))
    assert ["is truncated" in str(result) for result in results.values()] == [True, True]


def test_a_bad_window_spoils_no_other(files):
    path = files["b_frames.mp4"]
    good, empty = VideoFile(path, 5.0, 6.0), VideoFile(path, 30.0, 31.0)
    results = dict(sample_windows([empty, good], 2))
    assert isinstance(results[empty], interp.InterpError) and "last frame is at 9.50 s" in str(results[empty])
    assert_as_played(good, results[good], played(path), 2)

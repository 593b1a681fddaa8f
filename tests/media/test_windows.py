"""Windows that are reached by seeking, or read together, against a plain decoding of the whole file."""

from fractions import Fraction

import av
import numpy as np
import pytest
from samples import numbered_video

import interp
from interp.cache.stores import RecordStore
from interp.compute.samples import Samples
from interp.core.digests import digest
from interp.core.frames import Sample, evenly_spaced, sampled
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


def damaged(source, path, number, kind):
    """Copy a video, with the packet of one frame made `unreadable`, or `cut` so that the decoder patches it up."""
    with av.open(source) as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        packets = [packet for packet in old.demux() if packet.size]
        bad = sorted(packets, key=lambda packet: packet.pts)[number]
        for packet in packets:
            packet.stream = stream
        data = bytes(bad)
        new.mux(packets)
    content = path.read_bytes()
    at = content.index(data)
    kept = 0 if kind == "unreadable" else len(data) // 2
    path.write_bytes(
        content[: at + kept] + (b"\0" if kept else b"\xff") * (len(data) - kept) + content[at + len(data) :]
    )
    return path


SECONDS = {"x264-params": H264["x264-params"].replace("12", "10")}
VP8 = {"codec": "libvpx", "options": {"g": "10", "keyint_min": "10", "deadline": "realtime"}}


@pytest.mark.parametrize(
    ("name", "settings", "number", "kind"),
    [
        *(("a.mp4", {"options": SECONDS}, number, "unreadable") for number in (0, 20, 21, 24, 29)),
        *(("a.mkv", {"options": SECONDS | {"coder": "vlc"}}, number, "cut") for number in (0, 20, 24)),
        ("a.flv", {"options": SECONDS}, 24, "unreadable"),
        ("a.avi", {"codec": "mpeg4", "options": {"g": "10", "sc_threshold": "1000000000"}}, 20, "cut"),
        ("a.webm", VP8, 24, "unreadable"),
    ],
)
def test_a_damaged_frame_fails_only_the_windows_that_it_spoils(tmp_path, name, settings, number, kind):
    """Each second starts with a keyframe."""
    clean = write(tmp_path / name, times=STEADY[:50], **settings)
    whole = played(clean)
    path = damaged(clean, tmp_path / f"damaged-{name}", number, kind)
    for length in (1.0, 0.2):
        videos = [VideoFile(path, round(start, 1), round(start + length, 1)) for start in np.arange(0, 4.9, length)]
        for video, result in sample_windows(videos, None):
            if isinstance(result, interp.InterpError):
                assert int(video.start) == number // 10 and "is damaged at frame" in str(result)
            else:
                assert not video.start <= number / 10 < video.end
                np.testing.assert_array_equal(result.pixels, whole[0][round(10 * video.start) : round(10 * video.end)])
    after = VideoFile(path, 3.0)
    assert_as_played(after, after.sample(4), whole, 4)
    np.testing.assert_array_equal(list(after.stream(30, 50)), whole[0][30:])
    for read in (lambda: VideoFile(path).sample(2), lambda: list(VideoFile(path).stream(0, 50))):
        with pytest.raises(interp.InterpError, match="is damaged at frame"):
            read()


def test_only_the_clip_with_the_damage_is_reported_or_skipped(tmp_path, cli):
    damaged(write(tmp_path / "clean.mp4", options=SECONDS, times=STEADY[:50]), tmp_path / "a.mp4", 14, "unreadable")
    (tmp_path / "m.csv").write_text("id,video,start,end\n" + "".join(f"{n},a.mp4,{n},{n + 1}\n" for n in range(5)))
    result = interp.check(tmp_path / "m.csv")
    assert len(result.errors) == 1 and list(result.clips.column("id")) == ["0", "2", "3", "4"]
    code, _, error = cli("check", tmp_path / "m.csv")
    assert code == 2 and "clip '1'" in error and "and more" not in error


def numbers_in(frames):
    return (frames.pixels[:, 0, 0, 0] // 2).tolist()


@pytest.mark.parametrize(
    ("rate", "suffix", "first"),
    [("30", "mkv", 0), ("30000/1001", "webm", 0), ("24", "mkv", 1), ("60", "webm", 2), ("60000/1001", "mkv", 0)],
)
def test_a_clock_of_milliseconds_gives_the_frames_that_mp4_does(tmp_path, rate, suffix, first):
    rate = Fraction(rate)
    paths = numbered_video(tmp_path / "a.mp4", rate), numbered_video(tmp_path / f"a.{suffix}", rate, first)
    on_frames = {
        (round(float(low / rate), digits), round(float(high / rate), digits)): list(range(low, high))
        for low, high in zip(range(1, 7), range(8, 86, 13), strict=True)
        for digits in (3, 9)
    }
    anywhere = np.random.default_rng(0).uniform([0, 0.7], [0.6, 1.4], (6, 2)).tolist()
    bounds = [*on_frames, *map(tuple, anywhere), (None, None)]
    for count in (None, 16):
        mp4, other = (dict(sample_windows([VideoFile(path, *each) for each in bounds], count)) for path in paths)
        for each in bounds:
            ours, theirs = mp4[VideoFile(paths[0], *each)], other[VideoFile(paths[1], *each)]
            assert (numbers_in(ours), ours.times, ours.duration) == (numbers_in(theirs), theirs.times, theirs.duration)
            if count is None and each in on_frames:
                assert numbers_in(theirs) == on_frames[each]


def test_a_bound_on_a_frame_holds_at_a_variable_rate(tmp_path):
    path = numbered_video(tmp_path / "a.mkv", Fraction(90_000), gaps=np.tile([3000, 4100, 2950], 30))
    assert numbers_in(VideoFile(path, 4100 / 90_000, 14_150 / 90_000).sample(None)) == [1, 2, 3]
    assert numbers_in(VideoFile(path, 7050 / 90_000, 17_100 / 90_000).sample(None)) == [2, 3, 4]


def test_samples_that_could_be_a_frame_off_are_not_served(tmp_path, cache):
    mp4, mkv = (numbered_video(tmp_path / name, Fraction(30)) for name in ("a.mp4", "a.mkv"))
    videos = [VideoFile(mp4), VideoFile(mp4, 0.067, 1.0), VideoFile(mkv), VideoFile(mkv, 1 / 30, 1.0)]
    store = RecordStore(cache, "samples", {"sampling": 2}, {})
    with store:
        for video in videos:
            fingerprint = digest(["video", video.content(), video.start, video.end])
            store.add(digest([fingerprint, 1, "untagged HD is BT.709"]), vars(Sample(("kept",), (0.0,), 3.0, 90)))
    clips = interp.ClipSet(interp.Clip(str(number), video) for number, video in enumerate(videos))
    assert [sample.digests == ("kept",) for sample in Samples(cache, 1).of(clips)] == [True, False, False, False]

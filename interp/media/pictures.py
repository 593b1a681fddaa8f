"""A decoded frame as a player shows it."""

import av
import numpy as np
from av.video.stream import VideoStream
from jaxtyping import UInt8

SD_LINES = 576
_HD_WIDTH = 1280
# These numbers are those of ITU-T H.273.
_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_BT709_MATRIX = 1
_UNSTATED_MATRICES = (2, 3)
_BT601_PRIMARIES = (5, 6)


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in _HDR_TRANSFERS


def is_untagged_hd(frame: av.VideoFrame, stream: VideoStream) -> bool:
    """Tell whether players take a frame for BT.709, where FFmpeg's converter would take it for BT.601.

    They do if it is large and states no colour matrix. JPEG is BT.601 at any size.
    """
    untagged = frame.colorspace in _UNSTATED_MATRICES and frame.color_primaries not in _BT601_PRIMARIES
    has_chroma = not frame.format.is_rgb and len(frame.format.components) >= 3
    large = frame.height > SD_LINES or frame.width >= _HD_WIDTH
    return untagged and has_chroma and large and "jpeg" not in stream.codec_context.name


def as_played(frame: av.VideoFrame, stream: VideoStream) -> UInt8[np.ndarray, "height width 3"]:
    if is_untagged_hd(frame, stream):
        frame.colorspace = _BT709_MATRIX
    return _upright(frame)


def _upright(frame: av.VideoFrame) -> UInt8[np.ndarray, "height width 3"]:
    """Turn and mirror a frame as its display matrix says, so that it looks as it does in a player."""
    pixels = frame.to_ndarray(format="rgb24")
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return pixels
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3).astype(np.int64)
    if abs(matrix[0, 0]) >= abs(matrix[0, 1]):
        across, down = matrix[0, 0], matrix[1, 1]
    else:
        pixels = pixels.swapaxes(0, 1)
        across, down = matrix[1, 0], matrix[0, 1]
    if down < 0:
        pixels = pixels[::-1]
    if across < 0:
        pixels = pixels[:, ::-1]
    return pixels

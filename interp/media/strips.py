"""A clip that is stored as one image, with its square frames side by side or one above another."""

from dataclasses import dataclass

from einops import rearrange

from interp.core.digests import digest
from interp.core.errors import InterpError
from interp.core.frames import Frames
from interp.core.limits import require_sample_fits
from interp.media.array_video import ArrayVideo
from interp.media.images import ImageFrames


@dataclass(frozen=True)
class ImageStrip(ImageFrames):
    """The frames count as one a second."""

    def fingerprint(self) -> str:
        return digest(["strip", self.content()])

    def sample(self, count: int | None) -> Frames:
        image = super().sample(1).pixels[0]
        height, width, _ = image.shape
        side = min(height, width)
        if max(height, width) % side:
            raise InterpError(f"{self.path} is {width} × {height}, which is no whole number of square frames; crop it")
        require_sample_fits(self.path, side, side, count or max(height, width) // side)
        frames = rearrange(image, "(down y) (across x) rgb -> (down across) y x rgb", y=side, x=side)
        return ArrayVideo(frames).sample(count)

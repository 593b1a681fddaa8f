"""The testbed's model: a TransformerLens module that is also an `Encoder`."""

import numpy as np
import torch
from einops import einsum
from jaxtyping import Float, Int, UInt8
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from transformer_lens import HookedRootModule
from transformer_lens.hook_points import HookPoint

from validation.testbed.frame_encoder import WIDTH, taught_frame_encoder
from validation.testbed.pretrained_encoder import pretrained_frame_encoder
from validation.testbed.videos import DIRECTIONS, FrameEncoder

_CONTEXT_TOKENS = 4
_EPOCHS = 10
_BATCH = 64
_FRAMES_AT_ONCE = 256


class _PerPosition(nn.Module):
    """A linear layer with its own weights for each frame position."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(length, WIDTH, WIDTH) / WIDTH**0.5)
        self.bias = nn.Parameter(torch.zeros(length, WIDTH))

    def forward(self, x: Float[Tensor, "clip frame d"]) -> Float[Tensor, "clip frame d"]:
        return einsum(x, self.weight, "clip frame d, frame d out -> clip frame out") + self.bias


class MotionNetwork(HookedRootModule):
    """A frozen frame encoder, a two-layer head for each position, and a three-layer head over them all.

    The pretrained encoder is wider than the heads, so a linear layer that all positions share comes between.
    A class's embedding is a small text encoder's reading of four context tokens and the class's own token.
    """

    version = "1"
    d_model = WIDTH
    logit_scale = 10.0
    templates = ("{}",)
    residual_hooks = ("hook_frames", "hook_positions", "hook_clip", "hook_embedding")

    def __init__(self, length: int, encoder: FrameEncoder = "taught") -> None:
        super().__init__()
        self.frames = length
        self.frame_encoder = taught_frame_encoder() if encoder == "taught" else pretrained_frame_encoder()
        self.narrow = nn.Identity() if encoder == "taught" else nn.Linear(pretrained_frame_encoder().width, WIDTH)
        self.positions = nn.Sequential(_PerPosition(length), nn.ReLU(), _PerPosition(length))
        self.merge = nn.Linear(length * WIDTH, WIDTH)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.context = nn.Parameter(torch.randn(_CONTEXT_TOKENS, WIDTH))
        self.class_tokens = nn.Parameter(torch.randn(len(DIRECTIONS), WIDTH))
        self.text_encoder = nn.Sequential(
            nn.Linear((_CONTEXT_TOKENS + 1) * WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        )
        self.hook_frames = HookPoint()
        self.hook_positions = HookPoint()
        self.hook_clip = HookPoint()
        self.hook_embedding = HookPoint()
        self.setup()

    def frozen_features(self, videos: UInt8[np.ndarray, "clip frame 60 60 3"]) -> Float[Tensor, "clip frame feature"]:
        frames = videos.reshape(-1, *videos.shape[2:])
        parts = (frames[start : start + _FRAMES_AT_ONCE] for start in range(0, len(frames), _FRAMES_AT_ONCE))
        encoded = torch.cat([self.frame_encoder(part) for part in parts])
        return encoded.unflatten(0, videos.shape[:2])

    def encode_frames(self, videos: UInt8[np.ndarray, "clip frame 60 60 3"]) -> Float[Tensor, "clip frame d"]:
        return self.narrow(self.frozen_features(videos))

    def forward(self, frames: Float[Tensor, "clip frame d"]) -> Float[Tensor, "clip d"]:
        positions = self.hook_positions(self.positions(self.hook_frames(frames)))
        clip = self.hook_clip(self.merge(positions.flatten(1)))
        return self.hook_embedding(self.head(clip))

    def logits(self, frames: Float[Tensor, "clip frame d"]) -> Float[Tensor, "clip 4"]:
        return self.classify(self(frames))

    def classify(self, embeddings: Float[Tensor, "clip d"]) -> Float[Tensor, "clip 4"]:
        return self.logit_scale * normalize(embeddings) @ normalize(self.embed_texts(list(DIRECTIONS))).T

    def embed_videos(self, videos: UInt8[np.ndarray, "clip frame 60 60 3"]) -> Float[Tensor, "row d"]:
        return self(self.encode_frames(videos))

    def embed_texts(self, texts: list[str]) -> Float[Tensor, "row d"]:
        return self.embed_prompts(texts, self.initial_context(texts))

    def initial_context(self, names: list[str]) -> Float[Tensor, "label token d"]:
        return self.context.expand(len(names), -1, -1)

    def embed_prompts(self, names: list[str], context: Float[Tensor, "label token d"]) -> Float[Tensor, "label d"]:
        own = self.class_tokens[[list(DIRECTIONS).index(name) for name in names]]
        return self.text_encoder(torch.cat([context.flatten(1), own], dim=1))


def train_network(
    videos: UInt8[np.ndarray, "clip frame 60 60 3"],
    labels: Int[np.ndarray, " clip"],
    seed: int,
    encoder: FrameEncoder = "taught",
) -> MotionNetwork:
    """Train all but the frame encoder to tell the disc's direction, and freeze the result."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        network = MotionNetwork(videos.shape[1], encoder)
        features = network.frozen_features(videos)
        targets = torch.from_numpy(labels)
        optimiser = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], lr=1e-3, fused=True)
        for _ in range(_EPOCHS):
            for rows in torch.randperm(len(labels)).split(_BATCH):
                optimiser.zero_grad()
                cross_entropy(network.logits(network.narrow(features[rows])), targets[rows]).backward()
                optimiser.step()
    return network.eval().requires_grad_(False)

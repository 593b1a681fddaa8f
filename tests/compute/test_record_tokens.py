"""The store of single tokens. `test_sites.py` holds their values to plain hooks."""

import numpy as np
import pandas as pd
import pytest
from samples import count_calls, noise_video

import interp
from interp.cache.shards import Shard

VIDEO = interp.ArrayVideo(noise_video(0))
CLIPS = interp.ClipSet(interp.Clip(text, VIDEO, question=text) for text in ("Why?", "Which ball lands?", "Red?"))


def stored_tokens(cache):
    shards = map(Shard, cache.glob("v1/token-activations/*/*.safetensors"))
    return sum(shard.shape(name)[0] for shard in shards for name in shard.names if len(shard.shape(name)) == 2)


def test_a_video_is_encoded_and_stored_once_and_a_second_call_needs_no_model(
    model, cache, monkeypatch, loading_forbidden
):
    interp.record(model, CLIPS[0])
    encoded = count_calls(monkeypatch, model, "encode")
    acts = interp.record_tokens(model, CLIPS, layers=[2])
    in_video = acts.table.query("kind == 'patch'").position.max() + 1
    assert not encoded and stored_tokens(cache) == len(acts.table) - 2 * in_video
    with loading_forbidden():
        again = interp.record_tokens(interp.load(model.identity.name, frames=3), CLIPS, layers=[2])
    pd.testing.assert_frame_equal(again.table, acts.table)
    np.testing.assert_array_equal(again, acts)
    wider = interp.record_tokens(model, CLIPS, layers=[2, 3])
    assert wider.shape == (2, *acts.shape[1:]) and stored_tokens(cache) == 2 * (len(acts.table) - 2 * in_video)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"tokens": "question"}, "kind == 'question'"),
        ({"tokens": "frame:1+question"}, "kind == 'question' or frame == 1"),
        ({"tokens": "frame:2", "tower": "vision"}, "frame == 2"),
    ],
)
def test_a_group_is_those_rows_of_all_tokens_and_clips_are_read_alone(model, options, rows):
    every = interp.record_tokens(model, CLIPS, tower=options.get("tower"))
    group = interp.record_tokens(model, CLIPS, **options)
    expected = every.table.query(rows)
    pd.testing.assert_frame_equal(group.table, expected.reset_index(drop=True))
    np.testing.assert_allclose(group, np.asarray(every)[:, expected.index], atol=1e-4)
    np.testing.assert_array_equal(group.where(id="Red?")[1], group[1][group.table.id == "Red?"])


@pytest.mark.filterwarnings("ignore:the cache shard")
def test_a_damaged_array_is_never_read_and_is_computed_again(model, cache):
    acts = interp.record_tokens(model, CLIPS, layers=[2])
    expected = acts[2]
    (path,) = cache.glob("v1/token-activations/*/*.safetensors")
    content = bytearray(path.read_bytes())
    content[8 + int.from_bytes(content[:8], "little")] ^= 1
    path.write_bytes(content)
    with pytest.raises(interp.InterpError, match="record the clips again"):
        acts[2]
    np.testing.assert_allclose(interp.record_tokens(model, CLIPS, layers=[2])[2], expected, atol=1e-4)

"""Patching, knockout and the lens with torch's own hooks: one whole forward pass for each number."""

from contextlib import ExitStack
from functools import cache
from itertools import pairwise

import torch
from plain import attention_of, heads_projection
from torch.nn.functional import pad


class PlainRun:
    """One prompt followed by one text, in a `Plain` model. `groups` gives each token group's places in the prompt."""

    def __init__(self, plain, inputs, groups, text_ids):
        self.plain = plain
        self.text = torch.tensor([text_ids])
        self.length = inputs["input_ids"].shape[1]
        added = len(text_ids) - 1
        self.inputs = {**inputs, "input_ids": torch.cat([inputs["input_ids"], self.text[:, :-1]], 1)}
        self.inputs |= {name: pad(types, (0, added)) for name, types in inputs.items() if name.endswith("type_ids")}
        self.inputs |= {"attention_mask": None, "use_cache": False}
        if (positions := inputs.get("position_ids")) is not None:
            self.inputs["position_ids"] = torch.cat([positions, positions[..., -1:] + 1 + torch.arange(added)], -1)
        everything = list(range(self.length + added))
        self.groups = groups | {"reply": everything[self.length :], "all": everything}
        self.read = cache(self.read)  # A donor is read at one point for many patches.

    def places(self, tokens):
        return sorted({place for group in tokens.split("+") for place in self.groups[group]})

    def log_prob(self, hooks=()):
        with ExitStack() as stack:
            for hook in hooks:
                stack.enter_context(hook)
            logits = self.plain.model(**self.inputs).logits[0, self.length - 1 :]
        return logits.log_softmax(-1).gather(1, self.text.T).sum()

    def hook(self, point, function):
        """Have `function` replace the tensor of a hook point."""
        blocks = self.plain.tower_blocks if point.vision else self.plain.layers
        if point.vision and point.layer == len(blocks):
            return blocks[-1].register_forward_hook(lambda _, args, output: function(output), prepend=True)
        module = block = blocks[point.layer]
        if point.component != "residual":
            module = attention_of(block)
        if point.head is not None:
            module = heads_projection(block)
        if point.component == "residual" or point.head is not None:
            return module.register_forward_pre_hook(lambda _, args: (function(args[0]), *args[1:]))
        if hasattr(block, "post_feedforward_layernorm"):
            module = block.post_feedforward_layernorm if point.component == "mlp" else block.post_attention_layernorm
        elif point.component == "mlp":
            module = block.mlp
        return module.register_forward_hook(
            lambda _, args, out: (function(out[0]), *out[1:]) if isinstance(out, tuple) else function(out)
        )

    def read(self, point):
        seen = []
        self.log_prob([self.hook(point, lambda values: seen.append(values.clone()) or values)])
        return seen[0]

    def patched(self, donor, point, tokens, heads, share=1.0, source=None):
        """Move the tokens this share of the way to the donor's."""
        theirs = donor.read(source or point)

        def move(values):
            step = torch.zeros(values.shape)
            if point.vision:
                frames = len([group for group in self.groups if group.startswith("frame:")])
                steps = frames // 2 if self.plain.kind.startswith("qwen") else frames
                chosen = slice(None) if tokens == "all" else int(tokens[6:]) * steps // frames
                step.view(steps, -1)[chosen] = (theirs - values).reshape(steps, -1)[chosen]
            else:
                step[0, self.places(tokens)] = theirs[0, donor.places(tokens)] - values[0, self.places(tokens)]
            if point.head is not None:
                step = step * (torch.arange(values.shape[-1]) * heads // values.shape[-1] == point.head)
            return values + share * step.detach()

        return self.log_prob([self.hook(point, move)])

    def across_frames(self, cut):
        """Each frame of the cut with the text before it, and all of the video that comes before that."""
        ends = sorted({places[-1] for group, places in self.groups.items() if group.startswith("frame:")})
        for before, end in pairwise(ends):
            if end in self.places(cut.tokens):
                yield range(before + 1, end + 1), range(self.groups["visual"][0], before + 1)

    def knocked_out(self, cut):
        """Needs eager attention, whose mask is always given."""

        both = cut.tokens, cut.keys

        def hide(_, args, kwargs):
            mask = kwargs["attention_mask"].clone()
            for queries, keys in self.across_frames(cut) if cut.keys == "earlier" else [map(self.places, both)]:
                for query in queries:
                    mask[..., query, [key for key in keys if key != query]] = -torch.inf
            return args, kwargs | {"attention_mask": mask}

        attentions = map(attention_of, self.plain.layers[cut.first : cut.last + 1])
        return self.log_prob([each.register_forward_pre_hook(hide, with_kwargs=True) for each in attentions])


def token_places(table):
    """Give each group's places in a prompt, from the table of its tokens."""
    question = table.index[table["kind"] == "question"].tolist()
    groups = {
        "question": question,
        "suffix": list(range(question[-1] + 1, len(table) - 1)),
        "last": [len(table) - 1],
        "prompt": table.index.tolist(),
        "visual": table.index[~table["kind"].isin(["question", "text"])].tolist(),
    }
    patches = table[table["kind"] == "patch"]
    for frame in range(int(patches["last_frame"].max()) + 1 if len(patches) else 0):
        groups[f"frame:{frame}"] = patches.index[
            (patches["frame"] <= frame) & (patches["last_frame"] >= frame)
        ].tolist()
    return groups

"""What is known of objects' names: how to put them in a sentence, and which are alike."""

import re

# The names of COCO and VOC, and a few more. Two objects of one group are near each other.
_GROUPS = {
    "animal": "bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, goat, pig, rabbit, deer",
    "vehicle": "bicycle, car, motorcycle, motorbike, airplane, aeroplane, bus, train, truck, boat, van, tram",
    "street": "traffic light, fire hydrant, stop sign, parking meter, bench, pole, fence, road sign",
    "accessory": "backpack, umbrella, handbag, tie, suitcase, hat",
    "sports": "frisbee, skis, snowboard, sports ball, ball, kite, baseball bat, baseball glove, skateboard, surfboard, "
    "tennis racket",
    "kitchen": "bottle, wine glass, cup, fork, knife, spoon, bowl, plate",
    "food": "banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake",
    "furniture": "chair, couch, sofa, potted plant, pottedplant, bed, dining table, diningtable, table, toilet",
    "electronic": "tv, tvmonitor, laptop, mouse, remote, keyboard, cell phone",
    "appliance": "microwave, oven, toaster, sink, refrigerator",
    "indoor": "book, clock, vase, scissors, teddy bear, hair drier, toothbrush",
}
GROUP_OF = {noun: group for group, nouns in _GROUPS.items() for noun in nouns.split(", ")}

# People would accept one of these names for another, so neither is taken to be absent beside the other.
_LOOKALIKES = (
    {"car", "truck", "van"},
    {"chair", "couch", "sofa", "bench"},
    {"cup", "wine glass"},
    {"backpack", "handbag", "suitcase"},
    {"tv", "tvmonitor", "laptop"},
    {"laptop", "keyboard"},
    {"oven", "microwave"},
    {"bear", "teddy bear"},
    {"sandwich", "hot dog"},
    {"vase", "potted plant"},
)
_SPOKEN = {
    "tv": "TV",
    "tvmonitor": "TV monitor",
    "pottedplant": "potted plant",
    "diningtable": "dining table",
    "skis": "pair of skis",
    "scissors": "pair of scissors",
}
_PLURALS = {"person": "people", "sheep": "sheep", "deer": "deer", "mouse": "mice", "knife": "knives", "man": "men"}
_PLURALS |= {"woman": "women", "child": "children", "fish": "fish", "skis": "skis", "scissors": "scissors"}


def lookalikes(noun: str) -> set[str]:
    """The names under which an object may be taken to be there, its own among them."""
    return {noun}.union(*(group for group in _LOOKALIKES if noun in group))


def filled(wording: str, noun: str) -> str:
    """Put an object's name for `{object}`, with its article for `{an object}`, and its plural for `{objects}`."""
    spoken = _SPOKEN.get(noun, noun)
    regular = re.sub(r"(?<=[^aeiou])ys$", "ies", re.sub(r"(s|x|ch|sh)s$", r"\1es", f"{spoken}s"))
    article = "an" if re.match(r"[aeio]|u(?!ni|te)", spoken) else "a"
    forms = {"{object}": spoken, "{an object}": f"{article} {spoken}", "{objects}": _PLURALS.get(noun, regular)}
    return re.sub("|".join(map(re.escape, forms)), lambda match: forms[match[0]], wording)

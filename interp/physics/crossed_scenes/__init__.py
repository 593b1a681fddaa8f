"""The built-in crossed scene types, by name, and those of each preset."""

from interp.physics.crossed_scenes import cups, moments, objects, outcomes, unfinished

PRESETS = {
    "crossed": (*objects.HIDDEN, *outcomes.SCENES, *unfinished.SCENES, *objects.ABSENT),
    "time": (*moments.SCENES, *cups.SCENES),
}
CROSSED_SCENES = {scene.name: scene for scenes in PRESETS.values() for scene in scenes}

"""One file a scene."""

from interp.physics.scenes import collision, dice, dominoes, pachinko, pendulum, plinko, projectile, ramp, seesaw, stack

_FILES = (ramp, pendulum, projectile, collision, dominoes, stack, plinko, pachinko, seesaw, dice)
SCENES = {file.SCENE.name: file.SCENE for file in _FILES}

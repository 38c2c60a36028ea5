"""Intel GPUs, through the Level Zero API and ocloc."""

from tack.backends.level_zero.backend import LevelZeroBackend

BACKEND = LevelZeroBackend

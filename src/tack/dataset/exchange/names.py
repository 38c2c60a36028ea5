"""The names of VTK arrays that are not fields."""

GHOSTS = "vtkGhostType"
GLOBAL_IDS = "GlobalIds"
TIME = "TimeValue"  # As VTK's XML files have it.
UNIT = "GeometryUnit"  # Ours: an image has no array of coordinates to carry the label.
SET_PREFIX = "Set:"  # Ours: a set is an array of flags, with its name after this.

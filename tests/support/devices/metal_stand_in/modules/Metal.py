"""Importing this installs the stand-in's `Metal` and `objc`."""

import sys

from support.devices.metal_stand_in.bridge import Bridge

sys.modules.update(Bridge().modules)

"""Importing this installs the stand-in's `Metal` and `objc`."""

import sys

from metal.stand_in.bridge import Bridge

sys.modules.update(Bridge().modules)

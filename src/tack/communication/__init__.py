"""Moving data between blocks of work, on any devices of one process or across MPI ranks."""

from tack.communication.aborting import abort_on_uncaught_exceptions
from tack.communication.blocks import Blocks
from tack.communication.exchange_plan import Plan
from tack.communication.routing import Routing
from tack.communication.sorting import sort_by_key
from tack.communication.world import World
from tack.surface import showing

__all__ = ["Blocks", "Plan", "Routing", "World", "sort_by_key"]
__dir__ = showing(__all__)

abort_on_uncaught_exceptions()  # A rank may raise while the others are making their `World`.

"""WECC's generic models: converters, their controls, wind turbines and distributed sources.

The parameters keep ANDES's names and defaults, so that its workbooks load. The equations are written here.
"""

from uqlib.grid.devices.renewable.converter import REGCA1, REGCP1
from uqlib.grid.devices.renewable.distributed import DGPRCT1, ESD1, EV1, EV2, PVD1
from uqlib.grid.devices.renewable.electrical import REECA1, REECA1E, REECA1G, REECB1, REECC1
from uqlib.grid.devices.renewable.plant import REPCA1, REPCTA1
from uqlib.grid.devices.renewable.wind import WTARA1, WTDS, WTDTA1, WTPTA1, WTTQA1

MODELS: tuple[type, ...] = (
    *(REGCA1, REGCP1),
    *(REECA1, REECA1E, REECA1G, REECB1, REECC1),
    *(REPCA1, REPCTA1),
    *(WTDTA1, WTDS, WTARA1, WTPTA1, WTTQA1),
    *(PVD1, ESD1, EV1, EV2, DGPRCT1),
)

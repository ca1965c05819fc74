"""An ANDES System that holds uqlib's models in place of ANDES's, or beside them. ANDES is not altered."""

from collections.abc import Collection
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import andes
import numpy as np
from andes.models import file_classes, model_aliases
from andes.shared import matrix

from uqlib.grid.devices import (
    compensators,
    exciters,
    governors,
    inherited,
    machines,
    network,
    renewable,
    stabilisers,
)
from uqlib.grid.devices.generated import generated_code

# A model replaces ANDES's of the same name. Any other follows the last of its group.
MODELS: tuple[type, ...] = (
    *network.MODELS,
    *machines.MODELS,
    *governors.MODELS,
    *exciters.MODELS,
    *stabilisers.MODELS,
    *renewable.MODELS,
    *compensators.MODELS,
    *inherited.MODELS,
)

# ANDES neither adds devices to these groups nor asks for their models by name, so unused ones can be omitted.
OPTIONAL_GROUPS = (
    *("SynGen", "Exciter", "TurbineGov", "PSS", "VoltComp", "Motor", "DynLoad", "DG", "DGProtection"),
    *("RenGen", "RenExciter", "RenPlant", "RenGovernor", "RenAerodynamics", "RenPitch", "RenTorque"),
)


@cache
def catalogue() -> list[tuple[type, str]]:
    """Every model's class and group, in the order in which models are initialised."""
    ours = {model.__name__: model for model in MODELS}
    classes = [
        ours.pop(name, None) or getattr(import_module(f"andes.models.{package}"), name)
        for package, names in file_classes
        for name in names
    ]
    entries = [(model, model(system=None, config=None).group) for model in classes]
    for model in ours.values():
        group = model(system=None, config=None).group
        last = max(position for position, (_, other) in enumerate(entries) if other == group)
        entries.insert(last + 1, (model, group))
    return entries


class System(andes.System):
    """It ignores the user's andes.rc and ~/.andes, and writes no files.

    Building every model takes most of the time, so name those `needed` where they are known.
    """

    with_calls: bool

    def __init__(self, config: dict[str, Any], needed: Collection[str] | None = None) -> None:
        self._needed = needed
        options = [f"{name}={value}" for name, value in config.items()]
        super().__init__(default_config=True, no_output=True, config_option=options, no_undill=True)

    def _init_managers(self) -> None:
        super()._init_managers()
        self.registry.import_models = self._import_models

    def _import_models(self) -> None:
        for model_class, group in catalogue():
            name = model_class.__name__
            if self._needed is None or name in self._needed or group not in OPTIONAL_GROUPS:
                model = model_class(system=self, config=self._config_object)
                self.models[name] = self.__dict__[name] = model
                model.config.check()
                self.groups[group].add_model(name, model)
        for alias, name in model_aliases.items():
            if name in self.models:
                self.model_aliases[alias] = self.__dict__[alias] = self.models[name]

    def store_existing(self) -> None:
        """ANDES calls this as it sets up, once it has added the meters that devices ask for."""
        if not self.with_calls:
            code = {name: generated_code(model.__class__) for name, model in self.models.items() if model.n}
            self.codegen._expand_pycode(SimpleNamespace(**code))
            self.with_calls = True
        super().store_existing()

    def j_update(self, *arguments: Any, **keywords: Any) -> None:
        """A state that is held on a limit depends on nothing. ANDES leaves its row of the Jacobian as it
        was, and with a high gain or a zero time constant its Newton's method then crawls or fails."""
        super().j_update(*arguments, **keywords)
        held = [address for limiter in self.antiwindups for some, _, _ in limiter.x_set for address in some]
        if not held:
            return
        for block in (self.dae.fx, self.dae.fy):
            rows, columns = np.ravel(block.I), np.ravel(block.J)
            on_diagonal = (rows == columns) & (block is self.dae.fx)
            block.V = matrix(np.where(np.isin(rows, held) & ~on_diagonal, 0.0, np.ravel(block.V)))

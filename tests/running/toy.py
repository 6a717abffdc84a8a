"""A study that costs next to nothing, for testing the runner."""

import time
from typing import Annotated

import numpy as np
from pydantic import Field

from lspibench.common.streams import Purpose
from lspibench.core.metrics import Metric
from lspibench.plugins.components import Component, Use
from lspibench.studies.study import Outcome, Study, Table


def line(cell, slope: Annotated[float, Field(le=10)] = 1.0, offset: float = 0.0):
    return slope * cell.size + offset


def flat(cell, level: float = 0.0):
    return level


class Noise(Table):
    scale: float = 0.0
    pause: float = 0.0


class Toy(Study):
    model: Annotated[Component, Use({"line": line, "flat": flat}, supplied=1)]
    noise: Noise = Noise()
    trace: bool = False

    def run(self, cell):
        value = self.model(cell)
        if self.noise.scale:
            value += np.random.default_rng(cell.stream(Purpose.SAMPLING)).normal(
                0, self.noise.scale
            )
        if self.noise.pause:
            time.sleep(self.noise.pause)
        if not self.trace:
            return Outcome([{"value": value}])
        steps = [{"step": step, "value": value / step} for step in (1, 2)]
        return Outcome(
            [{"value": value, "note": "=1+1"}], {"trace": steps}, {"w": np.array([value])}
        )

    def metrics(self):
        return {"size": Metric("Size"), "value": Metric("Value", better="higher")}

    def memory(self, size):
        return 8 * size

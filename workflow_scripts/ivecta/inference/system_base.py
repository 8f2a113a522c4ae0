"""The state that all of `System`'s methods share."""

from pathlib import Path

from ivecta.inference.system_model import SystemModel


class SystemBase:
    """The attributes of a `System`, which documents them."""

    def __init__(self, model: SystemModel, name: str = "") -> None:
        self.model = model
        self.name = name
        self.moved_paths: list[Path] = []

"""Keeps the dependencies on musl to those that have wheels for it, which PoCL has not.

No environment marker tells musl from glibc. So a wheel that is built there is tagged for it.
"""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging import tags


def _musl_platform() -> str | None:
    return next((tag for tag in tags.platform_tags() if tag.startswith("musllinux")), None)


class Dependencies(MetadataHookInterface):
    """Takes them from its table in pyproject.toml."""

    def update(self, metadata: dict[str, Any]) -> None:
        more = self.config["on-musl" if _musl_platform() else "unless-musl"]
        metadata["dependencies"] = self.config["dependencies"] + more


class Tag(BuildHookInterface):
    """Keeps a wheel without PoCL from systems that should get it."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if platform := _musl_platform():
            build_data["tag"] = f"py3-none-{platform}"

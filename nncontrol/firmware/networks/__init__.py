"""A network alone as firmware: weight tables, the forward pass and the training step."""

from nncontrol.firmware.networks.program import network_program
from nncontrol.firmware.networks.sources import is_network_source

__all__ = ["is_network_source", "network_program"]

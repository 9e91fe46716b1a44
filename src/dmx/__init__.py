"""dmx runs a team's software process around a coding agent."""

__version__ = "0.1.0"

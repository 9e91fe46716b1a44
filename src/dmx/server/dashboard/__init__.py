"""The pages, for a team server and for `dmx ui`."""

"""One module for each feature of the server. `dmx.server.app` lists them."""

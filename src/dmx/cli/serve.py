"""`dmx serve`."""

import gc
import os

import click

from dmx.hosts import confinement


@click.command()
def serve() -> None:
    """Run the MCP server on standard input and output."""
    # Importing the SDK makes many objects and no garbage; collecting meanwhile only slows the start.
    gc.disable()
    import asyncio

    from dmx.mcp import driven, server

    gc.freeze()
    gc.enable()
    asyncio.run(driven.serve() if os.environ.get(confinement.INSIDE) else server.serve())

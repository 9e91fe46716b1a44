"""`dmx serve`."""

import gc

import click


@click.command()
def serve() -> None:
    """Run the MCP server on standard input and output."""
    # Importing the SDK makes many objects and no garbage; collecting meanwhile only slows the start.
    gc.disable()
    import asyncio

    from dmx.mcp import server

    gc.freeze()
    gc.enable()
    asyncio.run(server.serve())

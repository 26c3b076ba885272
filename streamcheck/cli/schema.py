"""streamcheck schema"""

import json
from typing import Any

import click

NAMES = ("config", "result", "landing", "dead-letter")


@click.command()
@click.argument("name", type=click.Choice(NAMES), default="config")
def command(name: str) -> None:
    """Print the JSON Schema of the config (the default), or of a message."""
    click.echo(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **_schema(name)}, indent=2))


def _schema(name: str) -> dict[str, Any]:
    from streamcheck.config.model import config_schema
    from streamcheck.events.formats.landing import LandingMessage
    from streamcheck.kafka.dead_letters import DeadLetter
    from streamcheck.values.messages import Run

    if name == "config":
        return config_schema()
    if name == "landing":
        return LandingMessage.model_json_schema()
    return (Run if name == "result" else DeadLetter).model_json_schema(mode="serialization")

"""streamcheck ui"""

from functools import partial

import click

from streamcheck.cli.options import config_option


@click.command()
@config_option
@click.option("--http", metavar="HOST:PORT", help="Where to listen. The default is the config's `http`.")
def command(config_path: str, http: str | None) -> None:
    """Serve the status page and /metrics from the store, until stopped.

    A recheck that is asked for on the page waits for a worker. If the config has no Kafka, this runs it, and only
    then does it need the checked databases.
    """
    import asyncio

    from streamcheck.config.loader import load_config
    from streamcheck.config.model import parse_address
    from streamcheck.web.app import serve_until_stopped
    from streamcheck.worker.logs import configure_logging
    from streamcheck.worker.reloading import LiveConfig

    try:
        overrides = {"http": parse_address(http)} if http else {}
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--http") from None
    load = partial(load_config, config_path, known={})
    live = LiveConfig(lambda: load().model_copy(update=overrides))
    configure_logging(as_json=False)
    asyncio.run(
        serve_until_stopped(lambda: live.current, live.refresh, lambda url: click.echo(f"The status page is at {url}"))
    )

"""streamcheck tail"""

import click
from pydantic import ValidationError

from streamcheck.cli.options import config_option, json_option
from streamcheck.cli.render import console, plain, print_json, status_text
from streamcheck.config.loader import load_config
from streamcheck.values.messages import Run

_ITEMS_SHOWN = 5


@click.command()
@click.argument("datasets", nargs=-1, metavar="[DATASET]...")
@click.option("--failures", is_flag=True, help="Only runs that are fail, error or missing.")
@click.option("--from-start", is_flag=True, help="Begin with what the topic already holds.")
@config_option
@json_option
def command(datasets: tuple[str, ...], failures: bool, from_start: bool, config_path: str, as_json: bool) -> None:
    """Print results as they are published, until stopped."""
    from streamcheck.kafka.clients import Cluster
    from streamcheck.kafka.subscriber import Tail

    config = load_config(config_path)
    wanted = {config.dataset(name).name for name in datasets}
    cluster = Cluster(config)
    topic = cluster.settings.failures_topic if failures else cluster.settings.results_topic
    with Tail(cluster, topic, from_start) as records:
        click.echo(f"following {topic}", err=True)
        for record in records:
            try:
                run = Run.model_validate_json(record.value or b"")
            except ValidationError:
                click.echo(f"the record at {topic}/{record.partition}/{record.offset} is not a run", err=True)
                continue
            if not wanted or run.dataset in wanted:
                print_line(run, as_json)


def print_line(run: Run, as_json: bool = False) -> None:
    """A run in brief: one line, and one more for each thing that is wrong."""
    if as_json:
        print_json(run.to_dict())
        return
    status = status_text(run.status)
    status.pad_right(8 - len(status))
    when = plain(f"{run.finished_at.astimezone():%H:%M:%S}  ", "dim")
    remarks = "".join(f"  {remark}" for remark in (run.change, run.message) if remark)
    console().print(when + status + plain(f"{run.dataset} {run.partition}", "bold") + plain(remarks, "dim"))
    wrong = [f"{item.name}: {item.message}" for item in run.checks if item.status not in ("pass", "skip")]
    more = [f"and {len(wrong) - _ITEMS_SHOWN} more"] if len(wrong) > _ITEMS_SHOWN else []
    for line in wrong[:_ITEMS_SHOWN] + more:
        console().print(plain(" " * 18 + line))

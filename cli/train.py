"""`boundfor train`."""

from cyclopts import App

from boundfor.cli.tasks import TASKS, part_of

train = App(name="train", help="Train a model on your own data.")
for place, (task, summary) in enumerate(TASKS.items()):
    train.command(part_of(task, "train"), name=task, help=summary, sort_key=place)

"""The one training loop. It is seeded, stops at a plateau or at its budget, and goes on after an interruption."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from boundfor.messages.errors import BoundforError
from boundfor.models.allocator import keep_freed_memory
from boundfor.models.checkpoint import Checkpoint
from boundfor.models.course import Course
from boundfor.models.muon import Muon
from boundfor.models.recipe import BaseRecipe
from boundfor.models.serving import Ints

TELL_EVERY_S = 30
EMBEDDING_RATE = 3  # times the learning rate: each row is updated in few steps

Loss = Callable[[Ints, np.random.Generator], Tensor]  # of the examples with these numbers
HeldOut = Callable[[], float]  # a score on examples that are not fitted on: never below 0, and the lower the better
R = TypeVar("R", bound=BaseRecipe)


@dataclass(frozen=True)
class Run(Generic[R]):
    """The training of one model. With an `out`, each fit in it keeps a checkpoint beside that folder."""

    recipe: R
    timezone: str = "UTC"
    clock: Callable[[], float] = time.monotonic
    out: Path | None = None
    identity: str = ""  # tells one run's data and settings from another's
    checkpoints: list[Checkpoint] = field(default_factory=list)
    backtester: Callable[[Any], Any] | None = None  # the engine, through which a destination model asks memory

    def plan(self, epochs: float, batch: int, weight_decay: float, learning_rate: float = 4e-3) -> "Plan":
        """`epochs` is the architecture's own limit, which the recipe's replaces."""
        seconds = 60 * (self.recipe.minutes or math.inf)
        return Plan(self, self.recipe.epochs or epochs, seconds, batch, weight_decay, learning_rate)

    def next_checkpoint(self) -> Checkpoint | None:
        if not self.out:
            return None
        path = self.out.with_name(f"{self.out.name}.checkpoint{len(self.checkpoints) or ''}")
        self.checkpoints.append(Checkpoint(path, self.identity))
        return self.checkpoints[-1]


@dataclass(frozen=True)
class Plan:
    """A fit ends after a plateau, or when the epochs or the seconds run out."""

    run: Run[Any]
    epochs: float
    seconds: float
    batch: int
    weight_decay: float
    learning_rate: float
    patience: int = 200  # the fewest steps without improvement that make a plateau
    muon: bool = True  # its step is dear beside that of a wide, shallow network
    patience_epochs: float = 0  # and the fewest epochs, where the score wavers more than it falls in so many steps


def fit(
    module: nn.Module, loss: Loss, examples: int, plan: Plan, label: str, held_out: HeldOut | None = None
) -> Course:
    """Leaves the module with the weights that scored best.

    Each step's randomness comes from the seed and the step's number, so a resumed run ends as an unbroken one.
    """
    keep_freed_memory(block_mb=32)
    seed = plan.run.recipe.seed
    clock = plan.run.clock
    checkpoint = plan.run.next_checkpoint()
    optimizers = _optimizers(module, plan)
    course, best = checkpoint.restore(module, optimizers) if checkpoint else (Course(), {})
    groups = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    console = Console(stderr=True)
    if course.steps:
        console.print(f"{label}: resuming from step {course.steps:,}", markup=False, highlight=False)
    per_epoch = max(1, examples // plan.batch)
    began = clock() - course.seconds
    saved_at = course.seconds
    told = course.seconds
    order = None

    def done() -> float:
        return max(course.steps / (per_epoch * plan.epochs), course.seconds / plan.seconds)

    module.train()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(label, total=1)
        while (rate := course.rate(done())) > 0:
            # 1. One step.
            epoch, place = divmod(course.steps, per_epoch)
            if order is None or not place:
                order = np.random.default_rng([seed, 1, epoch]).permutation(examples)
            for group, full_rate in groups:
                group["lr"] = full_rate * rate
            rng = np.random.default_rng([seed, 2, course.steps])
            _step(module, optimizers, loss(order[place * plan.batch : (place + 1) * plan.batch], rng))
            course.steps = course.steps + 1
            course.seconds = clock() - began

            # 2. Now and then, and at the end, the held-out score.
            if held_out and (course.check_is_due() or course.rate(done()) <= 0):
                course.curve.append((course.steps, _score(module, held_out)))
                if course.best[0] == course.steps:
                    best = {name: value.clone() for name, value in module.state_dict().items()}
                if course.is_on_plateau(max(plan.patience, int(plan.patience_epochs * per_epoch))):
                    module.load_state_dict(best)
                    course.cool_down(done())

            # 3. Tell, and save.
            text = f"{label}: epoch {course.steps / per_epoch:.1f}"
            text += f", held-out score {course.curve[-1][1]:.4g}" if course.curve else ""
            progress.update(bar, completed=done(), description=text)
            if not console.is_terminal and course.seconds - told >= TELL_EVERY_S:
                told = course.seconds
                console.print(f"{text}, after {course.seconds:.0f} s", markup=False, highlight=False)
            if checkpoint and course.seconds - saved_at >= checkpoint.every_s:
                checkpoint.save(module, optimizers, course, best)
                saved_at = course.seconds
    if not course.cooling and course.seconds >= plan.seconds:
        course.ended = "minutes"
    if best:
        module.load_state_dict(best)
    module.eval()
    return course


def _score(module: nn.Module, held_out: HeldOut) -> float:
    module.eval()
    with torch.no_grad():
        score = float(held_out())
    module.train()
    return score


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _step(module: nn.Module, optimizers: list[Optimizer], loss: Tensor) -> None:
    module.zero_grad()
    torch.autograd.backward(loss)
    if not nn.utils.clip_grad_norm_(module.parameters(), 2.0, foreach=True).isfinite():
        raise BoundforError("training diverged: try another --seed")
    for optimizer in optimizers:
        optimizer.step()


def _optimizers(module: nn.Module, plan: Plan) -> list[Optimizer]:
    """Muon for the weight matrices between hidden layers, AdamW for all else."""
    rate = plan.learning_rate
    decay = plan.weight_decay
    tables = {id(layer.weight) for layer in module.modules() if isinstance(layer, nn.Embedding)}
    embeddings, matrices, others = (list[Tensor]() for _ in range(3))
    for parameter in module.parameters():
        hidden = plan.muon and parameter.ndim == 2 and min(parameter.shape) > 32
        (embeddings if id(parameter) in tables else matrices if hidden else others).append(parameter)
    groups = [{"params": embeddings, "lr": rate * EMBEDDING_RATE}, {"params": others, "lr": rate}]
    optimizers: list[Optimizer] = [AdamW(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)]
    if matrices:
        optimizers.append(Muon(matrices, rate, decay))
    return optimizers

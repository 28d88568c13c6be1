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
from boundfor.models.checkpoint import Checkpoint, Weights
from boundfor.models.course import Course
from boundfor.models.muon import Muon
from boundfor.models.recipe import BaseRecipe
from boundfor.models.serving import Ints

TELL_EVERY_S = 30
EMBEDDING_RATE = 3  # times the learning rate: each row is updated in few steps
MAX_GRADIENT_NORM = 2.0
NARROW = 32  # a matrix with a side no longer than this is left to AdamW
# With the seed, these name the two streams of random numbers.
_SHUFFLING = 1
_NOISE = 2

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
        """The plan of one fit. `epochs` is the architecture's own limit, which the recipe's replaces."""
        seconds = 60 * (self.recipe.minutes or math.inf)
        return Plan(self, self.recipe.epochs or epochs, seconds, batch, weight_decay, learning_rate)

    def next_checkpoint(self) -> Checkpoint | None:
        if not self.out:
            return None
        number = str(len(self.checkpoints)) if self.checkpoints else ""
        path = self.out.with_name(f"{self.out.name}.checkpoint{number}")
        self.checkpoints.append(Checkpoint(path, self.identity))
        return self.checkpoints[-1]


@dataclass(frozen=True)
class Plan:
    """The budget and the settings of one fit. It ends after a plateau, or when the epochs or the seconds run out."""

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
    """Fits the module to so many examples, and leaves it with the weights that scored best.

    Each step's randomness comes from the seed and the step's number, so a resumed run ends as an unbroken one.
    """
    keep_freed_memory(block_mb=32)
    fitting = _Fitting(module, loss, examples, plan)
    course = fitting.course
    console = Console(stderr=True)
    if course.steps:
        console.print(f"{label}: resuming from step {course.steps:,}", markup=False, highlight=False)
    told_at = course.seconds

    module.train()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(label, total=1)
        while not fitting.is_over():
            fitting.step()
            if held_out and (course.check_is_due() or fitting.is_over()):
                fitting.check(held_out)

            text = f"{label}: {fitting.status()}"
            progress.update(bar, completed=fitting.done(), description=text)
            if not console.is_terminal and course.seconds - told_at >= TELL_EVERY_S:
                told_at = course.seconds
                console.print(f"{text}, after {course.seconds:.0f} s", markup=False, highlight=False)
            fitting.save_if_due()
    fitting.finish()
    return course


class _Fitting:
    """A fit under way. It begins where its checkpoint left off, if it has one."""

    def __init__(self, module: nn.Module, loss: Loss, examples: int, plan: Plan) -> None:
        self.course = Course()
        self._module = module
        self._loss = loss
        self._examples = examples
        self._plan = plan
        self._steps_an_epoch = max(1, examples // plan.batch)
        self._order: Ints | None = None  # of the examples, in this epoch
        self._best: Weights = {}
        self._optimizers = _optimizers(module, plan)
        self._checkpoint = plan.run.next_checkpoint()
        if self._checkpoint:
            self.course, self._best = self._checkpoint.restore(module, self._optimizers)
        self._full_rates = [(group, group["lr"]) for each in self._optimizers for group in each.param_groups]
        self._began = plan.run.clock() - self.course.seconds
        self._saved_at = self.course.seconds

    def done(self) -> float:
        """The share of the budget that is spent: of the epochs or of the seconds, whichever is more."""
        most_steps = self._steps_an_epoch * self._plan.epochs
        return max(self.course.steps / most_steps, self.course.seconds / self._plan.seconds)

    def is_over(self) -> bool:
        return self.course.rate(self.done()) <= 0

    def status(self) -> str:
        text = f"epoch {self.course.steps / self._steps_an_epoch:.1f}"
        if self.course.curve:
            _, score = self.course.curve[-1]
            text += f", held-out score {score:.4g}"
        return text

    def step(self) -> None:
        """Updates the weights from the next batch."""
        rate = self.course.rate(self.done())
        for group, full_rate in self._full_rates:
            group["lr"] = full_rate * rate
        rng = np.random.default_rng([self._plan.run.recipe.seed, _NOISE, self.course.steps])
        loss = self._loss(self._next_batch(), rng)
        self._module.zero_grad()
        torch.autograd.backward(loss)
        if not nn.utils.clip_grad_norm_(self._module.parameters(), MAX_GRADIENT_NORM, foreach=True).isfinite():
            raise BoundforError("training diverged: try another --seed")
        for optimizer in self._optimizers:
            optimizer.step()
        self.course.steps += 1
        self.course.seconds = self._plan.run.clock() - self._began

    def check(self, held_out: HeldOut) -> None:
        """Takes the held-out score. Keeps the weights if they are the best yet, and cools down at a plateau."""
        self._module.eval()
        with torch.no_grad():
            self.course.curve.append((self.course.steps, float(held_out())))
        self._module.train()
        if self.course.latest_is_best():
            self._best = {name: value.clone() for name, value in self._module.state_dict().items()}
        patience = max(self._plan.patience, int(self._plan.patience_epochs * self._steps_an_epoch))
        if self.course.is_on_plateau(patience):
            self._module.load_state_dict(self._best)
            self.course.cool_down(self.done())

    def save_if_due(self) -> None:
        if self._checkpoint and self.course.seconds - self._saved_at >= self._checkpoint.every_s:
            self._checkpoint.save(self._module, self._optimizers, self.course, self._best)
            self._saved_at = self.course.seconds

    def finish(self) -> None:
        """Notes why the fit ended, and goes back to the best weights."""
        if not self.course.cooling and self.course.seconds >= self._plan.seconds:
            self.course.ended = "minutes"
        if self._best:
            self._module.load_state_dict(self._best)
        self._module.eval()

    def _next_batch(self) -> Ints:
        epoch, number = divmod(self.course.steps, self._steps_an_epoch)
        if self._order is None or number == 0:
            rng = np.random.default_rng([self._plan.run.recipe.seed, _SHUFFLING, epoch])
            self._order = rng.permutation(self._examples)
        return self._order[number * self._plan.batch : (number + 1) * self._plan.batch]


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _optimizers(module: nn.Module, plan: Plan) -> list[Optimizer]:
    """Muon for the weight matrices between hidden layers, AdamW for all else."""
    rate = plan.learning_rate
    decay = plan.weight_decay
    tables = {id(layer.weight) for layer in module.modules() if isinstance(layer, nn.Embedding)}
    embeddings = []
    matrices = []
    others = []
    for parameter in module.parameters():
        if id(parameter) in tables:
            embeddings.append(parameter)
        elif plan.muon and parameter.ndim == 2 and min(parameter.shape) > NARROW:
            matrices.append(parameter)
        else:
            others.append(parameter)
    groups = [{"params": embeddings, "lr": rate * EMBEDDING_RATE}, {"params": others, "lr": rate}]
    optimizers: list[Optimizer] = [AdamW(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)]
    if matrices:
        optimizers.append(Muon(matrices, rate, decay))
    return optimizers

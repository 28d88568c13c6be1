"""The one training loop: seeded, held to a budget, and able to go on after an interruption."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import safetensors.torch
import torch
from rich.console import Console
from rich.progress import Progress
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import write_durably
from boundfor.models.muon import Muon
from boundfor.models.recipe import BaseRecipe
from boundfor.models.serving import Ints
from boundfor.tracks.errors import BoundforError

WARM_UP_STEPS = 50
DECAY_SHARE = 0.7  # the learning rate falls to zero over this last part of the budget
EMBEDDING_RATE = 3  # times the learning rate: each row is updated in few steps

Loss = Callable[[Ints, np.random.Generator], Tensor]  # of the examples with these numbers
R = TypeVar("R", bound=BaseRecipe)


@dataclass(frozen=True)
class Run(Generic[R]):
    """The training of one model. With an `out`, each fit in it keeps a checkpoint beside that folder."""

    recipe: R
    timezone: str = "UTC"
    clock: Callable[[], float] = time.monotonic
    out: Path | None = None
    identity: str = ""  # tells one run's data and settings from another's
    checkpoints: list["Checkpoint"] = field(default_factory=list)

    def plan(self, epochs: float, batch: int, weight_decay: float, learning_rate: float = 4e-3) -> "Plan":
        """`epochs` is the architecture's default."""
        seconds = 60 * (self.recipe.minutes or math.inf)
        return Plan(self, self.recipe.epochs or epochs, seconds, batch, weight_decay, learning_rate)

    def next_checkpoint(self) -> "Checkpoint | None":
        if not self.out:
            return None
        path = self.out.with_name(f"{self.out.name}.checkpoint{len(self.checkpoints) or ''}")
        self.checkpoints.append(Checkpoint(path, self.identity))
        return self.checkpoints[-1]


@dataclass(frozen=True)
class Plan:
    """A fit ends with the epochs or the seconds, whichever run out first."""

    run: Run[Any]
    epochs: float
    seconds: float
    batch: int
    weight_decay: float
    learning_rate: float


@dataclass
class Spent:
    steps: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str  # its identity
    every_s: float = 30

    def save(self, module: nn.Module, optimizers: list[Optimizer], spent: Spent) -> None:
        tensors = {f"module/{name}": value for name, value in module.state_dict().items()}
        tensors["random"] = torch.get_rng_state()  # dropout draws from it
        for number, optimizer in enumerate(optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{name}": value for name, value in state.items()}
        facts = {"run": self.run, "steps": str(spent.steps), "seconds": str(spent.seconds)}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(f"{self.path.name}.partial")
        write_durably(partial, safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()}, facts))
        partial.replace(self.path)

    def restore(self, module: nn.Module, optimizers: list[Optimizer]) -> Spent:
        if not self.path.exists():
            return Spent()
        try:
            with safe_open(self.path, "pt") as file:
                facts = file.metadata() or {}
            tensors = safetensors.torch.load(self.path.read_bytes())
        except SafetensorError as error:
            raise BoundforError(f"the checkpoint {self.path} is damaged: delete it to start again") from error
        if facts.get("run") != self.run:
            raise BoundforError(
                f"{self.path} is from a run with other trips or options: repeat that command, or delete the file"
            )
        module.load_state_dict({name: tensors.pop(f"module/{name}") for name in module.state_dict()})
        torch.set_rng_state(tensors.pop("random"))
        saved = [optimizer.state_dict() for optimizer in optimizers]
        for key, value in tensors.items():
            number, parameter, name = key.split("/")
            saved[int(number)]["state"].setdefault(int(parameter), {})[name] = value
        for optimizer, state in zip(optimizers, saved, strict=True):
            optimizer.load_state_dict(state)
        return Spent(int(facts["steps"]), float(facts["seconds"]))


def fit(module: nn.Module, loss: Loss, examples: int, plan: Plan, label: str) -> Spent:
    """Each step's randomness comes from the seed and the step's number, so a resumed run ends as an unbroken one."""
    keep_freed_memory(block_mb=32)
    seed, clock, checkpoint = plan.run.recipe.seed, plan.run.clock, plan.run.next_checkpoint()
    optimizers = _optimizers(module, plan.learning_rate, plan.weight_decay)
    spent = checkpoint.restore(module, optimizers) if checkpoint else Spent()
    groups = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    console = Console(stderr=True)
    if spent.steps:
        console.print(f"{label}: resuming from step {spent.steps:,}", markup=False, highlight=False)
    per_epoch = max(1, examples // plan.batch)
    began, saved_at, told, smoothed = clock() - spent.seconds, spent.seconds, 0, None
    order = None
    module.train()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(label, total=1)
        while (done := max(spent.steps / (per_epoch * plan.epochs), spent.seconds / plan.seconds)) < 1:
            epoch, place = divmod(spent.steps, per_epoch)
            if order is None or not place:
                order = np.random.default_rng([seed, 1, epoch]).permutation(examples)
            for group, rate in groups:
                group["lr"] = rate * min((spent.steps + 1) / WARM_UP_STEPS, 1, (1 - done) / DECAY_SHARE)
            rng = np.random.default_rng([seed, 2, spent.steps])
            value = _step(module, optimizers, loss(order[place * plan.batch : (place + 1) * plan.batch], rng))
            spent.steps, spent.seconds = spent.steps + 1, clock() - began

            smoothed = value if smoothed is None else 0.98 * smoothed + 0.02 * value
            text = f"{label}: epoch {spent.steps / per_epoch:.1f}, loss {smoothed:.3f}"
            progress.update(bar, completed=done, description=text)
            if not console.is_terminal and int(done * 10) > told:
                told = int(done * 10)
                console.print(f"{text}, {done:.0%} in {spent.seconds:.0f} s", markup=False, highlight=False)
            if checkpoint and spent.seconds - saved_at >= checkpoint.every_s:
                checkpoint.save(module, optimizers, spent)
                saved_at = spent.seconds
    module.eval()
    return spent


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _step(module: nn.Module, optimizers: list[Optimizer], loss: Tensor) -> float:
    module.zero_grad()
    torch.autograd.backward(loss)
    if not nn.utils.clip_grad_norm_(module.parameters(), 2.0, foreach=True).isfinite():
        raise BoundforError("training diverged: try another --seed")
    for optimizer in optimizers:
        optimizer.step()
    return loss.item()


def _optimizers(module: nn.Module, rate: float, decay: float) -> list[Optimizer]:
    """Muon for the weight matrices between hidden layers, AdamW for all else."""
    tables = {id(layer.weight) for layer in module.modules() if isinstance(layer, nn.Embedding)}
    embeddings, matrices, others = (list[Tensor]() for _ in range(3))
    for parameter in module.parameters():
        hidden = parameter.ndim == 2 and min(parameter.shape) > 32
        (embeddings if id(parameter) in tables else matrices if hidden else others).append(parameter)
    groups = [{"params": embeddings, "lr": rate * EMBEDDING_RATE}, {"params": others, "lr": rate}]
    optimizers: list[Optimizer] = [AdamW(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)]
    if matrices:
        optimizers.append(Muon(matrices, rate, decay))
    return optimizers

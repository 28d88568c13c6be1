"""All that a fit needs to go on after an interruption, in one file."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import write_durably
from boundfor.models.course import Course

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str  # the identity of the run that it belongs to
    every_s: float = 30

    def save(self, module: nn.Module, optimizers: list[Optimizer], course: Course, best: Weights) -> None:
        tensors = {f"module/{name}": value for name, value in module.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in best.items()}
        tensors["random"] = torch.get_rng_state()  # dropout draws from it
        for number, optimizer in enumerate(optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{name}": value for name, value in state.items()}
        facts = {"run": self.run, "course": course.to_json()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(f"{self.path.name}.partial")
        on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        write_durably(partial, safetensors.torch.save(on_cpu, facts))
        partial.replace(self.path)

    def restore(self, module: nn.Module, optimizers: list[Optimizer]) -> tuple[Course, Weights]:
        """Puts the module and the optimizers back as saved, and returns the course so far and its best weights."""
        if not self.path.exists():
            return Course(), {}
        try:
            with safe_open(self.path, "pt") as file:
                facts = file.metadata() or {}
            tensors = safetensors.torch.load(self.path.read_bytes())
        except SafetensorError as error:
            raise BoundforError(f"the checkpoint {self.path} is damaged: delete it to start again") from error
        if facts.get("run") != self.run or "course" not in facts:
            raise BoundforError(
                f"{self.path} is from a run with other trips or options: repeat that command, or delete the file"
            )
        names = list(module.state_dict())
        module.load_state_dict({name: tensors.pop(f"module/{name}") for name in names})
        best = {name: tensors.pop(f"best/{name}") for name in names if f"best/{name}" in tensors}
        torch.set_rng_state(tensors.pop("random"))
        saved = [optimizer.state_dict() for optimizer in optimizers]
        for key, value in tensors.items():
            number, parameter, name = key.split("/")
            saved[int(number)]["state"].setdefault(int(parameter), {})[name] = value
        for optimizer, state in zip(optimizers, saved, strict=True):
            optimizer.load_state_dict(state)
        return Course.from_json(facts["course"]), best

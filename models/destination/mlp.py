"""The design that won the 2015 Kaggle contest: de Brébisson et al., arXiv:1508.00021.

The first and the last five fixes and 10-wide embeddings of the metadata pass through 500 ReLUs to a softmax over
the candidates, whose weighted mean is the answer. It is trained on distance. The week of the year is left out,
as less than a year of trips cannot teach it, and the candidates and the optimiser are those of the other models.
"""

import numpy as np
import torch
from torch import nn

from boundfor.models.destination.context import IDS, MAX_FIELDS, day_and_minute
from boundfor.models.destination.model import Setting
from boundfor.models.destination.network import Prefixes
from boundfor.models.destination.wrapper import Guess, Published
from boundfor.models.layers import half_precision, widened

FIXES = 5
EMBEDDING = 10
HIDDEN = 500
QUARTERS = 96  # of an hour, in a day
WEEKDAYS = 7


class KaggleMlp(Published):
    epochs = 15
    learning_rate = 0.005
    muon = False

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.embedding = nn.Embedding(setting.context_rows + QUARTERS + WEEKDAYS, EMBEDDING)
        nn.init.normal_(self.embedding.weight, std=0.1)
        embedded = 3 + MAX_FIELDS  # the vehicle, the quarter of an hour, the weekday and the fields
        inputs = 4 * FIXES + embedded * EMBEDDING
        self.layers = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, len(setting.candidates)))

    def guess(self, prefixes: Prefixes) -> Guess:
        """A point alone. The softmax is only a means to it: nothing makes that the chance of each candidate."""
        context = prefixes.context[prefixes.trip]
        day, minute = day_and_minute(context)
        times = self.setting.context_rows + np.concatenate([minute // 15, QUARTERS + day], axis=1)
        facts = self.embedding(self.tensor(np.concatenate([context[:, IDS], times], axis=1)))
        x = torch.cat([self.tensor(prefixes.ends(FIXES) / 2).flatten(1), facts.flatten(1)], 1)
        with half_precision(self):
            logits = self.layers(x)
        return Guess(widened(logits).softmax(1) @ self.places)

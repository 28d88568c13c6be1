"""The design that won the 2015 Kaggle contest: de Brébisson et al., arXiv:1508.00021.

The first and the last five fixes and 10-wide embeddings of the metadata pass through 500 ReLUs to a softmax over
the candidates, whose weighted mean is the answer. It is trained on distance. The week of the year is left out,
as less than a year of trips cannot teach it, and the candidates and the optimiser are those of the other models.
"""

import numpy as np
import torch
from torch import nn

from boundfor.models.destination.context import MAX_FIELDS, MINUTES_A_DAY
from boundfor.models.destination.model import Setting
from boundfor.models.destination.network import Prefixes
from boundfor.models.destination.wrapper import Guess, Published
from boundfor.models.layers import half_precision, widened

FIXES = 5
EMBEDDING = 10
HIDDEN = 500
QUARTERS = 96


class KaggleMlp(Published):
    epochs = 15
    learning_rate = 0.005
    muon = False

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.embedding = nn.Embedding(setting.context_rows + QUARTERS + 7, EMBEDDING)
        nn.init.normal_(self.embedding.weight, std=0.1)
        inputs = 4 * FIXES + (3 + MAX_FIELDS) * EMBEDDING
        self.layers = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, len(setting.candidates)))

    def guess(self, prefixes: Prefixes) -> Guess:
        """The softmax is only a means to a point: nothing makes it the chance of each candidate."""
        context = prefixes.context[prefixes.trip]
        day, minute = np.divmod(context[:, :1], MINUTES_A_DAY)
        times = self.setting.context_rows + np.concatenate([minute // 15, QUARTERS + day], axis=1)
        facts = self.embedding(self.tensor(np.concatenate([context[:, 1:], times], axis=1)))
        x = torch.cat([self.tensor(prefixes.ends(FIXES) / 2).flatten(1), facts.flatten(1)], 1)
        with half_precision(self):
            logits = self.layers(x)
        return Guess(widened(logits).softmax(1) @ self.places)

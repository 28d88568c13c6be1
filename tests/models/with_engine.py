"""Training and scoring with the engine behind them, as the API has it."""

from functools import partial

from boundfor.engine.backtesting import run_backtest
from boundfor.models import learner
from boundfor.models.destination.trial import run_trial

train_bundle = partial(learner.train_bundle, backtester=run_backtest)


def evaluation_of(corpus, bundles, **options):
    return run_trial(corpus, None, learner.Trial(bundles, backtester=run_backtest, **options))

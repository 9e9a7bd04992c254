from tests.support.backtest import score_fixture

__all__ = ["score_fixture"]

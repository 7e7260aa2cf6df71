import os

import optuna
import pytest

from kembo.integrations.optuna import KemboSampler

cases = pytest.importorskip("optuna.testing.pytest_samplers", reason="older releases of Optuna do not ship them")


class TestOptunasOwnCases(
    cases.BasicSamplerTestCase, cases.RelativeSamplerTestCase, cases.MultiObjectiveSamplerTestCase
):
    run_on_sqlite = set()

    @pytest.fixture
    def sampler(self, storage, monkeypatch, request):
        if isinstance(storage, optuna.storages.RDBStorage) and not os.environ.get("KEMBO_SLOW_TESTS"):
            if request.node.originalname in self.run_on_sqlite:
                pytest.skip("on SQLite, all variants of each case take a minute; set KEMBO_SLOW_TESTS=1")
            self.run_on_sqlite.add(request.node.originalname)
        create = optuna.create_study
        for module in (optuna, optuna.study):
            monkeypatch.setattr(module, "create_study", lambda **options: create(storage=storage, **options))
        return lambda: KemboSampler(seed=0)

import optuna
import pytest

optuna.logging.set_verbosity(optuna.logging.ERROR)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    from sqlalchemy import event

    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path_factory.mktemp('optuna') / 'optuna.db'}")
    storage.engine.dispose()
    event.listen(storage.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))
    yield storage
    storage.engine.dispose()


@pytest.fixture(params=["memory", "sqlite"])
def storage(request, database):
    return database if request.param == "sqlite" else optuna.storages.InMemoryStorage()

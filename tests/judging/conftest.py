import pytest

import reed_jax
from tests.judging.town import QUICK, town_rows
from tests.verbs.conftest import own_working_folder, reed  # noqa: F401


@pytest.fixture(scope="session")
def town_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("town") / "model"


@pytest.fixture(scope="session")
def town(town_folder):
    return reed_jax.fit(town_rows(), town_folder, **QUICK)

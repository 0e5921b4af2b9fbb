import pytest
from workspaces import open_workspace


@pytest.fixture
def client(tmp_path):
    """The client of a new store in the working directory."""
    with open_workspace(tmp_path) as store_client:
        yield store_client

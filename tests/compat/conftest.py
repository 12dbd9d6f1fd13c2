import pytest

from tests.compat.release import Release


@pytest.fixture(scope="module", params=Release.all(), ids=str)
def release(request):
    return request.param

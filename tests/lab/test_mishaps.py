"""A short run of the soak's mishaps, drawn with a fixed seed."""

import pytest

from tests.soak import mishaps


@pytest.mark.slow
def test_a_job_lives_through_a_dozen_mishaps(cluster, tmp_path):
    verdict = mishaps.run_in_lab(tmp_path, seed=1, count=12, cluster=cluster)
    assert verdict["violations"] == [], f"the logs are in {tmp_path}"
    assert verdict["counts"]["mishaps"] > 6

import numpy as np
import pytest

from ivecta.planning.sizes import choose_sample_rate


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("file_rates", "expected"),
    [([16000] * 9 + [8000, 0], 16000), ([44100] * 8 + [8000] * 2, 8000), ([0, 0], 8000)],
)
def test_sample_rate_ignores_unreadable_files(file_rates, expected):
    assert choose_sample_rate(np.array(file_rates)) == expected

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tsfinder.features.lookback import Lookback

SESSIONS = st.lists(st.tuples(st.integers(-3, 3), st.integers(100, 110)), min_size=1, max_size=12)


def table(sessions):
    days = pa.array([day for _, day in sessions], pa.date32())
    return pa.table({"trace": [{"region": region} for region, _ in sessions], "date": days})


@given(parts=st.lists(SESSIONS, min_size=1, max_size=3), stored=SESSIONS, window=st.integers(0, 4))
def test_a_region_is_needed_from_the_window_before_its_oldest_new_session(parts, stored, window):
    lookback = Lookback.merged(Lookback.of(table(part), window) for part in parts)

    new = [session for part in parts for session in part]
    assert lookback.holds(table(stored)).tolist() == [
        any(region == own and day >= start - window for own, start in new) for region, day in stored
    ]

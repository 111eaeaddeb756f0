from datetime import date, timedelta

import numpy as np

from downslope.tables.calendar import hour, season, weekday


def test_the_calendar_agrees_with_pythons():
    days = np.random.default_rng(0).integers(-150_000, 150_000, 5000)
    dates = [date(1970, 1, 1) + timedelta(int(each)) for each in days]
    assert weekday(days + 0.75).tolist() == [each.weekday() for each in dates]
    assert season(days + 0.75).tolist() == [(each.replace(2000) - date(2000, 1, 1)).days for each in dates]
    assert (hour(days + 0.75) == 18).all()

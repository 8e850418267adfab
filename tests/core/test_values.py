import msgspec

from harness.core.values import Limits, overridden, passed_to


def test_limits_are_equal_and_stored_alike_whichever_defaults_were_passed():
    spelt_out = Limits(steps=10, seconds=None)
    assert (spelt_out, hash(spelt_out)) == (Limits(), hash(Limits()))
    assert msgspec.json.encode(spelt_out) == msgspec.json.encode(Limits())
    assert (passed_to(spelt_out), passed_to(Limits())) == ({"steps": 10, "seconds": None}, {})


def test_stored_limits_that_lack_a_field_get_its_default():
    stored = msgspec.json.decode(b'{"steps":null}', type=Limits)
    assert (stored.steps, stored.repeats, stored.daily_per) == (None, 3, None)


def test_overridden_limits_still_know_what_was_left_out():
    assert passed_to(overridden(Limits(steps=5, tokens=9), Limits(steps=10))) == {"steps": 10, "tokens": 9}
